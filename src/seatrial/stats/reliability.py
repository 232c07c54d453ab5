"""How often k attempts at a task succeed, estimated without bias (Yao et al., arXiv:2406.12045)."""

from collections import Counter
from collections.abc import Iterable, Mapping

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
