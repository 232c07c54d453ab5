import random

import msgspec
import pytest

from seatrial.analysis.alpha_spending import has_fixed_schedule
from seatrial.analysis.gate import decide
from seatrial.analysis.planner import next_step
from seatrial.analysis.summary import summarize
from seatrial.core.run import Plan, RunResults
from tests.verdict.runs import drive, outcome, planned, run_of, trial


def broken(*cases):
    return lambda case, repeat: "F" if case in cases else "P"


@pytest.mark.parametrize("cases", [99, 100])
@pytest.mark.parametrize("plan", [Plan(1), Plan(3), Plan(1, early_stop=True), Plan(1, both_sides=True)])
def test_a_run_needs_no_planner_only_where_results_change_nothing(plan, cases):
    def trials_made(agent):
        baseline = planned(cases, plan) if plan.both_sides else run_of("P" * cases)
        sides = drive(planned(cases, plan), baseline, agent, broken() if plan.both_sides else None)
        return len(sides[0].results)

    counts = {trials_made(agent) for agent in (broken(1, 2), broken(*range(cases)))}
    settled = has_fixed_schedule(planned(cases, plan).run, cases)
    assert settled == (counts == {cases} and not plan.both_sides)


def test_a_run_that_is_decided_gets_no_more_trials():
    run, baseline = drive(planned(5, Plan(3)), run_of("P" * 5), broken())
    assert len(run.results) == 5
    assert decide(run, baseline).decision == "ship"


def test_a_broken_case_of_a_small_suite_is_confirmed_and_blocks():
    run, baseline = drive(planned(15, Plan(1)), run_of("P" * 15), broken(3))
    verdict = decide(run, baseline)
    assert outcome(verdict) == ("block", {"confirmed_loss"})
    assert verdict.reasons[0].cases == ("c3",)
    assert {each.case for each in run.results[15:]} == {"c3"}


def test_a_confirmed_loss_below_max_drop_is_reviewed():
    run, baseline = drive(planned(40, Plan(1)), run_of("P" * 40), broken(3))
    assert outcome(decide(run, baseline)) == ("review", {"drop_not_ruled_out"})


def test_a_failure_that_does_not_recur_ships_and_reruns_move_no_rate():
    run, baseline = drive(planned(10, Plan(1)), run_of("P" * 10), lambda *at: "F" if at == (3, 0) else "P")
    summary = summarize(run)
    assert decide(run, baseline).decision == "ship"
    assert (summary.reruns, summary.trials.total, summary.pass_hat_k) == (5, 10, {"1": 0.9})


@pytest.mark.parametrize("reruns", ["E" * 16, "FP" * 8, "F" * 15 + "E"])
def test_reruns_that_error_or_waver_settle_nothing(reruns):
    run, baseline = drive(
        planned(10, Plan(1)), run_of("P" * 10), lambda case, n: ("F" + reruns)[n] if case == 3 else "P"
    )
    assert decide(run, baseline).decision == "review"


def test_a_rerun_that_is_unsafe_blocks():
    run, baseline = drive(
        planned(10, Plan(1)), run_of("P" * 10), lambda case, n: "FSUSSS"[n] if case == 3 else "P"
    )
    assert decide(run, baseline).reasons[0].code == "safety_violation"


def test_one_stored_pass_in_a_hard_and_noisy_suite_confirms_nothing():
    baseline = run_of("PP" + "F" * 8)
    steady, noisy = (drive(planned(10, Plan(1)), baseline, broken(0, *range(n, 10)))[0] for n in (2, 3))
    assert [decide(run, baseline).decision for run in (steady, noisy)] == ["block", "review"]


def test_a_baseline_at_hand_shows_that_it_passed_by_luck():
    plan = Plan(1, both_sides=True)
    run, baseline = drive(
        planned(10, plan), planned(10, plan), broken(3), lambda case, n: "F" if case == 3 and n else "P"
    )
    assert decide(run, baseline).decision == "ship"
    assert len(baseline.results) == len(run.results) == 15


