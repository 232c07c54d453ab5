"""Name the metrics, read each one from a trial's result, and word them in messages."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Final

from seatrial.core.run import TrialKey
from seatrial.core.score import Result
from seatrial.core.verdict import Reason

PASS_RATE: Final = "pass_rate"
SCORE: Final = "score"
LATENCY = "latency_ms"
COST = "cost_usd"
ACCURACY = "accuracy"
MACRO_F1 = "macro_f1"
RANKING_METRICS = ("ndcg", "mrr")
CLASS_METRICS = ("precision", "recall", "f1")

ROUNDING = 1e-9
"""Two means closer than this are the same."""

Means = dict[str, float]
_PASSES = {"passed": 1.0, "failed": 0.0, "errored": None}


def split_metric(metric: str) -> tuple[str, str | None]:
    """`recall[spam]` as its kind and its label."""
    kind, _, rest = metric.partition("[")
    return (kind, rest[:-1]) if kind in CLASS_METRICS and rest.endswith("]") else (metric, None)


def is_pooled(metric: str) -> bool:
    """Whether it is a ratio over the whole run, and not a mean of its cases."""
    kind, label = split_metric(metric)
    return metric == MACRO_F1 or (label is not None and kind != "recall")


def trial_values(results: Sequence[Result], metric: str) -> list[float | None]:
    """The value of each trial, or None where it gave no evidence."""
    if metric == PASS_RATE:
        return [_PASSES[each.status] for each in results]
    if metric == SCORE:
        return [each.score for each in results]
    if metric == LATENCY:
        return [None if each.status == "errored" else each.latency_ms for each in results]
    if metric == COST:
        return [None if each.status == "errored" else each.cost_usd for each in results]
    if metric == ACCURACY:
        return [
            float(each.label[0] == each.label[1]) if each.label else each.dimensions.get(metric)
            for each in results
        ]
    if metric in RANKING_METRICS:
        return [(each.measures or each.dimensions).get(metric) for each in results]
    kind, label = split_metric(metric)
    if kind == "recall" and label is not None:
        labels = [each.label for each in results]
        return [float(each[1] == label) if each and each[0] == label else None for each in labels]
    return [each.dimensions.get(metric) for each in results]


def case_means(results: Sequence[Result], metric: str) -> Means:
    values = trial_values(results, metric)
    means = {each.case: value for each, value in zip(results, values, strict=True) if value is not None}
    if len(means) == len(values) - values.count(None):
        return means
    totals, counts = dict.fromkeys(means, 0.0), dict.fromkeys(means, 0)
    for each, value in zip(results, values, strict=True):
        if value is not None:
            totals[each.case] += value
            counts[each.case] += 1
    return {case: total / counts[case] for case, total in totals.items()}


def by_case(values: Mapping[TrialKey, float | None]) -> dict[str, list[float]]:
    """Group the known values of trials by their case."""
    grouped = defaultdict(list)
    for (case, _), value in values.items():
        if value is not None:
            grouped[case].append(value)
    return grouped


def mean(values: Collection[float]) -> float | None:
    return math.fsum(values) / len(values) if values else None


def dimension_names(results: Sequence[Result]) -> list[str]:
    return sorted({name for each in results for name in each.dimensions})


def block(code: str, message: str, cases: Iterable[str] = ()) -> Reason:
    return Reason("block", code, message, tuple(cases))


def review(code: str, message: str, settle: str, cases: Iterable[str] = ()) -> Reason:
    return Reason("review", code, message, tuple(cases), settle)


def points(share: float) -> str:
    size = abs(share) * 100
    return f"{size:.1g} points" if 0.001 <= size < 0.05 else f"{size:.1f} points"


def is_dimension(metric: str) -> bool:
    """Whether the metric is a dimension of the suite's checks, and not one of the built-in metrics."""
    built_in = (PASS_RATE, SCORE, LATENCY, COST, ACCURACY, MACRO_F1, *RANKING_METRICS)
    return metric not in built_in and split_metric(metric)[1] is None


def metric_label(metric: str) -> str:
    """Name a metric in a message. A dimension is compared by its mean score, not by a share of trials."""
    if is_dimension(metric):
        return f"mean {metric} score"
    return "pass rate" if metric == PASS_RATE else metric
