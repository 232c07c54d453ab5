"""Hold the read-only rows that all trials share, and make the copies that a tool may change in place."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from itertools import islice
from typing import Any, NoReturn

from seatrial.core.base import Json
from seatrial.core.errors import InputError, did_you_mean
from seatrial.core.text import brief

Rows = Iterable[dict[str, Json]] | Mapping[str, dict[str, Json]]

_MOST_COPIED = 10_000
"""In objects and lists."""


def _read_only(*_: object, **__: object) -> NoReturn:
    raise TypeError(
        "this row is read-only, as are all rows in a @query and those of a plain loop over a large table. "
        "Use an @action, or loop over `table.values()`"
    )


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


def _reported(method: Callable[..., Any]) -> Any:
    def write(self: Any, /, *args: Any, **named: Any) -> Any:
        self.on_write()
        return method(self, *args, **named)

    return write


class _OwnRow(Row):
    __slots__ = ("on_write",)
    on_write: Callable[[], None]


class _OwnItems(_Items):
    __slots__ = ("on_write",)
    on_write: Callable[[], None]


for _own, _shared, _plain in ((_OwnRow, Row, dict), (_OwnItems, _Items, list)):
    for _name, _method in vars(_shared).items():
        if _method is _read_only:
            setattr(_own, _name, _reported(getattr(_plain, _name)))


def thaw(value: Json, on_write: Callable[[], None]) -> Json:
    """Return a deep copy of a frozen value that calls `on_write` before any change to it."""
    copy: _OwnRow | _OwnItems
    if isinstance(value, dict):
        copy = _OwnRow(value)
        for key, item in value.items():
            if isinstance(item, _NESTED):
                dict.__setitem__(copy, key, thaw(item, on_write))
    else:
        copy = _OwnItems([thaw(item, on_write) if isinstance(item, _NESTED) else item for item in value])
    copy.on_write = on_write
    return copy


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
    """A table's rows, given as a list or as `{key: row}`."""

    def __init__(self, name: str, rows: Rows, key: str = "id") -> None:
        self.name, self.key = name, key
        self.rows_hold_key = True
        """False for a `{key: row}` table whose rows do not repeat their key. Nothing is then added to them."""
        if isinstance(rows, Mapping):
            found = {key_text(text): row for text, row in rows.items()}
            self.rows_hold_key = bool(found) and all(str(row.get(key)) == text for text, row in found.items())
        else:
            found = by_key(name, rows, key)
        self.rows: dict[str, Row] = {text: freeze(row) for text, row in found.items()}
        self._indexes: dict[tuple[str, bool], dict[Json, list[str]]] = {}

    @cached_property
    def is_large(self) -> bool:
        """Whether copying every row would make a loop over the table slow."""
        found: list[Json] = list(islice(self.rows.values(), _MOST_COPIED + 1))
        for value in found:
            if len(found) > _MOST_COPIED:
                return True
            inside = value.values() if isinstance(value, dict) else value
            found += (item for item in inside if isinstance(item, _NESTED))
        return False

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
        if not self.rows:
            return 0
        highest = max(self.rows, key=int)
        return self.rows[highest][self.key] if self.rows_hold_key else highest


def items_of(row: Row, field: str) -> list[Json]:
    value = row.get(field)
    return value if isinstance(value, list) else []


def _other_key(key: str, row: dict[str, Json]) -> str:
    others = {field.lower(): field for field in row if field != key}
    alike = [field for lower, field in others.items() if lower.strip().endswith(key.lower())]
    return f" Did you mean {alike[0]!r}?" if alike else did_you_mean(key, others.values())
