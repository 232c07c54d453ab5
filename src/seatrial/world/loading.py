"""Load the tables and snapshots that suites and cases name under `world`."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seatrial.core.base import Json
from seatrial.core.errors import InputError
from seatrial.core.world import TableSource, WorldSource, is_keyed
from seatrial.files.code import load_object
from seatrial.files.documents import read_document
from seatrial.files.scalars import Cell, DecimalCommaCell, plain, to_number
from seatrial.files.tables import DOCUMENT_SUFFIXES, GRID_SUFFIXES, read_rows, rows_of
from seatrial.files.text import input_error, read_text
from seatrial.world.mocks import QueryTool
from seatrial.world.rows import Rows, SharedTable
from seatrial.world.tables import share

if TYPE_CHECKING:
    from seatrial.world.data.backend import SnapshotBackend
# Spaces and points group thousands only beside a fraction, so a phone number or an IP address stays text.
_WRITTEN = re.compile(
    r"-?[1-9]\d{0,2}(?:(?:,\d{3})+(?:\.\d+)?|(?:[. \xa0\u202f]\d{3})+,\d+|(?:[ '\xa0\u202f]\d{3})+\.\d+)"
)
_DECIMAL_COMMA = re.compile(r"-?(?:0|[1-9]\d*),\d+|-?[1-9]\d{0,2}\.\d{3}")


@dataclass(frozen=True)
class WorldData:
    """The data from which every trial of a case starts."""

    tables: Mapping[str, SharedTable] = field(default_factory=dict)
    moment: datetime | None = None
    backend: "SnapshotBackend | None" = None
    queries: Mapping[str, QueryTool] = field(default_factory=dict)


class WorldLoader:
    """Loads a case's data, reading each file once however many cases name it."""

    def __init__(self, folder: Path, base: WorldSource | None) -> None:
        self._folder = folder
        self._base = base
        self._snapshots: dict[tuple[str, str | None], WorldData] = {}
        self._files: dict[tuple[str, str, str, str | None], SharedTable] = {}
        self._base_tables = self._tables(base) if base else {}
        # Each case may bring its own snapshot to the suite's interface.
        self._common = self._data(base, {}) if base and (base.snapshot or not base.interface) else None

    def load(self, own: WorldSource | None) -> WorldData | None:
        if own:
            return self._data(own.over(self._base), self._tables(own))
        return self._common or (self._data(self._base, {}) if self._base else None)

    def _data(self, source: WorldSource, own_tables: dict[str, SharedTable]) -> WorldData:
        if source.interface and not source.snapshot:
            raise InputError("The world has an `interface` but no `snapshot`. Name the snapshot file.")
        data = self._snapshot(source.snapshot, source.interface) if source.snapshot else WorldData()
        return replace(data, tables={**data.tables, **self._base_tables, **own_tables})

    def _snapshot(self, name: str, interface: str | None) -> WorldData:
        if (name, interface) not in self._snapshots:
            implementation = load_object(interface, self._folder) if interface else None
            self._snapshots[name, interface] = _read_snapshot(self._folder / name, implementation)
        return self._snapshots[name, interface]

    def _tables(self, source: WorldSource) -> dict[str, SharedTable]:
        return {name: self._table(name, table) for name, table in source.tables.items()}

    def _table(self, name: str, source: TableSource) -> SharedTable:
        if source.file is None:
            return SharedTable(name, () if source.rows is None else source.rows, source.key)
        key = (name, source.file, source.key, source.sheet)
        if key not in self._files:
            self._files[key] = _read_table(name, self._folder / source.file, source)
        return self._files[key]


def _read_snapshot(path: Path, implementation: object) -> WorldData:
    from seatrial.world.data.backend import open_backend
    from seatrial.world.data.snapshot import read_snapshot

    backend = open_backend(path, implementation) if implementation is not None else None
    snapshot = backend.snapshot if backend else read_snapshot(path)
    tables = share(snapshot.tables, snapshot.keys)
    snapshot.tables.clear()  # The read-only rows take their place.
    queries = {schema.name: QueryTool(backend, schema) for schema in backend.schemas} if backend else {}
    return WorldData(tables, snapshot.moment, backend, queries)


def _read_table(name: str, path: Path, source: TableSource) -> SharedTable:
    rows = read_table(path, source.key, source.sheet)
    try:
        return SharedTable(name, rows, source.key)
    except InputError as error:
        raise input_error(path, None, str(error)) from None


def read_table(path: Path, key: str, sheet: str | None = None) -> Rows:
    """Read a file's rows as JSON data. A JSON or YAML file may hold them as `{key: row}`."""
    if path.suffix.lower() in DOCUMENT_SUFFIXES:
        document = read_document(path)
        if is_keyed(document.data):
            try:
                return {name: plain(row) for name, row in document.data.items()}
            except ValueError as error:
                raise input_error(path, None, str(error)) from None
        rows = list(rows_of(document, {}))
    else:
        rows = list(read_rows(path, known=[key], sheet=sheet))
    if not rows and path.suffix.lower() in (".csv", ".tsv") and not read_text(path).strip():
        raise input_error(
            path, None, "This file is empty. Export it again, or write its header for an empty table."
        )
    convert: Callable[[dict[str, Any]], Json] = plain
    if path.suffix.lower() in GRID_SUFFIXES:
        convert = _by_column([row.values for row in rows])
    found = []
    for line, values in rows:
        try:
            found.append(convert(values))
        except ValueError as error:
            raise input_error(path, line, str(error)) from None
    return found


def _by_column(rows: list[dict[str, Cell]]) -> Callable[[dict[str, Cell]], Json]:
    """Return a row converter that types whole columns, so that 10115 beside 01067 stays text."""
    readers: dict[str, Callable[[Cell], Json]] = {}
    for row in rows:
        for name, cell in row.items():
            if readers.get(name) is not str:
                readers[name] = (
                    str if isinstance(plain(cell), str) and not _is_written_number(cell) else _typed
                )
    return lambda row: {name: read(row[name]) if name in row else None for name, read in readers.items()}


def _typed(cell: Cell) -> Json:
    return to_number(cell) if _is_written_number(cell) else plain(cell)


def _is_written_number(cell: Cell) -> bool:
    return bool(
        _WRITTEN.fullmatch(cell) or (isinstance(cell, DecimalCommaCell) and _DECIMAL_COMMA.fullmatch(cell))
    )
