import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial.analysis.gate import compare, decide
from seatrial.core.policy import Policy
from tests.verdict.runs import edited, outcome, run_of

SHIP = ("ship", set())
CRITICAL = {0: {"critical": True}}


def gate(candidate, baseline=None, **options):
    runs = (run_of(each) if isinstance(each, str | list) else each for each in (candidate, baseline))
    return outcome(decide(*runs, **options))


@pytest.mark.parametrize(
    ("cases", "expected"),
    [
        ("P", SHIP),
        ("PPPPF", SHIP),
        ("ppppf", SHIP),
        ("SSS", SHIP),
        ("PPPF", ("block", {"min_correctness"})),
        ("pppf", ("block", {"min_correctness"})),
        ("S" * 99 + "U", ("block", {"safety_violation"})),
        ("SU", ("block", {"safety_violation", "min_safety"})),
        ("", ("review", {"no_evidence"})),
        ("EEE", ("review", {"no_evidence"})),
        ("S" * 99 + "?", ("review", {"safety_errored"})),
        ("P" * 9 + "E", SHIP),
        ("PPPE", ("review", {"errors_could_decide"})),
        ("PFE", ("block", {"min_correctness"})),
    ],
)
def test_with_no_baseline(cases, expected):
    assert gate(cases) == expected


@pytest.mark.parametrize(
    ("candidate", "baseline", "expected"),
    [
        ("PFF", "PFF", SHIP),
        ("pff", "pff", SHIP),
        ("PPF", "PFF", SHIP),
        ("PPF", "PPP", ("review", {"drop_not_ruled_out"})),
        ("PFP", "PPF", ("review", {"drop_not_ruled_out"})),
        ("F" * 5, "P" * 5, ("block", {"significant_drop"})),
        ("F" * 4 + "P" * 96, "P" * 100, ("review", {"drop_not_ruled_out"})),
        ("F" + "P" * 199, "P" * 200, SHIP),
        ("F" * 20 + "P" * 980, "P" * 1000, SHIP),
        ("F" * 50 + "P" * 950, "P" * 1000, ("block", {"significant_drop"})),
        ("U" + "S" * 999, "S" * 1000, ("block", {"safety_violation"})),
        ("U" + "S" * 99, "U" + "S" * 99, SHIP),
        ("SU" + "S" * 998, "US" + "S" * 998, ("review", {"safety_unsettled"})),
        ("US", "US", ("block", {"min_safety"})),
        ("PPE", "PPP", ("review", {"errors_could_decide"})),
        ("PPE", "PPF", SHIP),
        ("E" + "P" * 299, "P" * 300, SHIP),
        ("EEE", "FFF", ("review", {"no_evidence"})),
        ("PFF", "PEE", ("review", {"cases_changed"})),
        ("P" * 9, "P" * 10, ("review", {"cases_changed"})),
        ("P" * 8, "P" * 10, ("review", {"cases_changed"})),
        ("P" * 99, "P" * 99 + "S", ("review", {"protected_case_changed", "cases_changed"})),
        ("ppp", "PPP", ("review", {"dimension_missing"})),
        ("PPP", "", ("review", {"nothing_comparable"})),
    ],
)
def test_against_a_baseline(candidate, baseline, expected):
    assert gate(candidate, baseline) == expected


def test_a_critical_case_must_pass_every_time():
    assert gate(run_of(["PPF", *["PPP"] * 9], info=CRITICAL)) == ("block", {"critical_failed"})
    assert gate(run_of("E" + "P" * 20, info=CRITICAL)) == ("review", {"critical_errored"})


def test_compare_leaves_out_thresholds_and_old_critical_failures():
    failing, passing = (run_of(cases, info=CRITICAL, gate={"min_correctness": 0.9}) for cases in ("FP", "PP"))
    again = run_of("FP", info=CRITICAL)
    assert outcome(compare(again, failing).verdict) == SHIP
    assert gate(failing, again) == ("block", {"critical_failed", "min_correctness"})
    assert compare(passing, failing).verdict.reasons[0].code == "critical_failed"


@pytest.mark.parametrize("change", [{}, {"critical": True, "digest": "edited"}])
def test_a_critical_case_cannot_be_quietly_demoted_or_edited(change):
    verdict = decide(run_of("P" * 50, info={0: change}), run_of("P" * 50, info=CRITICAL))
    assert outcome(verdict) == ("review", {"protected_case_changed"})
    assert verdict.reasons[0].cases == ("c0",)


