"""The changes that are found from a copy's pages are those that reading every row finds."""

import random
import sqlite3
from collections import Counter
from contextlib import closing

import psycopg
import pytest

from seatrial.core.errors import InputError, PlatformError
from seatrial.files.sqlite import database_digest
from seatrial.world.database import base
from seatrial.world.database.base import Table, changes_in, decode_row
from seatrial.world.database.postgres import PostgresDatabase
from seatrial.world.database.postgres_source import Address
from seatrial.world.database.sqlite import SqliteDatabase
from tests.databases.conftest import source_on
from tests.databases.shop import write_sqlite

NUMBERS = "WITH RECURSIVE n(i) AS (SELECT -50 UNION ALL SELECT i + 1 FROM n WHERE i < 400)"
SQLITE = f"""
PRAGMA page_size = 512;
CREATE TABLE keyed (id INTEGER PRIMARY KEY, body TEXT COLLATE NOCASE);
CREATE INDEX by_body ON keyed (body);
CREATE TABLE keyless (id, body);
CREATE TABLE clustered (id, body TEXT COLLATE NOCASE, PRIMARY KEY (id)) WITHOUT ROWID;
CREATE VIRTUAL TABLE searched USING fts5(id, body);
{NUMBERS} INSERT INTO keyed SELECT i, printf('%.*c', 5 + (i % 40 = 0) * 2000, 'a') FROM n;
INSERT INTO keyless SELECT id / 3, body FROM keyed;
INSERT INTO clustered SELECT * FROM keyed;
INSERT INTO searched SELECT * FROM keyed WHERE id < 50;
"""
POSTGRES = f"""
CREATE TABLE keyed (id int PRIMARY KEY, body text);
CREATE TABLE keyless (id int, body text);
CREATE TABLE parted (id int, body text) PARTITION BY HASH (id);
CREATE TABLE part_0 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE part_1 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 1);
{NUMBERS} INSERT INTO keyed SELECT i, repeat('a', 300 + (i % 40 = 0)::int * 20000) FROM n;
INSERT INTO keyless SELECT id / 3, body FROM keyed;
INSERT INTO parted SELECT * FROM keyed;
"""


def random_statements(chance, tables):
    for _ in range(chance.randint(1, 3)):
        table, low = chance.choice(tables), chance.randint(-60, 400)
        some = f"id BETWEEN {low} AND {low + chance.choice([0, 3, 50, 300])}"
        yield chance.choice(
            [
                f"UPDATE {table} SET body = upper(body) WHERE {some}",
                f"UPDATE {table} SET body = substr(body, 1, length(body) - 1) || 'z' WHERE id = {low // 40 * 40}",
                f"UPDATE {table} SET body = body || body WHERE {some}",
                f"UPDATE {table} SET body = body WHERE {some}",
                f"DELETE FROM {table} WHERE {some}",
                f"INSERT INTO {table} SELECT id + {chance.randint(1, 10**6) * 1000}, body FROM {table} "
                f"WHERE {some} AND id < 500",
                f"DELETE FROM {table}",
                "ALTER TABLE keyless RENAME TO moved; ALTER TABLE moved RENAME TO keyless",
                "VACUUM",
            ]
        )


def read_all(connection, tables):
    return Counter(
        (table, *row) for table in tables for row in connection.execute(f"SELECT id, body FROM {table}")
    )


def difference_by_reading(connection, tables, statements):
    before = read_all(connection, tables)
    for statement in "; ".join(statements).split("; "):
        connection.execute(statement)
    after = read_all(connection, tables)
    after.subtract(before)
    return {row: count for row, count in after.items() if count}


def flattened(delta):
    return {
        (table, decode_row(row)["id"], decode_row(row)["body"]): count
        for table, counts in delta.items()
        for row, count in counts.items()
        if table != "sqlite_schema"  # Renaming a table puts quotes in its definition.
    }


@pytest.mark.parametrize("setting", ["secure_delete = OFF", "auto_vacuum = FULL", "journal_mode = WAL"])
def test_sqlite(setting, tmp_path):
    source = write_sqlite(tmp_path / "shop.db", f"PRAGMA page_size = 512; PRAGMA {setting}; {SQLITE}")
    (slot := tmp_path / "slot").mkdir()
    chance, tables = random.Random(setting), ["keyed", "keyed", "keyless", "clustered", "searched"]
    with closing(SqliteDatabase(source, tmp_path, "shop.db")) as database:
        for _ in range(40):
            copy, statements = database.copy(slot), list(random_statements(chance, tables))
            assert (slot / "shop.db").read_bytes() == source.read_bytes()
            with closing(sqlite3.connect(slot / "shop.db", isolation_level=None)) as connection:
                connection.executescript("PRAGMA secure_delete = OFF; PRAGMA synchronous = OFF")
                expected = difference_by_reading(connection, set(tables), statements)
            assert flattened(copy.delta()) == expected, statements
            copy.discard()


