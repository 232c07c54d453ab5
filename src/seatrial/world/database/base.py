"""What SQLite and PostgreSQL databases have in common: tables, row keys and the differences between copies."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import msgspec

from seatrial.core.base import Json, as_text
from seatrial.core.errors import InputError
from seatrial.core.matching.names import choices
from seatrial.core.world import Change

MAX_CHANGES = 10_000
"""The most changed rows of one table that a trace lists."""

Row = dict[str, Json]

Delta = dict[str, Counter[bytes]]
"""By table and row, as JSON: how many more of that row a copy has than the original. Negative if fewer."""

_KEY_PART = re.compile(r"((?:[^,\\]|\\.)*),", re.DOTALL)


class Table(NamedTuple):
    name: str
    columns: tuple[str, ...]
    key: tuple[str, ...]
    """Empty if it has no primary key. A row is then known by all its values."""

    def key_of(self, row: Row) -> str:
        """Return a row's name in a suite: its key's value, or several joined by commas."""
        if len(self.key) == 1:
            return as_text(row.get(self.key[0]))
        values = (as_text(row.get(column)) for column in self.key or self.columns)
        return ",".join(value.replace("\\", "\\\\").replace(",", "\\,") for value in values)

    def key_values(self, key: str) -> dict[str, str] | None:
        """Undo `key_of` for a table with a key. None if `key` has the wrong number of parts."""
        if len(self.key) == 1:
            return {self.key[0]: key}
        parts = [re.sub(r"(?s)\\(.)", r"\1", part) for part in _KEY_PART.findall(f"{key},")]
        return dict(zip(self.key, parts, strict=True)) if len(parts) == len(self.key) else None


class Copy(ABC):
    """One trial's database. Its methods block, and raise `PlatformError`."""

    tables: Mapping[str, Table] = {}
    """Its tables, as `delta` last found them."""

    @abstractmethod
    def write(self, table: Table, old: Row | None, fields: Row) -> None:
        """Set `fields` in the row `old`, or add them as a new row."""

    @abstractmethod
    def delta(self) -> Delta:
        """Compare it with the original. Nothing else may be using it."""

    @abstractmethod
    def discard(self) -> None: ...


class Database(ABC):
    """A run's own copy of the user's database, from which every trial starts."""

    tables: dict[str, Table]
    """With one more, whose rows are the definitions of the others."""
    schema_table: str
    digest: str

    @abstractmethod
    def candidates(self, table: Table, key: Mapping[str, str] | None) -> Iterable[Row]:
        """Return at least the rows whose columns have these values, or with None, all rows."""

    @abstractmethod
    def respelling(self, table: Table, column: str, value: Json) -> Json:
        """If no row could show `value` as it is written, return what a row would show for it. Otherwise None."""

    @abstractmethod
    def copy(self, folder: Path | None) -> Copy:
        """Make a trial's database. `folder` is its slot's private one."""

    @abstractmethod
    def close(self) -> None: ...

    def find(self, table: Table, key: str) -> Row | None:
        values = table.key_values(key) if table.key else None
        if table.key and values is None:
            return None
        return next((row for row in self.candidates(table, values) if table.key_of(row) == key), None)

    def use_keys(self, keys: Mapping[str, Sequence[str]]) -> None:
        """Identify rows by these columns, in place of their tables' primary keys."""
        for name, columns in keys.items():
            if name not in self.tables:
                raise InputError(f"`database.keys` names no table: {name!r}.{choices(name, self.tables)}")
            table = self.tables[name]
            for column in columns:
                if column not in table.columns:
                    hint = choices(column, table.columns)
                    raise InputError(f"`database.keys` names no column of {name}: {column!r}.{hint}")
            self.tables[name] = table._replace(key=tuple(columns))


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def difference(before: Iterable[bytes], after: Iterable[bytes]) -> Counter[bytes]:
    counts = Counter(after)
    counts.subtract(before)
    return Counter({row: count for row, count in counts.items() if count})


def _exact(text: str) -> float | str:
    """A decimal with more digits than a float holds stays text, so that a change in its last digit shows."""
    return float(text) if len(text.lstrip("-0.").rstrip("0")) <= 16 or repr(float(text)) == text else text


decode_row = msgspec.json.Decoder(Row, float_hook=_exact).decode


def changes_in(table: Table, counts: Counter[bytes], wanted: Iterable[str] = ()) -> Iterator[Change]:
    """Pair removed and added rows by key. Past `MAX_CHANGES`, only the `wanted` keys are listed."""
    by_key: dict[str, tuple[list[Row], list[Row]]] = {}
    for text, count in counts.items():
        if count:
            row = decode_row(text)
            by_key.setdefault(table.key_of(row), ([], []))[count > 0].extend([row] * abs(count))
    named, listed, omitted = set(wanted), 0, 0
    for key in sorted(by_key, key=lambda key: (len(key), key)):
        for number, (before, after) in enumerate(zip_longest(*by_key[key]), 1):
            if listed < MAX_CHANGES or (key in named and number == 1):
                listed += 1
                yield Change(table.name, key if number == 1 else f"{key}#{number}", before, after)
            else:
                omitted += 1
    if omitted:  # It counts as a side effect, so that what was left out cannot pass.
        yield Change(table.name, "...", {"further changed rows": 0}, {"further changed rows": omitted})
