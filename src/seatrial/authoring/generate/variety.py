"""Tell conversations apart by what was done and said, with no model."""

import re
import zlib
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]|[\w@.-]*\w")
_VARIABLE = re.compile(r"[\d@_]")
_BITS = 2048
_NEARLY_THE_SAME = 0.8
_COMPARED = 2000
"""The most earlier conversations that each is compared with, so that time grows in step with their number."""


class Sketch(NamedTuple):
    """What a conversation did, and the words of each side as bits."""

    actions: Hashable
    asked: int
    answered: int


def word_bits(texts: Iterable[str]) -> int:
    """Leave out numbers, ids and addresses, in which two runs of one task differ."""
    bits = 0
    for word in set(_WORD.findall(" ".join(texts).lower())):
        if not _VARIABLE.search(word):
            bits |= 1 << zlib.crc32(word.encode(errors="replace")) % _BITS
    return bits


def _overlap(one: int, other: int) -> float:
    return (one & other).bit_count() / (one | other).bit_count() if one or other else 1


class Distinct:
    """Remembers conversations. A near-duplicate does the same, and shares most words on both sides."""

    def __init__(self) -> None:
        self._groups: dict[Hashable, list[Sketch]] = {}
        self._seen: set[Sketch] = set()

    def add(self, sketch: Sketch) -> bool:
        """Return whether it is new."""
        if sketch in self._seen:
            return False
        self._seen.add(sketch)
        group = self._groups.setdefault(sketch.actions, [])
        for each in islice(reversed(group), _COMPARED):
            if (
                _overlap(each.asked, sketch.asked) >= _NEARLY_THE_SAME
                and _overlap(each.answered, sketch.answered) >= _NEARLY_THE_SAME
            ):
                return False
        group.append(sketch)
        return True


def varied(sketches: Sequence[Sketch]) -> Iterator[int]:
    """Yield every index: one for each set of actions, the commonest first, and then round again."""
    groups: dict[Hashable, dict[int, int]] = {}
    for index, sketch in enumerate(sketches):
        groups.setdefault(sketch.actions, {})[index] = sketch.asked
    waiting = [_least_alike_first(group) for group in sorted(groups.values(), key=len, reverse=True)]
    while waiting:
        rest = []
        for group in waiting:
            if (chosen := next(group, None)) is not None:
                rest.append(group)
                yield chosen
        waiting = rest


def _least_alike_first(words: dict[int, int]) -> Iterator[int]:
    nearest = dict.fromkeys(words, 0.0)
    while nearest:
        chosen = min(nearest, key=nearest.__getitem__)
        del nearest[chosen]
        yield chosen
        nearest = {at: max(each, _overlap(words[at], words[chosen])) for at, each in nearest.items()}