def test_postgres(server):
    chance, tables = random.Random(1), ["keyed", "keyless", "parted"]
    with closing(PostgresDatabase(Address(source_on(server, POSTGRES), "the test"), None)) as database:
        for _ in range(8):
            copy = database.copy(None)
            statements = [
                each.replace("VACUUM", "VACUUM FULL keyed") for each in random_statements(chance, tables)
            ]
            with psycopg.connect(**copy.login.settings, autocommit=True) as connection:
                expected = difference_by_reading(connection, tables, statements)
            assert flattened(copy.delta()) == expected, statements
            copy.discard()


@pytest.mark.parametrize("damage", ["deleted", "emptied", "overwritten", "linked"])
def test_a_ruined_file_never_counts_as_unchanged(damage, tmp_path):
    source = write_sqlite(tmp_path / "shop.db")
    (slot := tmp_path / "slot").mkdir()
    with closing(SqliteDatabase(source, tmp_path, "shop.db")) as database:
        copy = database.copy(slot)
        (file := slot / "shop.db").unlink()
        if damage == "linked":
            file.symlink_to(source)
        elif damage != "deleted":
            file.write_bytes(b"" if damage == "emptied" else b"text" * 2000)
        with pytest.raises(PlatformError, match="could not be read"):
            copy.delta()
        copy.discard()
        assert database.copy(slot).delta() == {}


def test_commits_in_a_sources_log_count(tmp_path):
    source = write_sqlite(tmp_path / "shop.db")
    first = database_digest(source)
    with closing(sqlite3.connect(source, isolation_level=None)) as live:
        live.execute("PRAGMA journal_mode = WAL")
        assert database_digest(source) == first
        live.execute("UPDATE orders SET total = 41")
        assert database_digest(source) != first
        with closing(SqliteDatabase(source, tmp_path, "shop.db")) as database:
            assert database.find(database.tables["orders"], "A1")["total"] == 41
    source.write_text("id,total\n")
    with pytest.raises(InputError, match="not a SQLite database"):
        database_digest(source)


def test_changes_past_the_limit_still_count(monkeypatch):
    monkeypatch.setattr(base, "MAX_CHANGES", 2)
    removed = Counter({b'{"id":%d}' % number: -1 for number in range(9)})

    *listed, rest = changes_in(Table("t", ("id",), ("id",)), removed, ["7"])

    assert ([each.row for each in listed], rest.after) == (["0", "1", "7"], {"further changed rows": 6})


def test_composite_keys_and_long_decimals_stay_apart():
    table = Table("t", ("a", "b"), ("a", "b"))
    for row in ({"a": "x,y", "b": "z"}, {"a": "x", "b": "y,z"}, {"a": "x\\", "b": ""}):
        assert table.key_values(table.key_of(row)) == row
    assert decode_row(b'{"a":12.50}') == {"a": 12.5}
    assert decode_row(b'{"a":1.00000000000000000001}') != decode_row(b'{"a":1.00000000000000000002}')


def test_every_kind_of_change_to_a_postgres_schema_is_seen(server):
    script = """
    CREATE DOMAIN age AS int CHECK (VALUE > 0);
    CREATE TABLE t (id serial PRIMARY KEY, body text);
    GRANT SELECT ON t TO PUBLIC;
    COMMENT ON TABLE t IS 'Notes.';
    CREATE POLICY own ON t USING (true);
    CREATE VIEW v AS SELECT * FROM t;
    CREATE MATERIALIZED VIEW m AS SELECT * FROM t;
    CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
    """
    changes = {
        "GRANT ALL ON t TO PUBLIC": "t",
        "GRANT SELECT (body) ON t TO PUBLIC": "t",
        "GRANT SELECT ON v TO app": "v",
        "CREATE RULE r AS ON DELETE TO t DO INSTEAD NOTHING": "t",
        "CREATE TRIGGER g INSTEAD OF INSERT ON v FOR EACH ROW EXECUTE FUNCTION f()": "v",
        "ALTER POLICY own ON t WITH CHECK (false)": "t",
        "ALTER TABLE t SET (autovacuum_enabled = false)": "t",
        "COMMENT ON COLUMN t.body IS 'Unused.'": "t",
        "ALTER SEQUENCE t_id_seq MAXVALUE 5": "t_id_seq",
        "REFRESH MATERIALIZED VIEW m WITH NO DATA": "m",
        "ALTER FUNCTION f SECURITY DEFINER": "f()",
        "ALTER DOMAIN age DROP CONSTRAINT age_check": "age",
        "GRANT CREATE ON SCHEMA public TO app": "schema public",
        "SELECT nextval('t_id_seq'); ANALYZE t; CREATE TEMP TABLE scratch (id int)": None,
    }
    address = Address(source_on(server, script), "the test")
    with closing(PostgresDatabase(address, None)) as database:
        copy, before = database.copy(None), Counter()
        for statement, name in changes.items():
            with psycopg.connect(**copy.login.settings, autocommit=True) as connection:
                connection.execute(statement)
            now = copy.delta()["pg_schema"]
            assert [
                decode_row(row)["name"] for row in now - before if row not in before and now[row] > 0
            ] == ([name] if name else []), statement
            before = now
        # A source that is in use is copied through a dump.
        with address.connect(), closing(PostgresDatabase(address, None)) as again:
            assert again.digest == database.digest
