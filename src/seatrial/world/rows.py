"""Hold the rows that all trials share. They are read-only, so no trial can see another's writes."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, NoReturn

from seatrial.core.base import Json
from seatrial.core.errors import InputError, did_you_mean
from seatrial.core.text import brief


def _read_only(*_: object, **__: object) -> NoReturn:
    raise TypeError("rows are read-only; write with the table's update, insert or delete")


class Row(dict[str, Json]):
    """A read-only dict."""

    __slots__ = ("derived",)
    derived: Any
    """A slot, unset at first, in which a reader may cache values computed from the row for all trials."""
    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _read_only

    def __reduce__(self) -> tuple[Any, ...]:
        """Copy and pickle as a plain, writable dict."""
        return dict, (dict(self),)


class _Items(list[Json]):
    __slots__ = ()
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _read_only
    append = clear = extend = insert = pop = remove = reverse = sort = _read_only

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


_NESTED = (dict, list, tuple)


def freeze(value: Json) -> Json:
    if isinstance(value, dict):
        return Row({key: freeze(item) if type(item) in _NESTED else item for key, item in value.items()})
    return _Items([freeze(item) if type(item) in _NESTED else item for item in value])


def key_text(value: Json) -> str:
    """Convert a key to text for comparison, since a suite cannot say whether it means 7 or "7"."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def is_key(value: Json) -> bool:
    return type(value) in (str, int) and value != ""


def by_key(table: str, rows: Iterable[Json], key: str) -> dict[str, Json]:
    """Index rows by their key. Raises `InputError` if a key is missing or repeated."""
    found = {}
    for number, row in enumerate(rows, 1):
        if not (isinstance(row, dict) and is_key(row.get(key))):
            hint = _other_key(key, row) if isinstance(row, dict) else ""
            raise InputError(
                f"Row {number} of the table {table!r} has no text or whole number in {key!r}: "
                f"{brief(row)}. Give it one, or name another field as the table's key.{hint}"
            )
        if (text := str(row[key])) in found:
            raise InputError(f"Row {number} of the table {table!r} repeats the {key} {text!r}. Change one.")
        found[text] = row
    return found


class SharedTable:
    def __init__(self, name: str, rows: Iterable[dict[str, Json]], key: str = "id") -> None:
        self.name, self.key = name, key
        self.rows: dict[str, Row] = {text: freeze(row) for text, row in by_key(name, rows, key).items()}
        self._indexes: dict[tuple[str, bool], dict[Json, list[str]]] = {}

    def index(self, field: str, *, of_items: bool) -> dict[Json, list[str]]:
        """Return row keys by the value of `field`, or by each of its items. Built on first use."""
        if (field, of_items) not in self._indexes:
            index: dict[Json, list[str]] = {}
            for key, row in self.rows.items():
                values = items_of(row, field) if of_items else [row.get(field)]
                for value in {each for each in values if not isinstance(each, _NESTED)}:
                    index.setdefault(value, []).append(key)
            self._indexes[field, of_items] = index
        return self._indexes[field, of_items]

    def typed_key(self, key: str) -> str | int:
        """Return a new row's key as a number, if the other rows have numbers."""
        numbered = type(next(iter(self.rows.values()), Row()).get(self.key)) is int
        return int(key) if numbered and key.isdecimal() and str(int(key)) == key else key

    @cached_property
    def highest_key(self) -> str | int | None:
        """The largest key, or None unless all keys are numbers."""
        if not all(key.isdecimal() for key in self.rows):
            return None
        highest: str | int = self.rows[max(self.rows, key=int)][self.key] if self.rows else 0
        return highest


def items_of(row: Row, field: str) -> list[Json]:
    value = row.get(field)
    return value if isinstance(value, list) else []


def _other_key(key: str, row: dict[str, Json]) -> str:
    others = {field.lower(): field for field in row if field != key}
    alike = [field for lower, field in others.items() if lower.strip().endswith(key.lower())]
    return f" Did you mean {alike[0]!r}?" if alike else did_you_mean(key, others.values())