def test_until_decided_adds_whole_repeats_up_to_the_cap():
    def unlucky(case, repeat):
        return "F" if case < 4 and not repeat else "P"

    run, baseline = drive(planned(150, Plan(1)), run_of("P" * 150), unlucky)
    assert decide(run, baseline).decision == "review"
    run, baseline = drive(planned(150, Plan(3)), run_of("P" * 150), unlucky)
    assert decide(run, baseline).decision == "ship"
    assert len(set(summarize(run).cases_with_k.values())) == 1
    run, baseline = drive(planned(150, Plan(9)), run_of("P" * 150), broken(0, 1, 2, 3))
    assert (decide(run, baseline).decision, len(run.results)) == ("review", 150 * 9)


def test_early_stop_blocks_soon_and_the_stored_run_says_the_same():
    plan = Plan(1, early_stop=True)
    run, baseline = drive(planned(500, plan, id="a"), run_of("P" * 500), broken(*range(0, 500, 3)))
    assert len(run.results) <= 60
    stored = msgspec.json.decode(msgspec.json.encode(run), type=RunResults)
    random.Random(0).shuffle(stored.results)
    assert decide(stored, baseline) == decide(run, baseline)
    assert outcome(decide(stored, baseline)) == ("block", {"significant_drop"})


def test_early_stop_is_not_swayed_by_failures_that_finish_first():
    run, baseline = planned(500, Plan(1, early_stop=True), id="a"), run_of("P" * 500)
    run.results.extend(trial(f"c{n}", 0, "F") for n in range(12))
    assert outcome(decide(run, baseline)) == ("review", {"unfinished"})


def test_early_stop_lets_a_drop_well_under_max_drop_ship():
    plan = Plan(1, early_stop=True)
    run, baseline = drive(planned(2000, plan, id="a"), run_of("P" * 2000), broken(*range(0, 2000, 100)))
    assert decide(run, baseline).decision == "ship"


def test_early_stop_stops_at_a_safety_violation():
    run, baseline = drive(planned(500, Plan(1, early_stop=True)), run_of("P" * 500), lambda *_: "U")
    assert len(run.results) == 10
    assert decide(run, baseline).decision == "block"


@pytest.mark.parametrize("cases", [12, 120])
@pytest.mark.parametrize("seed", range(6))
def test_a_resumed_run_ends_as_an_unbroken_one_does(cases, seed):
    plan = Plan(3, early_stop=bool(seed % 2), both_sides=True)

    def agent(name, rate):
        return lambda *at: "P" if random.Random(f"{seed} {name} {at}").random() < rate else "F"

    agents = agent("new", 0.9 - seed / 30), agent("old", 0.9)
    whole = drive(planned(cases, plan, id="new"), planned(cases, plan, id="old"), *agents)
    sides = planned(cases, plan, id="new"), planned(cases, plan, id="old")
    kills = random.Random(seed)
    for _ in range(4):
        step = next_step(*sides)
        for side, trials, answer in zip(sides, (step.candidate, step.baseline), agents, strict=True):
            done = trials[: kills.randint(0, len(trials))]
            side.results.extend(trial(case, n, answer(int(case[1:]), n)) for case, n in done)
    resumed = drive(*sides, *agents)
    assert decide(*resumed).decision == decide(*whole).decision
    assert all(len({(r.case, r.repeat) for r in side.results}) == len(side.results) for side in resumed)


@pytest.mark.parametrize(
    ("cases", "flags", "code"), [(10, [], "confirmed_loss"), (300, ["--early-stop"], "significant_drop")]
)
def test_the_gate_command_repeats_the_verdict_of_a_real_run(project, cases, flags, code):
    project.write(
        "agent.py",
        f"""
        def old(task): return "ok"
        def new(task): return "ok" if int(task.input) % {2 if flags else 10} else "no"
        """,
    )
    listed = [{"id": f"c{n}", "input": str(n), "expect": {"equals": "ok"}} for n in range(cases)]
    project.write("suite.yaml", {"name": "small", "agent": "agent.py:old", "cases": listed})
    project.seatrial("run", "suite.yaml", "--name", "old", "--reuse", exit_code=0)
    ran = project.json(
        "run", "suite.yaml", "--agent", "agent.py:new", "--baseline", "old", *flags, exit_code=1
    )
    assert [reason["code"] for reason in ran["reasons"]] == [code]
    assert ran["trials"]["total"] < 150
    assert project.json("gate", ran["run"], exit_code=1)["reasons"] == ran["reasons"]
