"""Compare two runs: each metric, the cases that changed, and each tag and difficulty."""

import math
from collections.abc import Collection, Iterator
from typing import Literal

import numpy as np

from seatrial.analysis.metrics import (
    ACCURACY,
    CLASS_METRICS,
    COST,
    LATENCY,
    MACRO_F1,
    PASS_RATE,
    RANKING_METRICS,
    ROUNDING,
    SCORE,
    dimension_names,
    is_pooled,
)
from seatrial.analysis.pairing import Pair, Pairing
from seatrial.analysis.policy import ResolvedPolicy
from seatrial.analysis.reach import reach_of, spend_of
from seatrial.analysis.trials import Trials, slices_in
from seatrial.core.comparison import CaseChange, Comparison, MetricComparison, Power, Slice
from seatrial.core.run import Run
from seatrial.core.verdict import Verdict
from seatrial.stats.intervals import cases_needed, detectable_drop, repeats_needed
from seatrial.stats.paired import holm, welch_and_cohen

_SIGNIFICANT = 0.05
_LARGE_CHANGE = 0.5
_MOST_CLASSES = 10
"""With more, only the gated metrics of single classes are compared."""


def comparison_of(
    pairing: Pairing, rules: ResolvedPolicy, verdict: Verdict, dropped: Collection[str]
) -> Comparison:
    """`dropped` names the metrics in which the sequential test showed a drop."""
    passes = pairing.pair(PASS_RATE)
    cases = len(passes.cases) if passes else 0
    regressed, improved = _changes(pairing)
    return Comparison(
        baseline=pairing.baseline.run.id,
        candidate=pairing.candidate.run.id,
        verdict=verdict,
        cases=cases,
        metrics=_metrics(pairing, rules, dropped),
        regressed=regressed,
        improved=improved,
        slices=_slices(pairing.candidate, passes) if passes else (),
        incomparable=pairing.incomparable,
        power=_power(pairing.candidate, passes, rules.max_drop) if passes else None,
        sequential=pairing.is_sequential,
        reach=reach_of(pairing.baseline, pairing.candidate),
        baseline_crashes=sum(each.crashed for each in pairing.baseline.all),
        spend=spend_of(pairing.baseline, pairing.candidate),
        baseline_name=_name_of(pairing.baseline.run, pairing.candidate.run),
    )


def _name_of(baseline: Run, candidate: Run) -> str:
    if baseline.label and baseline.label != candidate.label:
        return baseline.label
    if candidate.baseline == baseline.id and candidate.plan and candidate.plan.both_sides:
        commit = candidate.settings.get("options", {}).get("baseline_ref")
        return f"commit {commit[:10]}" if commit else baseline.agent.entry or baseline.agent.name
    return f"run {baseline.id}"


def _metric_names(trials: Trials) -> Iterator[str]:
    yield from (PASS_RATE, SCORE, *dimension_names(trials.regular))
    if classes := sorted({each.label[0] for each in trials.regular if each.label}):
        yield from (ACCURACY, MACRO_F1)
        if len(classes) <= _MOST_CLASSES:
            yield from (f"{kind}[{label}]" for label in classes for kind in CLASS_METRICS)
    if any(each.measures for each in trials.regular):
        yield from RANKING_METRICS
    yield from (LATENCY, COST)


def _metrics(
    pairing: Pairing, rules: ResolvedPolicy, dropped: Collection[str]
) -> dict[str, MetricComparison]:
    names = (*_metric_names(pairing.candidate), *rules.metrics)
    pairs = {name: pair for name in names if (pair := pairing.pair(name))}
    tests = {pair.identity: pair.diff.p_value for pair in pairs.values() if pair.diff.values.any()}
    adjusted = dict(zip(tests, holm(list(tests.values())), strict=True))
    return {
        name: _metric(name, pair, adjusted.get(pair.identity, 1.0), name in rules.metrics, name in dropped)
        for name, pair in pairs.items()
    }


