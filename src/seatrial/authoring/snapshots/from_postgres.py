"""Capture rows of a PostgreSQL database as a plain SQL dump, in one read-only transaction."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from seatrial.authoring.snapshots.pseudonyms import Pseudonyms
from seatrial.authoring.snapshots.subset import MAX_ROWS, ForeignKey, Ids, Source
from seatrial.core.errors import InputError
from seatrial.world.database.base import quoted
from seatrial.world.database.postgres_source import Address, check_self_contained, check_server, dump

# isort: split
import psycopg  # `postgres_source` has said what to install, if it is missing.

from seatrial.world.database.postgres_rows import READING, relations

_COLUMNS = """
SELECT attname, attnum, attnotnull,
    CASE WHEN t.typname IN ('varchar', 'bpchar') AND atttypmod > 0 THEN atttypmod - 4 END,
    coalesce(e.typcategory, t.typcategory) IN ('S', 'C')
        OR coalesce(e.typname, b.typname, t.typname) IN ('json', 'jsonb', 'xml', 'hstore'),
    coalesce(e.typname, b.typname, t.typname) = 'tsvector', coalesce(e.typcategory, t.typcategory) = 'E'
FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
    LEFT JOIN pg_type b ON b.oid = t.typbasetype
    LEFT JOIN pg_type e ON e.oid = coalesce(b.typelem, t.typelem) AND t.typcategory = 'A'
WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped AND attgenerated = '' ORDER BY attnum
"""
_NAMES = """ARRAY(SELECT attname::text FROM unnest({}) WITH ORDINALITY u(number, place), pg_attribute
    WHERE attrelid = {} AND attnum = number ORDER BY place)"""
_FOREIGN_KEYS = f"""
SELECT DISTINCT coalesce(pg_partition_root(conrelid)::oid, conrelid), {_NAMES.format("conkey", "conrelid")},
    coalesce(pg_partition_root(confrelid)::oid, confrelid), {_NAMES.format("confkey", "confrelid")}