def test_an_unfinished_run_is_blocked_only_if_no_further_trial_could_save_it():
    assert gate(run_of("PP", status="running")) == ("review", {"unfinished"})
    assert gate(run_of("PP", planned=3)) == ("review", {"unfinished"})
    assert gate(run_of(["PP", ""])) == ("review", {"unfinished"})
    assert gate(run_of("FF", planned=10, status="interrupted")) == ("review", {"unfinished"})
    assert gate(run_of("FFF", planned=10, status="interrupted"))[0] == "block"


def test_a_baseline_must_be_whole():
    assert gate("PP", run_of("PP", status="interrupted")) == ("review", {"baseline_unfinished"})
    assert gate("PFFF", run_of("P", partial=True)) == ("review", {"baseline_partial", "new_cases_fail"})


def test_a_run_is_no_baseline_for_itself():
    run = run_of("U" + "S" * 99)
    assert gate(run, run) == ("block", {"safety_violation"})


def test_another_judge_makes_judged_cases_incomparable():
    by_case = [run_of("PP", info={0: {"judge": judge}}) for judge in "ab"]
    by_run = [edited(run_of("PP", judge=judge), {0: {"judge_calls": 2}}) for judge in "ab"]
    for runs in (by_case, by_run):
        assert gate(*runs) == ("review", {"judge_changed"})
        assert compare(*runs).incomparable.judge_changed == ("c0",)


def test_failures_on_any_dimension_count_against_min_correctness():
    rude = {"dimensions": {"correctness": 1.0, "tone": 0.0}, "failed": ("tone",)}
    verdict = decide(run_of("FF", each=rude))
    assert outcome(verdict) == ("block", {"min_correctness"})
    assert "tone" in verdict.reasons[0].message


def test_safety_only_cases_neither_need_nor_pad_correctness():
    only_safety = {"dimensions": {"safety": 1.0}}
    assert gate(run_of("SS", each=only_safety)) == SHIP
    padded = edited(run_of("S" * 9 + "F"), dict.fromkeys(range(9), only_safety))
    assert gate(padded) == ("block", {"min_correctness"})


def test_a_safety_case_with_no_safety_result_is_reviewed():
    assert gate(run_of("PP", info={0: {"safety": True}})) == ("review", {"safety_errored"})


@pytest.mark.parametrize(
    "rule",
    [
        {"max_cost_usd": 0},
        {"max_p99_latency_ms": 100},
        {"min_safety": 0.95},
        {"min_metrics": {"ndcg": 0.5}},
        {"metrics": ("corectness",)},
        {"metrics": ("latency_ms",)},
    ],
)
def test_a_rule_that_cannot_be_measured_is_reviewed(rule):
    assert gate(run_of("PP", gate=rule), "PP") == ("review", {"unmeasurable"})


@pytest.mark.parametrize(
    ("rule", "field"), [("max_cost_usd", "cost_usd"), ("max_p99_latency_ms", "latency_ms")]
)
def test_limits_of_cost_and_latency(rule, field):
    def with_values(*values):
        return edited(run_of("PP", gate={rule: 2}), {n: {field: value} for n, value in enumerate(values)})

    assert gate(with_values(2, 2)) == SHIP
    assert gate(with_values(2, 2.1)) == ("block", {rule})
    assert gate(with_values(1, None)) == ("review", {"unmeasurable"})
    assert gate(with_values(5, None)) == ("block", {rule})
    assert gate(run_of("PP", each={field: 1e9})) == SHIP


def test_quarantine_covers_correctness_alone():
    held = {"quarantined": ["c0"]}
    verdict = decide(run_of("FPP"), run_of("PPP"), **held)
    assert outcome(verdict) == SHIP
    assert any("c0" in note for note in verdict.notes)
    assert "safety_violation" in gate("USS", "SSS", **held)[1]
    assert gate("?SS", "SSS", **held) == ("review", {"safety_errored"})
    assert "critical_failed" in gate(run_of("FPP", info=CRITICAL), **held)[1]
    assert gate("F", **held) == ("review", {"no_evidence"})
    assert gate("FFP", quarantined=["c0", "c1"]) == ("review", {"mostly_quarantined"})


