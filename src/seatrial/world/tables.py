"""Give each trial a copy-on-write view of the world's tables."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime

import msgspec

from seatrial.core.base import Json
from seatrial.core.errors import did_you_mean
from seatrial.core.matching.patterns import same
from seatrial.core.tool_error import ToolError
from seatrial.core.world import Change
from seatrial.files.documents import paused_gc
from seatrial.world.rows import Row, SharedTable, freeze, is_key, items_of, key_text


class Table:
    """One table. It iterates in its file's order, with inserted rows last. Rows are read-only dicts."""

    def __init__(self, shared: SharedTable) -> None:
        self._shared = shared
        self._planted: dict[str, Row] = {}
        self._own: dict[str, Row | None] = {}  # Planted and written rows; None is a deleted one.
        self._made_keys: set[str] = set()

    def __iter__(self) -> Iterator[Row]:
        rows = self._shared.rows
        if not self._own:
            return iter(rows.values())
        own = self._own.copy()  # The caller may write while it reads.
        return filter(None, _overlaid(rows, own))

    def __len__(self) -> int:
        rows = self._shared.rows
        return len(rows) + sum((row is not None) - (key in rows) for key, row in self._own.items())

    def __contains__(self, key: Json) -> bool:
        return self.get(key) is not None

    def __getitem__(self, key: Json) -> Row:
        """Return the row with this key. Raises `ToolError`, which the agent sees, if there is none."""
        row = self.get(key)
        if row is None:
            raise ToolError(f"There is no {self._shared.key} {key!r} in {self._shared.name}.")
        return row

    def get(self, key: Json) -> Row | None:
        """Return the row with this key, or None."""
        text = key_text(key)
        return self._own[text] if text in self._own else self._shared.rows.get(text)

    def where(self, **values: Json) -> list[Row]:
        """Return the rows whose fields have these values."""

        def fits(row: Row) -> bool:
            return all(row.get(field) == value for field, value in values.items())

        found = [self._indexed(field, value, of_items=False) for field, value in values.items()]
        return self._select(min((keys for keys in found if keys is not None), key=len, default=None), fits)

    def containing(self, field: str, value: Json) -> list[Row]:
        """Return the rows whose `field` is a list that holds `value`."""
        keys = self._indexed(field, value, of_items=True)
        return self._select(keys, lambda row: value in items_of(row, field))

    def insert(self, row: Mapping[str, Json]) -> Row:
        """Add a row, and return it. A row without a key is given the next one."""
        field = self._shared.key
        if row.get(field) is None:
            key = self._next_key()
            self._made_keys.add(str(key))
            return self._write(key, {field: key} | dict(row) | {field: key})
        if not is_key(row[field]):
            raise ToolError(f"{row[field]!r} cannot be a {field}.")
        if row[field] in self:
            raise ToolError(f"There is already a {field} {row[field]!r} in {self._shared.name}.")
        return self._write(row[field], dict(row))

    def update(self, key: Json, values: Mapping[str, Json]) -> Row:
        """Set some fields of a row, and return it."""
        row, field = self[key], self._shared.key
        if key_text(values.get(field, key)) != key_text(key):
            raise ToolError(f"The {field} of a row cannot be changed.")
        return self._write(key, {**row, **values, field: row[field]})

    def delete(self, key: Json) -> Row:
        """Remove a row, and return it."""
        row = self[key]
        self._own[key_text(key)] = None
        return row

    def plant(self, key: str, values: dict[str, Json]) -> None:
        """Change or add a row before the trial starts, so that it counts as no change."""
        row = self.get(key) or {self._shared.key: self._shared.typed_key(key)}
        self._planted[key] = self._write(key, {**row, **values})

    def change_of(self, key: str) -> Change:
        before = self._planted.get(key) or self._shared.rows.get(key)
        made_key = self._shared.key if key in self._made_keys else None
        return Change(self._shared.name, key, before, self.get(key), made_key)

    def changes(self) -> list[Change]:
        touched = map(self.change_of, list(self._own))
        return [change for change in touched if not same(change.before, change.after)]

    def _write(self, key: Json, values: dict[str, Json]) -> Row:
        row: Row = freeze(msgspec.json.decode(msgspec.json.encode(values)))
        self._own[key_text(key)] = row
        return row

    def _indexed(self, field: str, value: Json, *, of_items: bool) -> list[str] | None:
        if isinstance(value, dict | list):
            return None
        return self._shared.index(field, of_items=of_items).get(value, [])

    def _select(self, keys: list[str] | None, fits: Callable[[Row], bool]) -> list[Row]:
        """Filter rows. `keys` come from the shared index, which does not reflect this trial's writes."""
        rows = self._shared.rows
        fitting = (key for key, row in self._own.items() if row and fits(row))
        newly = [key for key in fitting if not (key in rows and fits(rows[key]))]
        if keys is None or any(key in rows for key in newly):
            return [row for row in self if fits(row)]
        return [row for row in map(self.get, keys + newly) if row and fits(row)]

    def _next_key(self) -> str | int:
        highest, number = self._shared.highest_key, len(self._made_keys)
        while True:
            number += 1
            key: str | int = f"{self._shared.name}-{number}"
            if isinstance(highest, int):
                key = highest + number
            elif highest:
                key = str(int(highest) + number).zfill(len(highest))
            if str(key) not in self._own and str(key) not in self._shared.rows:
                return key


def _overlaid(rows: dict[str, Row], own: dict[str, Row | None]) -> Iterator[Row | None]:
    yield from map(own.get, rows, rows.values())
    yield from (row for key, row in own.items() if key not in rows)


class Tables:
    """A trial's tables by name. Tool functions receive it as `world`, and snapshot queries read it."""

    def __init__(self, shared: Mapping[str, SharedTable], now: datetime | None = None) -> None:
        self._shared = shared
        self._opened: dict[str, Table] = {}
        self.now = now
        """The frozen moment, if the case or its snapshot has one."""
        self.used: set[str] = set()
        """The tables asked for since this was last cleared."""

    @classmethod
    def of(
        cls,
        tables: Mapping[str, Iterable[dict[str, Json]]],
        keys: Mapping[str, str] | None = None,
        now: datetime | None = None,
    ) -> "Tables":
        """Create tables from rows, for example to unit-test a tool function."""
        return cls(share(tables, keys or {}), now)

    def __contains__(self, name: str) -> bool:
        return name in self._shared

    def __iter__(self) -> Iterator[str]:
        return iter(self._shared)

    def __getitem__(self, name: str) -> Table:
        if name not in self._opened:
            if name not in self._shared:
                raise LookupError(f"the world has no table {name!r}.{did_you_mean(name, self._shared)}")
            self._opened[name] = Table(self._shared[name])
        self.used.add(name)
        return self._opened[name]

    def changes(self) -> tuple[Change, ...]:
        return tuple(change for name in sorted(self._opened) for change in self._opened[name].changes())


@paused_gc()
def share(tables: Mapping[str, Iterable[dict[str, Json]]], keys: Mapping[str, str]) -> dict[str, SharedTable]:
    """Freeze rows into tables that all trials can share."""
    return {name: SharedTable(name, rows, keys.get(name, "id")) for name, rows in tables.items()}
