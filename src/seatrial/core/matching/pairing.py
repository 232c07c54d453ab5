"""Pair expected items with actual ones, one to one (maximum bipartite matching)."""

from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

Wanted = TypeVar("Wanted")
Got = TypeVar("Got")


class Pairing(Generic[Wanted, Got]):
    """A maximum matching of the items added so far, grown by augmenting paths."""

    def __init__(self, got: Sequence[Got], fits: Callable[[Wanted, Got], bool]) -> None:
        self._got = got
        self._fits = fits
        self._holders: dict[int, list[int]] = {}
        """For each taken item, all the items that would suit its holder."""

    def add(self, wanted: Wanted) -> bool:
        """Find `wanted` an item, moving earlier holders to other items if that helps."""
        if len(self._holders) == len(self._got):
            return False
        return self._place([at for at, item in enumerate(self._got) if self._fits(wanted, item)], set())

    def _place(self, suitable: list[int], tried: set[int]) -> bool:
        for at in sorted(suitable, key=self._holders.__contains__):
            if at not in tried:
                tried.add(at)
                if at not in self._holders or self._place(self._holders[at], tried):
                    self._holders[at] = suitable
                    return True
        return False

    def spare(self) -> list[Got]:
        return [item for at, item in enumerate(self._got) if at not in self._holders]


def pair_up(
    wanted: Sequence[Wanted], got: Sequence[Got], fits: Callable[[Wanted, Got], bool]
) -> tuple[list[Wanted], list[Got]]:
    """Find a maximum matching, and return the unmatched items of each side."""
    if len(wanted) == len(got) and all(map(fits, wanted, got)):
        return [], []
    pairing = Pairing(got, fits)
    return [one for one in wanted if not pairing.add(one)], pairing.spare()
