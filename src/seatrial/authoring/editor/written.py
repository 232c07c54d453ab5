"""A case as plain data, the way a person would write it."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from seatrial.core.base import Json, Record, as_text, digest, given

if TYPE_CHECKING:
    from rich.console import Console


class ValueChange(Record, frozen=True):
    """One value of a case. None stands for a value that is not set."""

    key: str
    before: Json
    after: Json


def as_written(value: Any) -> Json:
    """Without defaults, and with shorthands. The loader makes the same value of it again."""
    if isinstance(value, Struct):
        fields = {name: _field(name, each) for name, each in given(value).items()}
        shorthand = getattr(value, "shorthand", "")
        is_short = fields.keys() == {shorthand} and isinstance(fields[shorthand], str | int | float)
        return fields[shorthand] if is_short else fields
    if isinstance(value, dict):
        return {key: as_written(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [as_written(each) for each in value]
    return value.isoformat() if isinstance(value, datetime) else value


def _field(name: str, value: Any) -> Json:
    is_free = name in ("equals", "returns", "returned", "value")
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e15
    return int(value) if is_whole and not is_free else as_written(value)


def changes_between(before: Json, after: Json) -> tuple[ValueChange, ...]:
    """Of two cases as written. None stands for no case."""
    return tuple(_changes(before or {}, after or {}, ""))


def _changes(before: dict[str, Json], after: dict[str, Json], path: str) -> Iterator[ValueChange]:
    for key in before | after:
        old, new = before.get(key), after.get(key)
        if (key in before) == (key in after) and digest(old) == digest(new):
            continue
        if (old or new) and all(isinstance(each, dict | None) for each in (old, new)):
            yield from _changes(old or {}, new or {}, f"{path}{key}.")
        else:
            yield ValueChange(path + key, old, new)


def print_changes(console: "Console", changes: Iterable[ValueChange]) -> None:
    from seatrial.report.terminal import plain

    for change in changes:
        before, after = (
            "(not set)" if each is None else as_text(each) for each in (change.before, change.after)
        )
        console.print(
            "   ", plain(change.key), plain(before, "red", most=200), "->", plain(after, "green", most=200)
        )
