"""Reasons, and the words that they use for shares and metrics."""

from collections.abc import Iterable

from seatrial.analysis.metrics import ACCURACY, MACRO_F1, PASS_RATE, RANKING_METRICS, SCORE, split_metric
from seatrial.core.verdict import Reason


def block(code: str, message: str, cases: Iterable[str] = ()) -> Reason:
    return Reason("block", code, message, tuple(cases))


def review(code: str, message: str, settle: str, cases: Iterable[str] = ()) -> Reason:
    return Reason("review", code, message, tuple(cases), settle)


def points(share: float) -> str:
    size = abs(share) * 100
    return f"{size:.1g} points" if 0.001 <= size < 0.05 else f"{size:.1f} points"


def spoken(metric: str) -> str:
    """A dimension is compared by its mean score, which must not read as the share of trials that pass it."""
    if metric in (SCORE, ACCURACY, MACRO_F1, *RANKING_METRICS) or split_metric(metric)[1] is not None:
        return metric
    return "pass rate" if metric == PASS_RATE else f"mean {metric} score"
