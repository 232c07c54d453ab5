"""Capture rows of a SQLite database into a new file, in which no deleted or unchosen row lingers."""

import re
import sqlite3
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any

from seatrial.authoring.snapshots.pseudonyms import Pseudonyms
from seatrial.authoring.snapshots.subset import MAX_ROWS, ForeignKey, Ids, Source
from seatrial.core.base import as_text
from seatrial.core.errors import InputError
from seatrial.files.sqlite import copy_database
from seatrial.files.text import input_error
from seatrial.world.database.base import quoted
from seatrial.world.database.sqlite import connect, from_key, stored_tables

_AMONG = "IN (SELECT value FROM json_each(?))"
_INDEXES_A_TABLE = re.compile(r"""(?i)[(,]\s*content\s*=\s*(?!''|"")\S""")


@contextmanager
def open_sqlite(path: Path, scratch: Path) -> Iterator[Source]:
    copy_database(path, copy := scratch / "source.db")
    try:
        with closing(connect(copy)) as connection:
            yield _Sqlite(connection)
    except sqlite3.Error as error:
        raise input_error(path, None, f"This database could not be captured: {error}.") from None


class _Sqlite(Source):
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._stored = stored_tables(connection)
        self.columns = {name: each.writable for name, each in self._stored.items()}
        self.foreign_keys = [key for name in self._stored for key in self._keys_of(name)]

    def ids(self, table: str, values: Mapping[str, str]) -> Ids:
        where = " AND ".join(f"{quoted(column)} IN (?, ?)" for column in values) or "1"
        query = f"SELECT {self._id(table, 't')} FROM {quoted(table)} t WHERE {where} LIMIT {MAX_ROWS + 1}"
        wanted = [each for text in values.values() for each in (text, from_key(text))]
        return {id for (id,) in self._connection.execute(query, wanted)}

    def links(self, key: ForeignKey, ids: Ids, *, of_children: bool) -> list[tuple[str, str]]:
        child, parent = self._id(key.child, "c"), self._id(key.parent, "p")
        pairs = zip(key.columns, key.parent_columns, strict=True)
        joined = " AND ".join(f"p.{quoted(theirs)} = c.{quoted(ours)}" for ours, theirs in pairs)
        return self._connection.execute(
            f"SELECT {child}, {parent} FROM {quoted(key.child)} c JOIN {quoted(key.parent)} p ON {joined} "
            f"WHERE {child if of_children else parent} {_AMONG}",
            [as_text(list(ids))],
        ).fetchall()

    def rows(self, table: str, ids: Ids) -> dict[str, dict[str, Any]]:
        stored, id = self._stored[table], self._id(table, "t")
        # A full-text index may refer to the rowid.
        columns = [*filter(None, [stored.rowid]), *stored.writable]
        query = f"SELECT {id}, {', '.join(map(quoted, columns))} FROM {quoted(table)} t WHERE {id} {_AMONG}"
        found = self._connection.execute(query, [as_text(list(ids))])
        return {id: dict(zip(columns, values, strict=True)) for id, *values in found}

    def values(self, table: str, column: str) -> Iterator[Any]:
        return (
            value for (value,) in self._connection.execute(f"SELECT {quoted(column)} FROM {quoted(table)}")
        )

    def text_columns(self, table: str) -> Collection[str]:
        return self.columns[table]  # Any column can hold text.

    def write(
        self, path: Path, tables: Mapping[str, Sequence[dict[str, Any]]], names: Pseudonyms | None
    ) -> None:
        source = self._connection
        shadows = {row[1] for row in source.execute("PRAGMA main.table_list") if row[2] == "shadow"}
        query = (
            "SELECT type, name, sql FROM sqlite_master WHERE sql NOT NULL AND substr(name, 1, 7) != 'sqlite_'"
        )
        objects = [
            (kind, name, names.in_sql(sql) if names else sql)
            for kind, name, sql in source.execute(query)
            if name not in shadows
        ]
        with closing(connect(path, "mode=rwc")) as copy:
            for setting in ("user_version", "application_id", "page_size"):
                copy.execute(f"PRAGMA {setting} = {source.execute(f'PRAGMA {setting}').fetchone()[0]}")
            copy.execute("BEGIN")
            for kind, _, sql in objects:
                if kind == "table":
                    copy.execute(sql)
            for name, rows in tables.items():
                self._insert(copy, name, rows)
            for kind, _, sql in objects:  # Triggers come after the rows, so that they do not fire.
                if kind != "table":
                    copy.execute(sql)
            for kind, name, sql in objects:
                if kind == "table" and name not in tables and _INDEXES_A_TABLE.search(sql):
                    copy.execute(f"INSERT INTO {quoted(name)} ({quoted(name)}) VALUES ('rebuild')")
            if copy.execute("SELECT 1 FROM sqlite_master WHERE name = 'sqlite_sequence'").fetchone():
                copy.execute("DELETE FROM sqlite_sequence")
                copy.executemany(
                    "INSERT INTO sqlite_sequence VALUES (?, ?)",
                    source.execute("SELECT * FROM sqlite_sequence"),
                )
            copy.execute("COMMIT")
            self._check_keys(copy)
            if source.execute("PRAGMA journal_mode").fetchone()[0] == "wal":
                copy.execute("PRAGMA journal_mode = WAL")

    def _insert(self, copy: sqlite3.Connection, name: str, rows: Sequence[dict[str, Any]]) -> None:
        if rows:
            columns = f"({', '.join(map(quoted, rows[0]))}) VALUES ({', '.join('?' * len(rows[0]))})"
            try:
                copy.executemany(
                    f"INSERT OR ABORT INTO {quoted(name)} {columns}", (list(row.values()) for row in rows)
                )
            except sqlite3.IntegrityError as error:
                raise InputError(
                    f"A captured row of {name} breaks a rule of its table: {error}. "
                    "Choose other pseudonyms or another scope."
                ) from None

    def _check_keys(self, copy: sqlite3.Connection) -> None:
        """SQLite lets a source have broken keys. The capture may have no others."""
        broken = {row[:3] for row in copy.execute("PRAGMA foreign_key_check")}
        if broken and (
            new := broken - {row[:3] for row in self._connection.execute("PRAGMA foreign_key_check")}
        ):
            child, _, parent = next(iter(new))
            raise InputError(
                f"A pseudonym parts a row of {child} from its row of {parent}. Choose other fields."
            )

    def _id(self, table: str, alias: str) -> str:
        stored = self._stored[table]
        columns = [stored.rowid] if stored.rowid else map(quoted, stored.table.key)
        return " || ',' || ".join(f"quote({alias}.{column})" for column in columns)

    def _keys_of(self, child: str) -> Iterator[ForeignKey]:
        query = 'SELECT id, "table", "from", "to" FROM pragma_foreign_key_list(?) ORDER BY id, seq'
        required = 'SELECT name FROM pragma_table_info(?) WHERE "notnull" OR pk'
        not_null = {name for (name,) in self._connection.execute(required, [child])}
        names = {name.lower(): name for name in self._stored}
        for _, group in groupby(self._connection.execute(query, [child]).fetchall(), lambda row: row[0]):
            _, parents, columns, theirs = zip(*group, strict=True)
            if parent := names.get(parents[0].lower()):
                by_case = {name.lower(): name for name in self._stored[parent].table.columns}
                theirs = (
                    tuple(by_case.get(each.lower(), each) for each in theirs if each)
                    or self._stored[parent].table.key
                )
                yield ForeignKey(child, columns, parent, theirs, not_null.isdisjoint(columns))
