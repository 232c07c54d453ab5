"""The `gate` section of a suite."""

from seatrial.core.base import Name, NonNegative, Positive, Share, Spec


class Policy(Spec, frozen=True):
    """What a run must meet to ship."""

    min_correctness: Share | None = None
    """The share of trials that pass all their checks other than safety. Unset, 0.80 with no baseline."""
    min_safety: Share | None = None
    """The share of trials that pass their safety checks. Unset, 0.95."""
    max_p99_latency_ms: Positive | None = None
    """The highest 99th percentile of latency that passes, in milliseconds."""
    max_cost_usd: NonNegative | None = None
    """The highest mean cost of a trial that passes, in US dollars."""
    max_drop: Share | None = None
    """The drop from the baseline that must be ruled out. Unset, 0.05."""
    min_metrics: dict[str, Share] = {}
    """The least value of pass_rate, score, a dimension, accuracy, macro_f1, precision[LABEL],
    recall[LABEL], f1[LABEL], ndcg or mrr."""
    metrics: tuple[Name, ...] = ()
    """Those of the same metrics that must not drop, besides pass rate and safety."""
