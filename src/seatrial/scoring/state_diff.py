"""Compare rows by their structure, and report how they differ."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from seatrial.core.base import Json
from seatrial.core.matching.pairing import pair_up
from seatrial.core.matching.patterns import is_matcher, matches, same
from seatrial.core.matching.text import fold
from seatrial.core.state import State
from seatrial.core.text import brief, brief_pair

Path = tuple[str, ...]
"""A table, then field names. The items of a list share the list's path."""


_ABSENT = object()


class _InList(NamedTuple):
    """A value inside a list, with its place there, such as `[1].id`."""

    place: str
    value: Json


class RowComparer:
    """Compares rows under a case's `ignore`, `unordered` and `ignore_case` settings."""

    def __init__(self, state: State) -> None:
        self._ignored, self._unordered, self._caseless = (
            [tuple(path.split(".")) for path in paths]
            for paths in (state.ignore, state.unordered, state.ignore_case)
        )

    def ignores(self, path: Path) -> bool:
        return _under_any(self._ignored, path)

    def differences(
        self, path: Path, wanted: Json, got: Json, *, stated: bool
    ) -> Iterator[tuple[Path, Json, Json]]:
        """Each place where `got` is not `wanted`.

        A `stated` value is a pattern: it may hold matchers, and speaks only of the fields that it lists.
        Having been written down, it counts even where the path is ignored.
        """
        if not stated and self.ignores(path):
            return
        if stated and is_matcher(wanted):
            if not matches({"": wanted}, {} if got is _ABSENT else {"": got}):
                yield path, wanted, got
        elif isinstance(wanted, dict) and isinstance(got, dict):
            for field in wanted if stated else wanted | got:
                one, other = wanted.get(field, _ABSENT), got.get(field, _ABSENT)
                yield from self.differences((*path, field), one, other, stated=stated)
        elif not self._alike(path, wanted, got, stated):
            yield path, *self._first_unlike(path, wanted, got, stated)

    def _first_unlike(self, path: Path, wanted: Json, got: Json, stated: bool) -> tuple[Json, Json]:
        """Narrow two lists of one length to their first difference, which a brief message would cut off."""
        lists = isinstance(wanted, list | tuple) and isinstance(got, list | tuple)
        if lists and len(wanted) == len(got) and not self._is_unordered(path):
            for index, items in enumerate(zip(wanted, got, strict=True)):
                for inner, one, other in self.differences(path, *items, stated=stated):
                    place = f"[{index}]" + "".join(f".{field}" for field in inner[len(path) :])
                    if isinstance(one, _InList):
                        place, one, other = place + one.place, one.value, other.value
                    return _InList(place, one), _InList(place, other)
        return wanted, got

    def _is_unordered(self, path: Path) -> bool:
        return _under_any([each for each in self._unordered if len(each) == len(path)], path)

    def agree(self, path: Path, wanted: Json, got: Json, *, stated: bool) -> bool:
        return next(self.differences(path, wanted, got, stated=stated), None) is None

    def _alike(self, path: Path, wanted: Json, got: Json, stated: bool) -> bool:
        if isinstance(wanted, list | tuple) and isinstance(got, list | tuple):

            def fits(one: Json, other: Json) -> bool:
                return self.agree(path, one, other, stated=stated)

            if len(wanted) != len(got):
                return False
            if all(map(fits, wanted, got)):
                return True
            return self._is_unordered(path) and not pair_up(wanted, got, fits)[0]
        if isinstance(wanted, str) and isinstance(got, str) and _under_any(self._caseless, path):
            return fold(wanted) == fold(got)
        return same(wanted, got)


def stated_paths(path: Path, wanted: Json) -> Iterator[Path]:
    """Yield the path of each value that a pattern specifies."""
    if isinstance(wanted, dict) and not is_matcher(wanted):
        for field, inner in wanted.items():
            yield from stated_paths((*path, field), inner)
    else:
        yield path


def overlaps(path: Path, others: Sequence[Path]) -> bool:
    """Whether `path` is one of `others`, or lies inside or around one."""
    return any(path[: len(other)] == other[: len(path)] for other in others)


def _under_any(patterns: list[Path], path: Path) -> bool:
    return any(
        len(pattern) <= len(path)
        and all(want in ("*", part) for want, part in zip(pattern, path, strict=False))
        for pattern in patterns
    )


def contrast(one: Json, other: Json) -> tuple[str, str]:
    """Format two differing values briefly. Long texts start just before their first difference."""
    if isinstance(one, _InList):
        first, second = contrast(one.value, other.value)
        return first, f"{second} at {one.place}"
    return (_shown(one), _shown(other)) if one is _ABSENT or other is _ABSENT else brief_pair(one, other, 80)


def _shown(value: Json) -> str:
    return "absent" if value is _ABSENT else brief(value, 80)
