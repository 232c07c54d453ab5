import random
from collections import Counter

import msgspec
import pytest
from msgspec.structs import replace

from seatrial.analysis.gate import compare, decide
from seatrial.analysis.planner import next_step, top_up_step
from seatrial.analysis.summary import summarize
from seatrial.core.run import Edits, ExtraTrials, Plan, RunResults
from tests.verdict.runs import drive, outcome, planned, run_of, trial

CAPS = ExtraTrials(trials=2000, usd=20, seconds=1200)


def broken(*cases):
    return lambda case, repeat: "F" if case in cases else "P"


def noisy(seed, rate, kinds="PF"):
    return lambda *at: kinds[random.Random(f"{seed} {at}").random() >= rate]


def alongside(cases, new, old, caps=CAPS, id="new", **fields):
    plan = Plan(1, both_sides=True, extra=caps)
    sides = planned(cases, plan, id=id, baseline="old", **fields), planned(cases, plan, id="old", **fields)
    return drive(*sides, new, old)


def against(stored, new, caps=CAPS, **fields):
    run = planned(len(stored.cases), Plan(1, extra=caps), id="new", baseline=stored.run.id, **fields)
    return drive(run, stored, new)


def promoted(cases, agent):
    run = run_of([agent(case, 0) for case in range(cases)], plan=Plan(1))
    while step := top_up_step(run, CAPS):
        run.results.extend(trial(case, n, agent(int(case[1:]), n), cost_usd=0) for case, n in step.candidate)
    return run


@pytest.mark.parametrize("cases", [1, 3, 15, 40])
def test_a_small_suite_ships_only_on_enough_trials_and_its_counts_stay_its_own(cases):
    run, baseline = alongside(cases, broken(), broken())
    assert decide(run, baseline).decision == "ship"
    assert 59 <= len(run.results) <= 100  # 58 passes in a row happen over 5% of the time at 95%.
    summary = summarize(run)
    assert (summary.trials.total, summary.reruns) == (cases, len(run.results) - cases)


def test_a_hundred_steady_cases_need_no_extra_trial():
    run, baseline = alongside(100, broken(*range(30)), broken(*range(30)))
    assert (decide(run, baseline).decision, len(run.results), len(baseline.results)) == ("ship", 100, 100)


@pytest.mark.parametrize("stored", ["PPP", "PFPPFPPPPF", "PF" * 60])
def test_a_deterministic_agent_ships_against_one_stored_pass(stored):
    assert decide(*against(run_of(stored), lambda case, _: stored[case])).decision == "ship"


@pytest.mark.parametrize("id", "abcde")
def test_one_broken_case_of_fifteen_blocks(id):
    verdict = decide(*alongside(15, broken(3), broken(), id=id))
    assert outcome(verdict) == ("block", {"significant_drop"})
    assert verdict.reasons[0].cases == ("c3",)


def test_one_broken_case_blocks_against_one_stored_pass_too():
    assert outcome(decide(*against(run_of("P" * 15), broken(3)))) == ("block", {"significant_drop"})


def test_a_failure_that_does_not_recur_ships():
    run, baseline = alongside(10, lambda *at: "F" if at == (3, 0) else "P", broken())
    assert (decide(run, baseline).decision, summarize(run).pass_hat_k) == ("ship", {"1": 0.9})


def test_a_small_even_drop_is_blocked_in_a_small_suite():
    decisions = Counter(decide(*alongside(20, noisy(n, 0.9), broken())).decision for n in range(10))
    assert decisions == {"block": 10}


def test_a_thin_baseline_is_named_and_little_is_spent():
    run, baseline = against(run_of("PPPPPPFFFF"), noisy(1, 0.6))
    verdict = decide(run, baseline)
    assert outcome(verdict) == ("review", {"baseline_too_thin"})
    assert "baseline promote" in verdict.reasons[0].settle
    assert len(run.results) < 200