FROM pg_constraint WHERE contype = 'f' ORDER BY 1, 2
"""
_SEQUENCES = """
SELECT format('SELECT pg_catalog.setval(%L, %s);', format('%I.%I', schemaname, sequencename), last_value)
FROM pg_sequences WHERE last_value IS NOT NULL ORDER BY 1
"""
_VERSIONS = re.compile(rb"^-- Dumped (?:from|by) .*\n", re.MULTILINE)
_LEXEME = re.compile(r"'((?:[^']|'')*)'")
_ESCAPES = str.maketrans({"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"})


@contextmanager
def open_postgres(address: Address) -> Iterator[Source]:
    with address.explaining("capture the database"), address.connect(options=READING) as connection:
        check_server(connection)
        connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        check_self_contained(connection)
        yield _Postgres(address, connection)


def _id(alias: str) -> str:
    return f"concat({alias}.tableoid, {alias}.ctid)"


def _in_vector(vector: str, context: list[str], names: Pseudonyms) -> str:
    return _LEXEME.sub(lambda found: f"'{names.in_search_term(found[1], context)}'", vector)


class _Postgres(Source):
    """Values are read and written as PostgreSQL's own text, which keeps every type exact."""

    def __init__(self, address: Address, connection: psycopg.Connection) -> None:
        self._address, self._cursor = address, psycopg.RawCursor(connection)
        self._relations = relations(connection)
        self._details = {name: self._query(_COLUMNS, each.oid) for name, each in self._relations.items()}
        self.columns = {name: tuple(each[0] for each in columns) for name, columns in self._details.items()}
        names = {each.oid: name for name, each in self._relations.items()}
        self.foreign_keys = []
        for child, columns, parent, theirs in self._query(_FOREIGN_KEYS):
            if child in names and parent in names:
                is_optional = not any(each[2] for each in self._details[names[child]] if each[0] in columns)
                self.foreign_keys.append(
                    ForeignKey(names[child], tuple(columns), names[parent], tuple(theirs), is_optional)
                )

    def ids(self, table: str, values: Mapping[str, str]) -> Ids:
        where = " AND ".join(f"t.{quoted(column)} = ${at}" for at, column in enumerate(values, 1)) or "true"
        query = f"SELECT {_id('t')} FROM {self._relations[table].rows} t WHERE {where} LIMIT {MAX_ROWS + 1}"
        return {id for (id,) in self._query(query, *values.values())}

    def links(self, key: ForeignKey, ids: Ids, *, of_children: bool) -> list[tuple[str, str]]:
        pairs = zip(key.columns, key.parent_columns, strict=True)
        joined = " AND ".join(f"p.{quoted(theirs)} = c.{quoted(ours)}" for ours, theirs in pairs)
        return self._query(
            f"SELECT {_id('c')}, {_id('p')} FROM {self._relations[key.child].rows} c "
            f"JOIN {self._relations[key.parent].rows} p ON {joined} "
            f"WHERE {_id('c' if of_children else 'p')} IN (SELECT unnest($1::text[]))",
            list(ids),
        )

    def rows(self, table: str, ids: Ids) -> dict[str, dict[str, Any]]:
        relation, columns = self._relations[table], self.columns[table]
        selected = ", ".join([_id("t"), *(f"t.{quoted(column)}::text" for column in columns)])
        order = ", ".join(f"t.{quoted(column)}" for column in relation.table.key) or "t.tableoid, t.ctid"
        chosen = f"{_id('t')} IN (SELECT unnest($1::text[]))"
        query = f"SELECT {selected} FROM {relation.rows} t WHERE {chosen} ORDER BY {order}"
        found = self._query(query, list(ids)) if ids else []
        return {id: dict(zip(columns, values, strict=True)) for id, *values in found}

    def values(self, table: str, column: str) -> Iterator[Any]:
        with psycopg.RawServerCursor(self._cursor.connection, "column_values") as cursor:
            cursor.execute(f"SELECT t.{quoted(column)}::text FROM {self._relations[table].rows} t")
            while found := cursor.fetchmany(10_000):
                yield from (value for (value,) in found)

    def text_columns(self, table: str) -> Collection[str]:
        return [each[0] for each in self._details[table] if each[4]]

    def write(
        self, path: Path, tables: Mapping[str, Sequence[dict[str, Any]]], names: Pseudonyms | None
    ) -> None:
        moment = f"--snapshot={self._query('SELECT pg_export_snapshot()')[0][0]}"

        def schema(section: str) -> bytes:
            sql = _VERSIONS.sub(b"", dump(self._address, moment, f"--section={section}"))
            return names.in_sql(sql.decode()).encode() if names else sql

        with path.open("wb") as file:
            file.write(schema("pre-data"))
            for name, rows in tables.items():
                if names:
                    self._replace_in_other_types(name, rows, names)
                self._check_lengths(name, rows)
                columns = ", ".join(map(quoted, self.columns[name]))
                file.write(f"COPY {self._relations[name].name} ({columns}) FROM stdin;\n".encode())
                for row in rows:
                    values = ("\\N" if value is None else value.translate(_ESCAPES) for value in row.values())
                    file.write("\t".join(values).encode() + b"\n")
                file.write(b"\\.\n\n")
            file.writelines(f"{line}\n".encode() for (line,) in self._query(_SEQUENCES))
            file.write(schema("post-data"))

    def _replace_in_other_types(self, table: str, rows: Sequence[dict[str, Any]], names: Pseudonyms) -> None:
        """A search vector holds the stems of words, and an enum's labels are replaced as the schema's are."""
        texts = self.text_columns(table)
        for column, *_, is_vector, is_enum in self._details[table]:
            for row in rows if is_vector or is_enum else ():
                if value := row[column]:
                    context = [row[each] for each in texts if row[each]]
                    row[column] = _in_vector(value, context, names) if is_vector else names.in_literal(value)

    def _check_lengths(self, table: str, rows: Sequence[dict[str, Any]]) -> None:
        for column, _, _, longest, *_ in self._details[table]:
            if longest and any(len(row[column] or "") > longest for row in rows):
                raise InputError(
                    f"With pseudonyms, a value is too long for {table}.{column}, which holds {longest} characters. "
                    "Each word becomes ten letters. Choose other fields, or capture from a copy with a wider column."
                )

    def _query(self, query: str, *values: Any) -> list[Any]:
        return self._cursor.execute(query, values).fetchall()
