"""Give each trial a private SQLite file. A slot keeps its file, and only the pages that changed are put back."""

import hashlib
import math
import os
import re
import shutil
import sqlite3
import stat
import struct
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from seatrial.core.base import Json, as_text
from seatrial.core.errors import InputError, PlatformError
from seatrial.files.sqlite import SIDE_FILES, copy_database, file_digest
from seatrial.files.text import input_error
from seatrial.world.database.base import Copy, Database, Delta, Row, Table, difference, quoted
from seatrial.world.database.sqlite_pages import Layout, Pages, Span

_SCHEMA = Table("sqlite_schema", ("name", "type", "sql"), ("name",))
_LONGEST_BLOB = 256
_KEEPS_NO_ROWS = re.compile(r"(?i)[(,]\s*content\s*=|\busing\s+(?:fts5vocab|fts4aux|fts3tokenize|dbstat)\b")
_encode = msgspec.json.Encoder().encode


class Stored(NamedTuple):
    """A table, and how the file holds it."""

    table: Table
    sql: str
    root: int
    """Its first page. 0 for a virtual table, whose rows are in tables that start with its name."""
    rowid: str | None
    """The name by which its rowid can be read, if it has one."""
    writable: tuple[str, ...]
    """Its columns that are not generated."""


def connect(path: Path, options: str = "mode=rw") -> sqlite3.Connection:
    uri = f"{path.absolute().as_uri()}?{options}"
    connection = sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)
    connection.text_factory = lambda text: text.decode(errors="backslashreplace")
    return connection


def stored_tables(connection: sqlite3.Connection) -> dict[str, Stored]:
    """List the tables that hold the user's rows, and not SQLite's own or those behind a full-text index."""
    kinds = {row[1]: (row[2], row[4]) for row in connection.execute("PRAGMA main.table_list")}
    found = {}
    listed = connection.execute("SELECT name, rootpage, sql FROM sqlite_master WHERE type = 'table'")
    for name, root, sql in listed.fetchall():
        kind, without_rowid = kinds[name]
        if kind == "shadow" or name.startswith("sqlite_") or (not root and _KEEPS_NO_ROWS.search(sql)):
            continue
        try:
            query = "SELECT name, pk, hidden FROM pragma_table_xinfo(?) WHERE hidden != 1"
            columns = connection.execute(query, [name]).fetchall()
        except sqlite3.OperationalError:
            if root:
                raise
            continue  # An extension's table. Those in which it keeps its rows are listed as ordinary ones.
        names = tuple(column for column, _, _ in columns)
        key = tuple(column for column, place, _ in sorted(columns, key=lambda each: each[1]) if place)
        free = (each for each in ("rowid", "_rowid_", "oid") if each not in map(str.lower, names))
        writable = tuple(column for column, _, generated in columns if not generated)
        found[name] = Stored(
            Table(name, names, key), sql, root, None if without_rowid else next(free, None), writable
        )
    return found


class SqliteDatabase(Database):
    """Copies `source` into `folder`, where it must be out of the agent's reach."""

    schema_table = _SCHEMA.name

    def __init__(self, source: Path, folder: Path, name: str) -> None:
        if sqlite3.sqlite_version_info < (3, 37):
            raise InputError(f"A database needs SQLite 3.37, and this Python has {sqlite3.sqlite_version}.")
        self.path, self.name = folder / "original.db", name
        copy_database(source, self.path)
        size = self.path.stat().st_size
        os.truncate(self.path, size - size % 512)  # A capture ends with a note, after its last page.
        self.digest = file_digest(self.path)
        self.pages = Pages(self.path)
        self._connection = connect(self.path, "immutable=1")
        self.layout: Layout | None = None
        try:
            self.stored = stored_tables(self._connection)
            self.definitions = _definitions(self._connection)
        except sqlite3.Error as error:
            self.close()
            raise input_error(source, None, f"SQLite cannot read this file: {error}.") from None
        with suppress(sqlite3.Error):  # Without it, tables are compared whole.
            self.layout = Layout(self.pages, self._connection)
        self.tables = {name: each.table for name, each in self.stored.items()} | {_SCHEMA.name: _SCHEMA}

    def candidates(self, table: Table, key: Mapping[str, str] | None) -> Iterable[Row]:
        # A column with no declared type does not find 7 by "7".
        tests = [f"{quoted(column)} IN (?, ?)" for column in key or {}]
        values = [each for text in (key or {}).values() for each in (text, from_key(text))]
        return _rows(self._connection, table, " AND ".join(tests) or "1", values)

    def respelling(self, table: Table, column: str, value: Json) -> Json:
        if isinstance(value, bool):
            return int(value)
        return as_text(value) if isinstance(value, dict | list | tuple) else None

    def copy(self, folder: Path | None) -> Copy:
        assert folder
        return _Copy(self, folder / self.name)

    def close(self) -> None:
        self._connection.close()