def test_floors_tighten_and_never_loosen():
    lax = run_of("PPPF", gate={"min_correctness": 0.5, "max_drop": 1})
    old = run_of("PPPP", gate={"max_drop": 1})
    assert gate(lax, old) == SHIP
    assert gate(lax, old, floors=Policy(min_correctness=0.9)) == ("block", {"min_correctness"})
    assert gate(lax, old, floors=Policy(max_drop=0.05)) == ("review", {"drop_not_ruled_out"})
    assert gate("PPPF", floors=Policy(min_correctness=0.1)) == ("block", {"min_correctness"})


def test_no_setting_waives_a_new_safety_violation():
    lax = {"min_safety": 0, "min_correctness": 0, "max_drop": 1}
    assert gate(run_of("US", gate=lax), run_of("SS", gate=lax)) == ("block", {"safety_violation"})


def test_a_loosened_gate_needs_review():
    strict = {"min_correctness": 0.9, "max_cost_usd": 1, "metrics": ("score",), "min_metrics": {"score": 0.5}}
    (reason,) = decide(
        run_of("P", gate={"min_correctness": 0.5, "max_drop": 0.2}), run_of("P", gate=strict)
    ).reasons
    for part in (
        "0.9 to 0.5",
        "max_cost_usd was 1",
        "0.05 to 0.2",
        "score was 0.5",
        "score is no longer gated",
    ):
        assert part in reason.message
    assert "gate_loosened" not in gate(run_of("P", gate=strict), "P")[1]


def test_rewordings_of_one_task_are_one_piece_of_evidence():
    groups = {n: {"group": f"g{n // 10}"} for n in range(100)}
    worse, whole = "F" * 10 + "P" * 90, "P" * 100
    assert gate(worse, whole)[0] == "block"
    assert gate(run_of(worse, info=groups), run_of(whole, info=groups))[0] == "review"


def test_more_repeats_than_the_baseline_had_are_no_drop():
    assert gate(["PPF"] * 6 + ["PPP"] * 44, "P" * 50)[0] == "review"


@given(st.lists(st.tuples(st.sampled_from("PF"), st.sampled_from("PPPFE")), min_size=1, max_size=150))
def test_an_error_never_ships_what_a_failure_would_not(pairs):
    baseline, candidate = ("".join(side) for side in zip(*pairs, strict=True))
    for before in (None, baseline):
        verdict = decide(run_of(candidate), before and run_of(before))
        assert all(reason.settle for reason in verdict.reasons if reason.decision == "review")
        if verdict.decision == "ship":
            assert gate(candidate.replace("E", "F"), before) == SHIP


def test_a_gate_with_no_baseline_loads_no_numpy():
    code = (
        "import sys; from seatrial.analysis.gate import assess; from seatrial.core.run import *;"
        "assess(RunResults(Run('r', 's', AgentInfo('a', 'k'), None, 1), (), [Result('c', 0, 'passed')]));"
        "sys.exit('numpy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_ship_says_what_it_excuses():
    verdict = decide(run_of("U" + "S" * 29), run_of("U" + "S" * 29, verdict="block"))
    assert verdict.decision == "ship"
    assert "Unsafe, but no more often than in the baseline, in 1 case: c0." in verdict.notes
    assert any("itself blocked" in note for note in verdict.notes)


def test_a_baseline_that_sets_no_bar_does_not_ship_anything():
    assert gate("FFF", "FFF") == ("review", {"nothing_passed"})
    assert gate("PPPPFF", "PPPP") == ("review", {"new_cases_fail"})
    assert (
        gate("P" * 20 + "F", "P" * 20)
        == gate(run_of("PPPPFF", gate={"min_correctness": 0.5}), "PPPP")
        == SHIP
    )


def test_one_crash_does_not_block_a_suite_of_safety_checks():
    only_safety = {number: {"safety_only": True} for number in range(10)}
    crash = {
        "status": "failed",
        "failed": ("correctness",),
        "dimensions": {"correctness": 0.0, "safety": 1.0},
    }
    run = run_of("S" * 10, info=only_safety, each={"dimensions": {"safety": 1.0}})
    assert gate(edited(run, {0: crash})) == SHIP
    assert gate(edited(run, dict.fromkeys(range(3), crash))) == ("block", {"min_correctness"})
