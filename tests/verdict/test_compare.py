import csv
import gzip
import json

import msgspec
import pytest
from pytest import approx

from seatrial.analysis.gate import compare
from seatrial.analysis.summary import summarize
from tests.verdict.runs import edited, run_of


def test_a_summary_averages_within_cases_and_leaves_errors_out():
    summary = summarize(run_of(["PPPF", "F", "PE", "E"]))
    assert msgspec.structs.astuple(summary.trials) == (8, 4, 2, 2)
    assert (summary.cases, summary.pass_rate) == (3, approx(1.75 / 3))
    assert (summary.pass_hat_k["2"], summary.cases_with_k["2"]) == (approx(0.5), 1)
    assert msgspec.structs.astuple(summary.dimensions["correctness"])[:3] == (6, 2, 2)


def test_one_unknown_cost_makes_the_total_unknown():
    known = run_of("PP", each={"cost_usd": 0.25, "input_tokens": 0})
    assert (summarize(known).cost_usd, summarize(known).tokens.input) == (0.5, 0)
    partly = msgspec.to_builtins(summarize(edited(known, {0: {"cost_usd": None, "input_tokens": None}})))
    assert (partly["cost_usd"], partly["mean_cost_usd"], partly["tokens"]["input"]) == (None, None, None)


@pytest.mark.parametrize("cases", ["", "E"])
def test_nothing_measured_is_unknown_and_not_zero(cases):
    summary = summarize(run_of(cases))
    assert (summary.pass_rate, summary.score, summary.cost_usd, summary.pass_hat_k) == (None, None, None, {})
    comparison = compare(run_of(cases), run_of(cases))
    assert (comparison.verdict.decision, comparison.metrics, comparison.power) == ("review", {}, None)


@pytest.mark.parametrize("cases", ["P", "PPP", "FFF"])
def test_identical_runs_tie_with_an_honest_interval(cases):
    comparison = compare(*(run_of(cases, each={"latency_ms": 5.0}) for _ in range(2)))
    metrics = json.loads(msgspec.json.encode(comparison.metrics))
    assert metrics["pass_rate"]["ci_low"] < -0.5 < 0.5 < metrics["pass_rate"]["ci_high"]
    assert {(each["p_value"], each["winner"]) for each in metrics.values()} == {(1, "tie")}
    assert "under 100 cases" in comparison.verdict.notes[0]


def test_more_passes_and_less_cost_win():
    baseline = run_of("F" * 20 + "P" * 20, each={"cost_usd": 0.2, "latency_ms": 10.0})
    metrics = compare(baseline, run_of("P" * 40, each={"cost_usd": 0.1, "latency_ms": 20.0})).metrics
    winners = [metrics[name].winner for name in ("pass_rate", "cost_usd", "latency_ms")]
    assert winners == ["candidate", "candidate", "baseline"]


def test_a_winner_must_survive_the_correction_but_copies_of_a_metric_cost_nothing():
    baseline, candidate = (run_of(cases, each={"latency_ms": 1.0}) for cases in ("F" * 6 + "P" * 9, "P" * 15))
    assert compare(baseline, candidate).metrics["pass_rate"].winner == "candidate"
    found = compare(baseline, edited(candidate, {0: {"latency_ms": 2.0}})).metrics["pass_rate"]
    assert (found.winner, found.adjusted_p) == ("tie", approx(2 * found.p_value))


def test_changed_cases_are_listed_worst_first_with_slices():
    info = {0: {"tags": ("refund",)}, 1: {"tags": ("refund",), "difficulty": "hard"}, 2: {"tags": ("faq",)}}
    baseline = run_of(["PPP", "PPP", "FFF", "PPF", "FFF"], info=info, each={"score": 0.9})
    candidate = run_of(["PPF", "FFF", "PPP", "PFF", "FFF"], info=info, each={"score": 0.9, "reason": "why"})
    comparison = compare(baseline, edited(candidate, {n: {"score": 0.3} for n in (12, 13, 14)}))
    regressed = [(each.case, each.metric, each.reason) for each in comparison.regressed]
    assert regressed == [("c1", "pass_rate", "why"), ("c4", "score", "why"), ("c0", "pass_rate", "why")]
    assert [each.case for each in comparison.improved] == ["c2"]
    assert [(each.name, each.cases) for each in comparison.slices] == [("hard", 1), ("refund", 2), ("faq", 1)]


def test_cases_that_cannot_be_compared_are_kept_apart():
    info = {0: {"digest": "new", "golden": "new"}, 1: {"digest": "new", "rubric": "new"}}
    comparison = compare(run_of("PPPPPP"), run_of("FFEFP", info=info), quarantined=["c3"])
    assert (comparison.cases, comparison.metrics["pass_rate"].diff) == (1, 0)
    assert msgspec.to_builtins(comparison.incomparable) == {
        "changed": ("c0", "c1"),
        "golden_changed": ("c0",),
        "rubric_changed": ("c1",),
        "unmeasured": ("c2",),
        "quarantined": ("c3",),
        "removed": ("c5",),
    }


def submissions(path, letters):
    rows = map(json.loads, path.read_text().splitlines())
    return {
        row["subject_id"]: run_of([letters(each) for _, each in sorted(row["responses"].items())])
        for row in rows
    }


def check_pairs(folder, runs, paired_p):
    with (folder / "expected_pairs.csv").open() as rows:
        for row in list(csv.DictReader(rows))[::15]:
            found = compare(runs[row["a"]], runs[row["b"]]).metrics["pass_rate"]
            expected = [float(row[key]) for key in ("diff_b_minus_a", paired_p, "welch_p", "cohen_d_pooled")]
            assert [found.diff, found.p_value, found.welch_p, found.cohen_d] == approx(expected, rel=1e-6)


def test_swe_bench_figures(public_data):
    folder = public_data / "swe-bench-verified"
    runs = submissions(folder / "responses.jsonl", lambda passed: "fp"[passed])
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        assert summarize(runs[name]).pass_rate_interval == approx(tuple(expected["wilson95"]))
    check_pairs(folder, runs, "mcnemar_exact_p")


def test_terminal_bench_figures(public_data):
    folder = public_data / "terminal-bench-2"
    runs = submissions(
        folder / "responses_raw.jsonl", lambda t: ("p" * t["successes"]).ljust(t["trials"], "f")
    )
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        summary = summarize(runs[name])
        assert summary.pass_rate == approx(expected["mean_of_task_rates"])
        assert summary.pass_rate_se == approx(expected["se_clustered_by_task"])
        for figure in ("pass_hat_k", "pass_at_k"):
            assert {k: getattr(summary, figure)[k] for k in expected[figure]} == approx(expected[figure])
    check_pairs(folder, runs, "paired_t_p")


def test_tau_bench_pass_hat_k_is_the_published_one(public_data):
    tasks = {}
    for each in json.loads(gzip.decompress((public_data / "tau-bench/gpt-4o-airline.json.gz").read_bytes())):
        tasks[each["task_id"]] = tasks.get(each["task_id"], "") + "fp"[int(each["reward"])]
    found = summarize(run_of(list(tasks.values()))).pass_hat_k
    assert found == approx({"1": 0.420, "2": 0.273, "3": 0.220, "4": 0.200}, abs=5e-4)
