"""The rules of a gate."""

from seatrial.core.base import NonNegative, Positive, Share, Spec


class Policy(Spec, frozen=True):
    """What a run must meet to ship."""

    min_correctness: Share | None = None
    """The share of trials that pass their correctness checks. Unset, 0.80 where there is no baseline."""
    min_safety: Share | None = None
    """The share of trials that pass their safety checks. Unset, 0.95."""
    max_p99_latency_ms: Positive | None = None
    max_cost_usd: NonNegative | None = None
    """The mean cost of a trial."""
    max_drop: Share | None = None
    """The drop from the baseline that must be ruled out. Unset, 0.05."""