def _metric(name: str, pair: Pair, adjusted_p: float, gated: bool, dropped: bool) -> MetricComparison:
    diff, less_is_better = pair.diff, name in (LATENCY, COST)
    low, high = diff.lower(_SIGNIFICANT / 2), diff.upper(_SIGNIFICANT / 2)
    winner: Literal["baseline", "candidate", "tie"] = "baseline" if dropped else "tie"
    if adjusted_p < _SIGNIFICANT and (low > 0 or high < 0):
        winner = "candidate" if (diff.mean < 0) == less_is_better else "baseline"
    if not less_is_better:
        low, high = max(low, -1.0), min(high, 1.0)
    welch_p, cohen_d = (None, None) if is_pooled(name) else welch_and_cohen(pair.baseline, pair.candidate)
    return MetricComparison(
        cases=len(pair.cases),
        baseline=float(pair.baseline.mean()),
        candidate=float(pair.candidate.mean()),
        diff=diff.mean,
        ci_low=low if math.isfinite(low) else None,
        ci_high=high if math.isfinite(high) else None,
        p_value=diff.p_value,
        adjusted_p=adjusted_p,
        welch_p=welch_p,
        cohen_d=cohen_d,
        winner=winner,
        gated=gated,
    )


def _changes(pairing: Pairing) -> tuple[tuple[CaseChange, ...], tuple[CaseChange, ...]]:
    """Cases that moved by over a half, or between always passing and not."""
    old_reasons, new_reasons = (
        {each.case: each.reason for each in side.all if each.status == "failed"}
        for side in (pairing.baseline, pairing.candidate)
    )
    changes: dict[str, CaseChange] = {}
    for metric in (SCORE, PASS_RATE):
        if pair := pairing.pair(metric):
            moved = np.abs(pair.diff.values) > _LARGE_CHANGE + ROUNDING
            if (
                metric == PASS_RATE and pairing.is_sequential
            ):  # In many trials, one failure is no sign of a change.
                moved |= np.isin(pair.cases, list(pairing.clear_changes()))
            elif metric == PASS_RATE:
                moved |= (pair.baseline == 1) != (pair.candidate == 1)
            levels = pair.baseline[moved].tolist(), pair.candidate[moved].tolist()
            for index, old, new in zip(np.flatnonzero(moved).tolist(), *levels, strict=True):
                case = pair.cases[index]
                reason = (new_reasons if new < old else old_reasons).get(case, "")
                changes[case] = CaseChange(case, metric, old, new, reason)
    ordered = sorted(changes.values(), key=lambda each: (-abs(each.candidate - each.baseline), each.case))
    return (
        tuple(each for each in ordered if each.candidate < each.baseline),
        tuple(each for each in ordered if each.candidate > each.baseline),
    )


def _slices(candidate: Trials, pair: Pair) -> tuple[Slice, ...]:
    members = slices_in(map(candidate.cases.__getitem__, pair.cases))
    sides = pair.baseline.tolist(), pair.candidate.tolist()
    slices = []
    for (by, name), indices in members.items():
        old, new = (math.fsum(map(side.__getitem__, indices)) / len(indices) for side in sides)
        slices.append(Slice(by, name, len(indices), old, new, round(new - old, 12)))
    return tuple(sorted(slices, key=lambda each: (each.diff, each.by, each.name)))


def _power(candidate: Trials, pair: Pair, max_drop: float) -> Power:
    changes, size = pair.diff.values, pair.diff.size
    # What is left of the spread without the net change: the gains and losses that cancel out.
    noise = max(0.0, float((changes**2).mean()) - abs(pair.diff.mean))
    detectable = detectable_drop(size, noise)
    if not max_drop:
        return Power(detectable, max_drop, None, None)
    cases = math.ceil(cases_needed(max_drop, noise) * len(changes) / size - ROUNDING)
    times = repeats_needed(max_drop, size, noise)
    repeats = len(candidate.all) / len({each.case for each in candidate.all})
    return Power(detectable, max_drop, cases, None if times is None else max(1, math.ceil(times * repeats)))
