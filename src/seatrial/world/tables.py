"""Give each trial a copy-on-write view of the world's tables."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from datetime import datetime
from typing import cast

import msgspec

from seatrial.core.base import Json
from seatrial.core.errors import did_you_mean
from seatrial.core.matching.patterns import same
from seatrial.core.tool_error import ToolError
from seatrial.core.world import Change
from seatrial.files.documents import paused_gc
from seatrial.world.rows import Row, Rows, SharedTable, freeze, is_key, items_of, key_text, thaw


class Table:
    """One table. It iterates over its rows in their file's order, with inserted ones last.

    Rows are dicts, and a change to one in place is a write to the table.
    """

    def __init__(self, shared: SharedTable) -> None:
        self._shared = shared
        self._planted: dict[str, Row] = {}
        self._own: dict[str, Row | None] = {}  # Planted and written rows; None is a deleted one.
        self._made_keys: set[str] = set()
        self._writable = True
        self._lent: dict[str, Row] = {}  # The copies that the current call has been given.
        self._unedited: dict[str, Row | None] = {}  # Where a copy has been changed, the row before that.

    def __iter__(self) -> Iterator[Row]:
        if self._writable and not self._shared.is_large:
            return iter(self.values())
        return iter((self._rows() if self._own else self._shared.rows).values())

    def __len__(self) -> int:
        rows = self._shared.rows
        return len(rows) + sum((row is not None) - (key in rows) for key, row in self._own.items())

    def __contains__(self, key: Json) -> bool:
        return self._stored(key_text(key)) is not None

    def __getitem__(self, key: Json) -> Row:
        """Return the row with this key. Raises `ToolError`, which the agent sees, if there is none."""
        return self._lend(key_text(key), self._existing(key))

    def __setitem__(self, key: Json, row: dict[str, Json]) -> None:
        """Add a row under this key, or replace the one that has it."""
        if not is_key(key):
            raise ToolError(f"{key!r} cannot be a {self._shared.key}.")
        if self._shared.rows_hold_key and self._shared.key not in row:
            row = {self._shared.key: key, **row}
        # As with a dict, the caller may go on changing the row that it has stored.
        self._lent[key_text(key)] = cast(Row, row)
        self._edit(key_text(key), cast(Row, row))

    def __delitem__(self, key: Json) -> None:
        self.delete(key)

    def get(self, key: Json, default: Json = None) -> Json:
        """Return the row with this key, or else `default`."""
        row = self._stored(text := key_text(key))
        return default if row is None else self._lend(text, row)

    def keys(self) -> list[str]:
        """Return the keys, as text."""
        return list(self._rows())

    def values(self) -> list[Row]:
        """Return the rows."""
        return [self._lend(key, row) for key, row in self._rows().items()]

    def items(self) -> list[tuple[str, Row]]:
        """Return each key with its row."""
        return list(zip(self.keys(), self.values(), strict=True))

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
        if (key := row.get(field)) is None:
            key = self._next_key()
            self._made_keys.add(str(key))
            row = self._key_field(key) | dict(row) | self._key_field(key)
        elif not is_key(key):
            raise ToolError(f"{key!r} cannot be a {field}.")
        elif key in self:
            raise ToolError(f"There is already a {field} {key!r} in {self._shared.name}.")
        return self._lend(str(key), self._write(str(key), dict(row)))

    def update(self, key: Json, values: Mapping[str, Json]) -> Row:
        """Set some fields of a row, and return it."""
        row, text = self._existing(key), key_text(key)
        values = {**row, **values}
        self._check_key(text, values)
        return self._lend(text, self._write(text, values | self._key_field(row.get(self._shared.key))))

    def delete(self, key: Json) -> Row:
        """Remove a row, and return it."""
        row = self._existing(key)
        self._store(key_text(key), None)
        return deepcopy(row)

    def pop(self, key: Json, *default: Json) -> Json:
        """Remove a row and return it, or return the default, if one is given, where there is no such row."""
        return default[0] if default and key not in self else self.delete(key)

    def plant(self, key: str, values: dict[str, Json]) -> None:
        """Change or add a row before the trial starts, so that it counts as no change."""
        row = self._stored(key) or self._key_field(self._shared.typed_key(key))
        self._planted[key] = self._write(key, {**row, **values})

    def change_of(self, key: str) -> Change:
        before = self._planted.get(key, self._shared.rows.get(key))
        made_key = self._shared.key if key in self._made_keys else None
        return Change(self._shared.name, key, before, self._stored(key), made_key)

    def changes(self) -> list[Change]:
        self._settle()
        touched = map(self.change_of, list(self._own))
        return [change for change in touched if not same(change.before, change.after)]

    def _stored(self, key: str) -> Row | None:
        return self._own[key] if key in self._own else self._shared.rows.get(key)

    def _existing(self, key: Json) -> Row:
        row = self._stored(key_text(key))
        if row is None:
            raise ToolError(f"There is no {self._shared.key} {key!r} in {self._shared.name}.")
        return row

    def _rows(self) -> dict[str, Row]:
        """Return a new dict, since the caller may write while it reads."""
        rows = self._shared.rows | self._own
        for key, row in self._own.items():
            if row is None:
                del rows[key]
        return cast(dict[str, Row], rows)

    def _key_field(self, key: Json) -> dict[str, Json]:
        return {self._shared.key: key} if self._shared.rows_hold_key else {}

    def _check_key(self, key: str, row: Mapping[str, Json]) -> None:
        if self._shared.rows_hold_key and key_text(row.get(self._shared.key)) != key:
            raise ToolError(f"The {self._shared.key} of a row cannot be changed.")

    def _lend(self, key: str, row: Row) -> Row:
        """Return this call's own copy of a row."""
        if not self._writable:
            return row
        if (copy := self._lent.get(key)) is None:
            copy = self._lent[key] = thaw(row, lambda: self._edit(key, copy))
        return copy

    def _edit(self, key: str, copy: Row | None) -> None:
        if self._lent.get(key) is not copy:
            raise TypeError(
                f"this copy of {self._shared.name}[{key}] is from an earlier call, or from before the row was "
                "updated or deleted. Read the row again before changing it"
            )
        self._unedited.setdefault(key, self._stored(key))
        self._own[key] = copy

    def _settle(self) -> Exception | None:
        """Freeze the rows that were changed in place. One that is no longer valid is put back, and reported."""
        problem = None
        for key, unedited in list(self._unedited.items()):
            try:
                self._check_key(key, self._lent[key])
                self._write(key, self._lent[key])
            except Exception as error:
                self._store(key, unedited)
                problem = error
        self._lent.clear()
        return problem

    def _write(self, key: str, values: dict[str, Json]) -> Row:
        row: Row = freeze(msgspec.json.decode(msgspec.json.encode(values)))
        self._store(key, row)
        return row

    def _store(self, key: str, row: Row | None) -> None:
        self._own[key] = row
        self._lent.pop(key, None)
        self._unedited.pop(key, None)

    def _indexed(self, field: str, value: Json, *, of_items: bool) -> list[str] | None:
        if isinstance(value, dict | list):
            return None
        return self._shared.index(field, of_items=of_items).get(value, [])

    def _select(self, keys: list[str] | None, fits: Callable[[Row], bool]) -> list[Row]:
        """Filter rows. `keys` come from the shared index, which does not reflect this trial's writes."""
        rows = self._shared.rows
        fitting = (key for key, row in self._own.items() if row is not None and fits(row))
        newly = [key for key in fitting if not (key in rows and fits(rows[key]))]
        keys = self.keys() if keys is None or any(key in rows for key in newly) else keys + newly
        return [self._lend(key, row) for key in keys if (row := self._stored(key)) is not None and fits(row)]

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