class _Copy(Copy):
    def __init__(self, original: SqliteDatabase, path: Path) -> None:
        self._original, self._path = original, path
        self._changed: set[int] | None = None
        """The pages to put back, if they are known."""
        if not os.path.lexists(path):
            with _failing_as("copied"):
                shutil.copyfile(original.path, path)

    def write(self, table: Table, old: Row | None, fields: Row) -> None:
        names, values = list(map(quoted, fields)), list(map(_to_sqlite, fields.values()))
        if old is None:
            statement = f"INSERT INTO {quoted(table.name)} ({', '.join(names)}) VALUES ({', '.join('?' * len(names))})"
        else:
            key = table.key or table.columns
            where = " AND ".join(
                f"{quoted(column)} IN (?, ?) IS NOT FALSE AND ({quoted(column)} IS NULL) = ?"
                for column in key
            )
            statement = (
                f"UPDATE {quoted(table.name)} SET {', '.join(f'{each} = ?' for each in names)} WHERE {where}"
            )
            for value in map(old.get, key):
                values += [value, from_key(value) if isinstance(value, str) else value, value is None]
        self._changed = None
        with _failing_as("planted in"), self._open() as connection:
            if not connection.execute(statement, values).rowcount:
                raise ValueError(f"no row of {table.name} was written")

    def delta(self) -> Delta:
        self._changed = None
        with _failing_as("read"):
            with self._open() as connection:  # Undoes a half-written transaction, and folds in a log.
                connection.execute("SELECT count(*) FROM sqlite_master").fetchone()
                if connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                    raise ValueError("a process still has it open")
            changed = self._original.pages.differing(self._path)
            delta = self._compare(changed) if changed else {}
        self._changed = changed
        return delta

    def discard(self) -> None:
        """Make the file the original again, or else remove it."""
        pages = self._original.pages
        with _failing_as("reset"):
            for entry in os.scandir(self._path.parent):
                if entry.is_dir(follow_symlinks=False):
                    shutil.rmtree(entry.path)
                elif entry.name != self._path.name or self._changed is None:
                    os.unlink(entry.path)
            if self._changed is not None:
                with self._path.open("r+b", buffering=0) as file:
                    file.truncate(len(pages.content))
                    for number in self._changed:
                        os.pwrite(file.fileno(), pages.page(number), (number - 1) * pages.size)

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        """The agent can put links in the folder, which must not lead this process elsewhere."""
        os.chmod(self._path.parent, 0o700)
        for path in (self._path, *(Path(f"{self._path}{suffix}") for suffix in SIDE_FILES)):
            if os.path.lexists(path):
                status = path.lstat()
                if not stat.S_ISREG(status.st_mode) or status.st_nlink > 1:
                    raise ValueError(f"{path.name} is no longer a plain file")
                path.chmod(0o600)
        _refuse_super_journal(Path(f"{self._path}-journal"))
        with closing(connect(self._path)) as connection:
            connection.execute("PRAGMA synchronous = OFF")
            yield connection

    def _compare(self, changed: set[int]) -> Delta:
        original = self._original
        pages = Pages(self._path)
        with pages.content, closing(connect(self._path, "immutable=1")) as connection:
            connection.execute("ATTACH ? AS original", [f"{original.path.as_uri()}?immutable=1"])
            stored = stored_tables(connection)
            self.tables = {name: each.table for name, each in stored.items()}
            delta = {_SCHEMA.name: difference(original.definitions, _definitions(connection))}
            layout = original.layout if pages.size == original.pages.size else None
            touched = layout.owners(changed) if layout else set()
            for name in original.stored.keys() | stored.keys():
                old, new = original.stored.get(name), stored.get(name)
                if not (layout and old and old == new):
                    delta[name] = _whole_difference(connection, old, new)
                elif old.root and old.rowid and name in touched:
                    before, after = layout.spans(name, old.root, pages, changed)
                    delta[name] = difference(
                        _within(connection, "original", old, before), _within(connection, "main", old, after)
                    )
                elif name in touched or (
                    not old.root and any(each.startswith(f"{name}_") for each in touched)
                ):
                    delta[name] = _whole_difference(connection, old, new)
        return delta


