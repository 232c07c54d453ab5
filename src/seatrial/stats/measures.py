"""Compute ranking quality (NDCG, MRR) and reliability over repeats (pass^k, pass@k).

The reliability estimates are the unbiased ones of Yao et al., arXiv:2406.12045.
"""

import math
from collections import Counter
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


Tally = Mapping[tuple[int, int], int]
"""How many tasks had each (successes, attempts)."""


def tasks_with_k(tally: Tally) -> dict[int, int]:
    tasks: Counter[int] = Counter()
    for (_, attempts), count in tally.items():
        tasks.update(dict.fromkeys(range(1, attempts + 1), count))
    return dict(tasks)


def pass_hat_k(tally: Tally) -> dict[int, float]:
    """The chance that all k succeed, over the tasks with at least k attempts."""
    totals: dict[int, float] = {}
    for (successes, attempts), count in tally.items():
        for k, chance in enumerate(_all_drawn(successes, attempts), 1):
            totals[k] = totals.get(k, 0.0) + count * chance
    return {k: totals[k] / tasks for k, tasks in tasks_with_k(tally).items()}


def pass_at_k(tally: Tally) -> dict[int, float]:
    """The chance that at least one of k succeeds."""
    failures = {(attempts - successes, attempts): count for (successes, attempts), count in tally.items()}
    return {k: 1 - chance for k, chance in pass_hat_k(failures).items()}


def _all_drawn(wanted: int, among: int) -> Iterable[float]:
    chance = 1.0
    for drawn in range(among):
        chance *= max(0, wanted - drawn) / (among - drawn)
        yield chance
