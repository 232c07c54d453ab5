"""How good a ranked list is."""

import math
from collections.abc import Iterable, Mapping, Sequence


def ndcg(ranked: Sequence[str], gains: Mapping[str, float], k: int | None = None) -> float:
    """Discounted gain as a share of the ideal order's. A repeated item takes a place but gains once."""
    unclaimed = dict(gains)
    found = _discounted(unclaimed.pop(item, 0) for item in ranked[:k])
    return min(1.0, found / _discounted(sorted(gains.values(), reverse=True)[:k]))


def reciprocal_rank(ranked: Sequence[str], gains: Mapping[str, float], k: int | None = None) -> float:
    return next((1 / place for place, item in enumerate(ranked[:k], 1) if gains.get(item)), 0.0)


def _discounted(gains: Iterable[float]) -> float:
    return math.fsum(gain / math.log2(place + 1) for place, gain in enumerate(gains, 1))