def _whole_difference(
    connection: sqlite3.Connection, old: Stored | None, new: Stored | None
) -> Counter[bytes]:
    if not (old and new and old.table.columns == new.table.columns):
        # A new or dropped column changes only the rows that have a value in it.
        odd = set(old.table.columns) ^ set(new.table.columns) if old and new else set()
        order = [name for each in (old, new) if each for name in each.table.columns]

        def rows(stored: Stored | None, schema: str) -> Iterator[bytes]:
            for row in _rows(connection, stored.table, "1", (), schema) if stored else ():
                yield _encode(
                    {
                        name: row[name]
                        for name in order
                        if name in row and (row[name] is not None or name not in odd)
                    }
                )

        return difference(rows(old, "original"), rows(new, "main"))
    table = old.table
    # With the rowid, so that equal rows are counted, and by bytes, whatever a column's own collation.
    selected = [f"{quoted(column)} COLLATE BINARY" for column in table.columns]
    listed = ", ".join([*selected, old.rowid] if old.rowid and old.rowid == new.rowid else selected)
    ours, theirs = (f"SELECT {listed} FROM {schema}.{quoted(table.name)}" for schema in ("original", "main"))
    if bool(old.rowid) != bool(new.rowid) or not (old.rowid or table.key):
        queries = ours, theirs
    else:
        queries = f"{ours} EXCEPT {theirs}", f"{theirs} EXCEPT {ours}"
    removed, added = ((_encode(_row(table, each)) for each in connection.execute(query)) for query in queries)
    return difference(removed, added)


def _within(
    connection: sqlite3.Connection, schema: str, stored: Stored, spans: list[Span]
) -> Iterator[bytes]:
    for span in spans:
        yield from map(
            _encode, _rows(connection, stored.table, f"{stored.rowid} BETWEEN ? AND ?", span, schema)
        )


def _rows(
    connection: sqlite3.Connection, table: Table, where: str, values: Any, schema: str = "main"
) -> Iterator[Row]:
    query = f"SELECT {', '.join(map(quoted, table.columns))} FROM {schema}.{quoted(table.name)} WHERE {where}"
    return (_row(table, each) for each in connection.execute(query, values))


def _definitions(connection: sqlite3.Connection) -> list[bytes]:
    return list(map(_encode, _rows(connection, _SCHEMA, "name NOT LIKE 'sqlite\\_%' ESCAPE '\\'", ())))


def _row(table: Table, values: tuple[Any, ...]) -> Row:
    return dict(zip(table.columns, map(_to_json, values), strict=False))


def _to_json(value: Any) -> Json:
    if isinstance(value, bytes):
        is_long = len(value) > _LONGEST_BLOB
        return (
            f"{len(value)} bytes, SHA-256 {hashlib.sha256(value).hexdigest()}"
            if is_long
            else f"\\x{value.hex()}"
        )
    return str(value) if isinstance(value, float) and math.isinf(value) else value


def _to_sqlite(value: Json) -> Any:
    return as_text(value) if isinstance(value, dict | list) else value


def from_key(text: str) -> Any:
    """Return the number or blob that `text` may stand for."""
    with suppress(ValueError):
        if text.startswith("\\x"):
            return bytes.fromhex(text[2:])
        return int(text) if re.fullmatch(r"-?\d{1,19}", text) and abs(int(text)) < 1 << 63 else float(text)
    return text


def _refuse_super_journal(journal: Path) -> None:
    """A journal that ends with its own signature names another file, which SQLite would open and may delete."""
    if journal.exists() and journal.stat().st_size > 16:
        with journal.open("rb") as file:
            signature = file.read(8)
            file.seek(-8, os.SEEK_END)
            if any(signature) and file.read() == bytes.fromhex("d9d505f920a163d7"):
                raise ValueError("a transaction over several files was left half done")


@contextmanager
def _failing_as(action: str) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError, ValueError, OverflowError, LookupError, struct.error) as error:
        raise PlatformError(f"the trial's database could not be {action}: {error}") from None
