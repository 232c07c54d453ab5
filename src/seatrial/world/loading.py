"""Reads the data that suites and cases name under `world`."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from seatrial.core.errors import InputError
from seatrial.core.world import TableSource, WorldSource
from seatrial.files.code import load_object
from seatrial.files.text import input_error
from seatrial.world.queries import QueryTool
from seatrial.world.rows import SharedTable
from seatrial.world.tables import share

if TYPE_CHECKING:
    from seatrial.world.data.frozen import Frozen


@dataclass(frozen=True)
class Data:
    """What every trial of a case starts from."""

    tables: Mapping[str, SharedTable] = field(default_factory=dict)
    moment: datetime | None = None
    frozen: "Frozen | None" = None
    queries: Mapping[str, QueryTool] = field(default_factory=dict)


class Loader:
    """Reads each file once, however many cases name it."""

    def __init__(self, folder: Path, base: WorldSource | None) -> None:
        self._folder = folder
        self._base = base
        self._snapshots: dict[tuple[str, str | None], Data] = {}
        self._files: dict[tuple[str, str, str, str | None], SharedTable] = {}
        self._base_tables = self._tables(base) if base else {}
        # Each case may bring its own snapshot to the suite's interface.
        self._common = self._data(base, {}) if base and (base.snapshot or not base.interface) else None

    def load(self, own: WorldSource | None) -> Data | None:
        if own:
            return self._data(own.over(self._base), self._tables(own))
        return self._common or (self._data(self._base, {}) if self._base else None)

    def _data(self, source: WorldSource, own_tables: dict[str, SharedTable]) -> Data:
        if source.interface and not source.snapshot:
            raise InputError("The world has an `interface` but no `snapshot`. Name the snapshot file.")
        data = self._snapshot(source.snapshot, source.interface) if source.snapshot else Data()
        return replace(data, tables={**data.tables, **self._base_tables, **own_tables})

    def _snapshot(self, name: str, interface: str | None) -> Data:
        if (name, interface) not in self._snapshots:
            implementation = load_object(interface, self._folder) if interface else None
            self._snapshots[name, interface] = _read_snapshot(self._folder / name, implementation)
        return self._snapshots[name, interface]

    def _tables(self, source: WorldSource) -> dict[str, SharedTable]:
        return {name: self._table(name, table) for name, table in source.tables.items()}

    def _table(self, name: str, source: TableSource) -> SharedTable:
        if source.file is None:
            return SharedTable(name, source.rows or (), source.key)
        key = (name, source.file, source.key, source.sheet)
        if key not in self._files:
            self._files[key] = _read_table(name, self._folder / source.file, source)
        return self._files[key]


def _read_snapshot(path: Path, implementation: object) -> Data:
    from seatrial.world.data.frozen import open_frozen
    from seatrial.world.data.snapshot import read_snapshot

    frozen = open_frozen(path, implementation) if implementation is not None else None
    snapshot = frozen.snapshot if frozen else read_snapshot(path)
    tables = share(snapshot.tables, snapshot.keys)
    snapshot.tables.clear()  # The read-only rows take their place.
    queries = {schema.name: QueryTool(frozen, schema) for schema in frozen.schemas} if frozen else {}
    return Data(tables, snapshot.moment, frozen, queries)


def _read_table(name: str, path: Path, source: TableSource) -> SharedTable:
    from seatrial.world.table_files import read_table

    rows = read_table(path, source.key, source.sheet)
    try:
        return SharedTable(name, rows, source.key)
    except InputError as error:
        raise input_error(path, None, str(error)) from None