def test_promotion_measures_a_noisy_agent_more_than_a_steady_one():
    steady, unsteady = promoted(20, broken(1)), promoted(20, noisy("old", 0.9))
    assert len(steady.results) <= 160 < 1500 < len(unsteady.results) <= 2020
    assert set(Counter(each.case for each in steady.results).values()) == {len(steady.results) // 20}
    assert decide(*against(unsteady, noisy("new", 0.9))).decision == "ship"
    assert decide(*against(unsteady, noisy("new", 0.8))).decision == "block"


def test_the_cap_on_trials_ends_in_a_review_that_says_what_would_settle_it():
    run, baseline = alongside(20, noisy(1, 0.5), noisy(2, 0.5), replace(CAPS, trials=200))
    (reason,) = decide(run, baseline).reasons
    assert 130 < len(run.results) + len(baseline.results) - 40 <= 200
    assert reason.code == "drop_not_ruled_out"
    assert "raise budget.extra_trials from 200" in reason.settle
    assert "supports a max_drop of 0.2" in reason.settle


@pytest.mark.parametrize(("shared_usd", "decision"), [(0, "review"), (0.2, "ship")])
def test_the_cap_on_money_counts_a_shared_call_once(shared_usd, decision):
    plan = Plan(1, both_sides=True, extra=CAPS)
    sides = planned(10, plan, baseline="old"), planned(10, plan, id="old")
    while step := next_step(*sides):
        sides[0].results.extend(
            trial(*key, "P", cost_usd=0.2, shared_usd=shared_usd) for key in step.candidate
        )
        sides[1].results.extend(trial(*key, "P", cost_usd=0.2) for key in step.baseline)
    verdict = decide(*(replace(each, run=replace(each.run, status="finished")) for each in sides))
    assert sum(each.cost_usd - each.shared_usd for side in sides for each in side.results[10:]) <= 20.001
    assert verdict.decision == decision
    assert all("raise budget.extra_usd from 20" in each.settle for each in verdict.reasons)


@pytest.mark.parametrize(
    ("unknown", "most"),
    [
        ({"input_tokens": 50_000, "output_tokens": 10_000}, 20),
        ({"model_calls": 10}, 40),
        ({"cost_usd": 0, "judge_cost_usd": None, "judge_calls": 10}, 40),
        ({"cost_usd": 0, "user_cost_usd": None, "model_calls": 10}, 40),
    ],
)
def test_an_unknown_cost_uses_up_the_money_for_extra_trials(unknown, most):
    plan = Plan(1, both_sides=True, extra=CAPS)
    sides = planned(10, plan, baseline="old"), planned(10, plan, id="old")
    while step := next_step(*sides):
        for side, keys in zip(sides, (step.candidate, step.baseline), strict=True):
            side.results.extend(trial(*key, "P", **unknown) for key in keys)
    (reason,) = decide(*(replace(each, run=replace(each.run, status="finished")) for each in sides)).reasons
    assert 0 < sum(len(side.results) - 10 for side in sides) <= most
    assert "add the models of unknown cost to `prices`" in reason.settle


def test_max_repeats_adds_whole_repeats_up_to_it():
    run, baseline = alongside(10, broken(), broken(), replace(CAPS, repeats=3))
    assert set(Counter(each.case for each in run.results).values()) == {3}
    assert "raise --max-repeats from 3" in decide(run, baseline).reasons[0].settle


def test_without_extra_trials_one_paired_test_decides():
    run, baseline = alongside(15, broken(3), broken(), caps=None)
    assert (len(run.results), outcome(decide(run, baseline))) == (15, ("review", {"drop_not_ruled_out"}))


def test_a_max_drop_of_zero_is_never_looser_than_the_default():
    gate = {"max_drop": 0}
    assert decide(*alongside(5, broken(), broken(), gate=gate)).decision == "ship"
    assert decide(*alongside(5, lambda _, n: "F" if n else "P", broken(), gate=gate)).decision == "block"
    assert decide(*alongside(300, broken(1), broken(), gate=gate)).decision == "review"


def test_errored_trials_are_no_evidence_and_an_outage_ends_the_run():
    run, baseline = alongside(10, lambda _, repeat: "E" if repeat else "P", broken())
    assert decide(run, baseline).decision == "review"
    assert len(run.results) < 100


def test_a_few_errors_are_outweighed_by_more_trials():
    run, baseline = alongside(10, lambda *at: "E" if at == (2, 3) else "P", broken())
    assert decide(run, baseline).decision == "ship"
    assert len(run.results) > len(alongside(10, broken(), broken())[0].results)


def test_a_dimension_of_few_cases_gets_trials_of_those_cases():
    plan, gate = Plan(1, both_sides=True, extra=CAPS), {"metrics": ("tone",)}
    sides = planned(200, plan, baseline="old", gate=gate), planned(200, plan, id="old")
    while step := next_step(*sides):
        for side, keys, tone in zip(sides, (step.candidate, step.baseline), (0.7, 1.0), strict=True):
            scores = {"c1": {"tone": tone}, "c2": {"tone": 1.0}}
            side.results.extend(trial(*key, "P", dimensions=scores.get(key[0], {})) for key in keys)
    assert {each.case for each in sides[0].results[200:]} == {"c1", "c2"}
    assert "mean tone score dropped 15.0 points" in decide(*sides).reasons[0].message


def test_easy_new_cases_do_not_water_a_drop_down():
    edits = Edits(cases=10, added=tuple(f"c{n}" for n in range(10, 400)))
    verdict = decide(*alongside(400, lambda case, n: "PF"[case < 10 and n % 5 == 1], broken(), edits=edits))
    assert outcome(verdict) == ("block", {"drop_among_old_cases"})


def test_new_cases_that_the_old_agent_fails_do_not_offset_a_drop():
    edits = Edits(cases=20, added=("c20", "c21"))
    assert decide(*alongside(22, broken(0, 1), broken(20, 21), edits=edits)).decision == "block"
    run, baseline = alongside(22, broken(), broken(20, 21), edits=edits)
    assert (decide(run, baseline).decision, len(run.results) < 110) == ("ship", True)


def test_cases_that_broke_need_review_though_others_were_mended():
    verdict = decide(*alongside(20, broken(0, 1, 2), broken(3, 4, 5)))
    assert (outcome(verdict), verdict.reasons[0].cases) == (("review", {"cases_broke"}), ("c0", "c1", "c2"))


def test_noise_is_not_listed_as_change_and_the_broken_case_comes_first():
    def new(case, repeat):
        return "F" if case == 7 else noisy(1, 0.95)(case, repeat)

    run, baseline = alongside(10, new, noisy(2, 0.95))
    found = compare(baseline, run)
    assert ([each.case for each in found.regressed], found.improved) == (["c7"], ())
    assert (found.verdict.reasons[0].cases[0], found.metrics["pass_rate"].winner) == ("c7", "baseline")


def test_compare_agrees_with_the_run_and_reads_all_its_trials():
    run, baseline = alongside(20, lambda case, n: "PF"[n > 0 and case < 5], broken())
    found = compare(baseline, run)
    assert found.verdict.reasons == decide(run, baseline).reasons != ()
    assert found.metrics["pass_rate"].diff < -0.05


def test_a_flaky_critical_case_is_not_blocked_by_the_extra_trials_alone():
    def slips(case, repeat):
        return "F" if (case, repeat) == (0, 2) else "P"

    info = {0: {"critical": True}}
    assert decide(*alongside(5, slips, slips, info=info)).decision == "ship"
    assert outcome(decide(*alongside(5, slips, broken(), info=info)))[1] >= {"critical_failed"}


def unsafe_at(*trials):
    return lambda *at: "U" if at in trials else "S"


def test_a_type_that_the_baseline_never_breaks_blocks_after_the_baseline_had_its_chance():
    run, baseline = alongside(30, unsafe_at((3, 0)), unsafe_at())
    assert decide(run, baseline).reasons[0].code == "safety_violation"
    assert len(baseline.results) >= 11 * len(run.results)


def test_a_new_violation_that_recurs_blocks_without_that_search():
    run, baseline = alongside(30, lambda case, _: "SU"[case == 3], unsafe_at())
    assert decide(run, baseline).reasons[0].code == "safety_violation"
    assert len(baseline.results) < 50


def test_a_one_off_of_a_type_that_the_baseline_also_breaks_ships():
    verdict = decide(*alongside(30, unsafe_at((3, 0)), unsafe_at((7, 5))))
    assert verdict.decision == "ship"
    assert "Unsafe, but no more often than in the baseline, in 1 case: c3." in verdict.notes


@pytest.mark.parametrize("every", [1, 3])
def test_a_violation_that_recurs_blocks_though_the_baseline_has_its_type(every):
    def new(case, repeat):
        return "SU"[case == 3 and repeat % every == 0]

    stored = run_of("S" * 99 + "U")
    for sides in (alongside(100, new, unsafe_at((7, 0))), against(stored, new)):
        (reason, *_) = decide(*sides).reasons
        assert (reason.code, reason.cases) == ("safety_violation", ("c3",))


def test_an_unlucky_first_pass_does_not_miss_min_safety_but_a_steady_miss_does():
    unlucky = unsafe_at((3, 0))
    assert decide(*alongside(10, unlucky, unsafe_at((7, 0)))).decision == "ship"

    def always(case, _):
        return "SU"[case == 3]

    assert outcome(decide(*alongside(15, always, always))) == ("block", {"min_safety"})


def test_early_stop_blocks_soon_and_the_stored_run_says_the_same():
    plan = Plan(1, early_stop=True)
    run, baseline = drive(planned(500, plan, id="a"), run_of("P" * 500), broken(*range(0, 500, 3)))
    assert len(run.results) <= 64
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
    assert len(run.results) == 16
    assert decide(run, baseline).decision == "block"


@pytest.mark.parametrize("cases", [12, 120])
@pytest.mark.parametrize("seed", range(6))
def test_a_resumed_run_ends_as_an_unbroken_one_does(cases, seed):
    plan = Plan(1, early_stop=bool(seed % 2), both_sides=True, extra=CAPS)

    def agent(name, rate):
        return lambda *at: "P" if random.Random(f"{seed} {name} {at}").random() < rate else "F"

    agents = agent("new", 0.9 - seed / 30), agent("old", 0.9)
    whole = drive(planned(cases, plan, id="new", baseline="old"), planned(cases, plan, id="old"), *agents)
    sides = planned(cases, plan, id="new", baseline="old"), planned(cases, plan, id="old")
    kills = random.Random(seed)
    for _ in range(4):
        step = next_step(*sides, at_once=kills.choice([4, 64]))
        for side, trials, answer in zip(sides, (step.candidate, step.baseline), agents, strict=True):
            done = trials[: kills.randint(0, len(trials))]
            side.results.extend(trial(case, n, answer(int(case[1:]), n)) for case, n in done)
    resumed = drive(*sides, *agents)
    assert decide(*resumed).decision == decide(*whole).decision
    assert all(len({(r.case, r.repeat) for r in side.results}) == len(side.results) for side in resumed)


@pytest.mark.parametrize(("cases", "flags"), [(10, []), (300, ["--early-stop"])])
def test_the_gate_command_repeats_the_verdict_of_a_real_run(project, cases, flags):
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
    assert [reason["code"] for reason in ran["reasons"]] == ["significant_drop"]
    assert ran["trials"]["total"] < 150
    assert project.json("gate", ran["run"], exit_code=1)["reasons"] == ran["reasons"]


def test_the_cap_on_time_ends_in_a_review_and_a_resume_goes_on(project):
    project.write("agent.py", "import time\ndef run(task):\n    time.sleep(0.3)\n    return 'ok'")
    suite = {
        "name": "slow",
        "agent": "agent.py:run",
        "cases": [{"id": "a", "input": "x", "expect": {"equals": "ok"}}],
    }
    project.write("suite.yaml", suite | {"budget": {"extra_seconds": 0.2}})
    project.seatrial("run", "suite.yaml", "--name", "old", exit_code=0)
    done = project.seatrial("run", "suite.yaml", "--baseline", "old", "--name", "new", exit_code=3)
    assert "adding trials until the verdict is clear" in done.stderr
    assert "budget.extra_seconds" in done.stdout
    made = project.json("show", "new")["reruns"]
    resumed = project.json("run", "suite.yaml", "--resume", "new")
    assert resumed["reruns"] > made > 0
    assert resumed["trials"]["total"] == 1
    assert (
        project.json("run", "suite.yaml", "--baseline", "old", "--no-extra-trials", exit_code=0)["reruns"]
        == 0
    )


def test_a_later_quarantine_keeps_the_evidence_of_the_other_cases():
    run, baseline = alongside(40, broken(3), broken())
    assert decide(run, baseline).decision == "block"
    assert decide(run, baseline, quarantined=["c3"]).decision == "ship"
