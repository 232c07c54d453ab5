"""Convert a case to the plain data that a person would write, and list the changes between two cases."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from msgspec import Struct

from seatrial.core.base import Json, Record, digest, given


class ValueChange(Record, frozen=True):
    """A change to one value of a case. None means that the value is not set."""

    key: str
    before: Json
    after: Json


def as_written(value: Any) -> Json:
    """Convert to plain data, omitting defaults and using shorthands. Loading it gives the same value."""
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
    """List the changes between two cases as written. None means that there is no case."""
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