class Tables:
    """A trial's tables by name. Tool functions receive it as `world`, and snapshot queries read it."""

    def __init__(self, shared: Mapping[str, SharedTable], now: datetime | None = None) -> None:
        self._shared = shared
        self._opened: dict[str, Table] = {}
        self._writable = True
        self.now = now
        """The frozen moment, if the case or its snapshot has one."""
        self.used: set[str] = set()
        """The tables asked for since this was last cleared."""

    @classmethod
    def of(
        cls,
        tables: Mapping[str, Rows],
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
        self._opened[name]._writable = self._writable
        return self._opened[name]

    @contextmanager
    def during_call(self, *, writable: bool = True) -> Iterator[None]:
        """Enclose one call of a tool. One that changes no row in place is spared the copying of rows."""
        self._writable = writable
        try:
            yield
        finally:
            self._writable = True
            for problem in [table._settle() for table in self._opened.values()]:
                if problem:
                    raise problem

    def changes(self) -> tuple[Change, ...]:
        return tuple(change for name in sorted(self._opened) for change in self._opened[name].changes())


@paused_gc()
def share(tables: Mapping[str, Rows], keys: Mapping[str, str]) -> dict[str, SharedTable]:
    """Freeze rows into tables that all trials can share."""
    return {name: SharedTable(name, rows, keys.get(name, "id")) for name, rows in tables.items()}
