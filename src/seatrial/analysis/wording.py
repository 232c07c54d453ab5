"""Reasons, and the words that they use for shares and metrics."""

from collections.abc import Iterable

from seatrial.core.verdict import Reason


def block(code: str, message: str, cases: Iterable[str] = ()) -> Reason:
    return Reason("block", code, message, tuple(cases))


def review(code: str, message: str, settle: str, cases: Iterable[str] = ()) -> Reason:
    return Reason("review", code, message, tuple(cases), settle)


def points(share: float) -> str:
    size = abs(share) * 100
    return f"{size:.1g} points" if 0.001 <= size < 0.05 else f"{size:.1f} points"


def spoken(metric: str) -> str:
    return "pass rate" if metric == "pass_rate" else metric
