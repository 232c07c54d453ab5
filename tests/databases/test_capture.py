"""`snapshot capture` from a database."""

import os
import sqlite3
from contextlib import closing

import psycopg
import pytest

from seatrial.authoring.snapshots import database as capturing
from seatrial.authoring.snapshots.database import capture_database
from seatrial.core.errors import InputError
from seatrial.world.database.postgres import PostgresDatabase
from seatrial.world.database.postgres_source import Address
from tests.databases import shop
from tests.databases.conftest import outcome, source_on, sql, trials_of

SHOPS = r"""
CREATE TABLE shops (id integer PRIMARY KEY, name text);
CREATE TABLE products (sku text PRIMARY KEY, price numeric);
CREATE TABLE settings (name text, value text);
CREATE TABLE customers (email text PRIMARY KEY, shop_id integer REFERENCES shops, name varchar(40),
    referred_by text REFERENCES customers, profile json);
CREATE TABLE orders (id integer PRIMARY KEY, customer text REFERENCES customers,
    gift_for text REFERENCES customers, note text);
CREATE TABLE lines (order_id integer REFERENCES orders, line integer, sku text REFERENCES products,
    PRIMARY KEY (order_id, line));
CREATE TABLE returns (order_id integer, line integer, FOREIGN KEY (order_id, line) REFERENCES lines);
CREATE VIEW named AS SELECT name FROM customers;
INSERT INTO shops VALUES (1, 'north'), (2, 'south');
INSERT INTO products VALUES ('mug', 9.5), ('hat', 20);
INSERT INTO settings VALUES ('currency', 'EUR');
INSERT INTO customers VALUES ('bravo@south.test', 2, 'Bravo Other', NULL, NULL);
INSERT INTO customers VALUES ('alfa@north.test', 1, 'Alfa Sample', 'bravo@south.test',
    '{"sign": "Yours,\nAlfa", "score": 1.10}');
INSERT INTO orders VALUES (1, 'alfa@north.test', NULL, 'Call Alfa Sample	first\'),
    (2, 'bravo@south.test', NULL, NULL),
    (3, 'bravo@south.test', 'alfa@north.test', 'Secret');
INSERT INTO lines VALUES (1, 1, 'mug'), (2, 1, 'hat'), (3, 1, 'hat');
INSERT INTO returns VALUES (1, 1), (1, 1), (2, 1);
"""
JOINED = """SELECT c.name, c.email, note, sku, profile FROM returns JOIN lines USING (order_id, line)
JOIN orders o ON o.id = order_id JOIN customers c ON c.email = o.customer"""


@pytest.mark.needs("namespace")
@pytest.mark.parametrize("engine", ["sqlite", "postgres"])
def test_a_capture_is_scoped_pseudonymised_and_runs(engine, project, request, monkeypatch):
    if engine == "sqlite":
        url, out = f"sqlite:///{shop.write_sqlite(project.folder / 'live.db', SHOPS)}", "frozen.db"
        database = {"source": out, "path": "shop.db"}
    else:
        url, out = source_on(request.getfixturevalue("server"), SHOPS), "frozen.sql"
        database = {"source": out, "server": "$LIVE"}
    monkeypatch.setenv("LIVE", url)
    options = ["--scope", "shop_id=1", "--pseudonym", "customers.name", "--pseudonym", "customers.email"]

    captured = project.json("snapshot", "capture", "$LIVE", "--out", out, "--whole", "settings", *options)

    assert captured["rows"] == dict.fromkeys(
        ["shops", "products", "settings", "customers", "orders", "lines"], 1
    ) | {"returns": 2}
    assert "Left out 1 of the rows of orders" in captured["notes"][0] + captured["notes"][1]
    content = (project.folder / out).read_bytes().lower()
    assert [word for word in (b"alfa", b"sample", b"bravo", b"south", b"secret") if word in content] == []
    project.write(
        "agent.py", shop.CONNECT[engine] + f"def run(task):\n    return db.execute({JOINED!r}).fetchall()"
    )
    cases = [{"id": "one", "input": "Go.", "expect": {"state": {}}}]
    project.write(
        "suite.yaml", {"name": "s", "agent": "agent.py:run", "world": {"database": database}, "cases": cases}
    )
    trial = trials_of(project)["one"]
    assert outcome(trial) == "passed"
    (name, email, note, sku, profile), _ = trial.trace.output
    assert (note, sku, email.endswith(".example")) == (f"Call {name}\tfirst\\", "mug", True)
    assert name.split()[0] in str(profile) and "1.1" in str(profile)
    with pytest.raises(InputError, match="real values in place of its pseudonyms"):
        capture_database(url, project.folder / out, scope={})


def test_writes_during_a_capture_are_not_in_it(server, tmp_path, monkeypatch):
    """Its user can only read."""
    url, take_subset = source_on(server, SHOPS), capturing.take_subset
    sql(f"{server}/postgres", "CREATE ROLE reader LOGIN PASSWORD 'tide-table-7' IN ROLE pg_read_all_data")

    def after_a_write(*args):
        sql(url, "INSERT INTO shops VALUES (3, 'latecomer'); CREATE TABLE latecomers (id int)")
        return take_subset(*args)

    monkeypatch.setattr(capturing, "take_subset", after_a_write)
    capture_database(url.replace("app:", "reader:"), out := tmp_path / "all.sql", scope={})

    assert "south" in out.read_text() and "latecomer" not in out.read_text()


def test_names_inside_arrays_and_composite_types_are_replaced(server, project, monkeypatch):
    script = """
    CREATE TYPE contact AS (age int, name text);
    CREATE TYPE span AS RANGE (subtype = float8);
    CREATE TABLE people (name text, friends text[], contact contact);
    INSERT INTO people VALUES ('Alfa Sample', '{"Alfa Sample"}', (40, 'Alfa Sample'));
    """
    monkeypatch.setenv("LIVE", source_on(server, script))
    capture_database("$LIVE", out := project.folder / "all.sql", scope={}, pseudonyms=["people.name"])

    assert "Alfa" not in out.read_text()
    address = Address(os.environ["LIVE"], "the test")
    with closing(PostgresDatabase(address, out)) as database:
        (row,) = database.candidates(database.tables["people"], None)
        assert (row["friends"], row["contact"]) == ([row["name"]], {"age": 40, "name": row["name"]})
        with psycopg.connect(**database.copy(None).login.settings) as agent:
            agent.execute("ALTER TYPE contact ADD ATTRIBUTE town text")
    out.write_text(out.read_text(), encoding="utf-16")
    with pytest.raises(InputError, match="not SQL in UTF-8"):
        PostgresDatabase(address, out)


def test_a_sqlite_capture_keeps_its_search_index_and_triggers(tmp_path):
    extras = """
    CREATE VIRTUAL TABLE found USING fts5(note, content=orders, content_rowid=id);
    INSERT INTO found (found) VALUES ('rebuild');
    CREATE TRIGGER counted AFTER INSERT ON shops BEGIN INSERT INTO settings VALUES ('new', 'shop'); END;
    """
    live = shop.write_sqlite(tmp_path / "live.db", SHOPS + extras)
    captured = capture_database(str(live), out := tmp_path / "frozen.db", scope={"customers.shop_id": "1"})

    assert "Left empty, since no row of the scope refers to them: settings" in captured.notes[-1]
    with closing(sqlite3.connect(out)) as copy:
        assert copy.execute("SELECT rowid FROM found('call OR secret')").fetchall() == [(1,)]
        assert copy.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert copy.execute("PRAGMA foreign_key_check").fetchall() == []
        copy.execute("INSERT INTO shops VALUES (3, 'east')")
        assert copy.execute("SELECT count(*) FROM settings").fetchone() == (1,)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scope": {"shop": "1"}}, "--scope names no column: 'shop'"),
        ({"scope": {"shop_id": "1 OR 1"}}, "No row has shop_id=1 OR 1"),
        ({"scope": {"shop_id": "1"}, "whole": ["orders"]}, "would copy other people's"),
        ({"scope": {}, "pseudonyms": ["customers.nam"]}, "no column 'customers.nam'"),
        ({"scope": {}, "pseudonyms": ["shops.id"]}, "Only text can have a pseudonym"),
        ({"scope": {}, "out": "live.db"}, "as another SQLite file"),
        ({"scope": {}, "out": "other.db"}, "not a capture"),
    ],
)
def test_a_bad_capture_is_refused(options, message, tmp_path):
    live, _ = (shop.write_sqlite(tmp_path / name, SHOPS) for name in ("live.db", "other.db"))
    options = dict(options)
    with pytest.raises(InputError, match=message):
        capture_database(str(live), tmp_path / options.pop("out", "frozen.db"), **options)


@pytest.mark.parametrize("engine", ["sqlite", "postgres"])
def test_no_name_is_left_from_another_scope_the_schema_or_a_search_index(engine, request, tmp_path):
    script = """
    CREATE TABLE people (shop text, name text, email text, phone text, note text);
    INSERT INTO people VALUES ('south', 'Bravo Other', 'bo@south.test', '+49 151 1234 5678', NULL),
        ('south', 'Paid', NULL, NULL, NULL),
        ('north', 'Quimby Carter', NULL, NULL, 'Other carts are paid by Bravo Other, bo@south.test, 0151/12345678.');
    CREATE VIEW vip AS SELECT name FROM people WHERE name = 'Quimby Carter';
    """
    if engine == "sqlite":
        url, out = str(shop.write_sqlite(tmp_path / "live.db", script)), tmp_path / "frozen.db"
    else:
        script += """
        CREATE TYPE rep AS ENUM ('Quimby Carter');
        ALTER TABLE people ADD terms tsvector, ADD rep rep DEFAULT 'Quimby Carter';
        UPDATE people SET terms = to_tsvector('english', concat(name, ' ', note));
        """
        url, out = source_on(request.getfixturevalue("server"), script), tmp_path / "frozen.sql"

    fields = ["people.name", "people.email", "people.phone"]
    capture_database(url, out, scope={"shop": "north"}, pseudonyms=fields)

    content = out.read_bytes().lower()
    assert [word for word in (b"quimb", b"carter", b"bravo", b"south", b"12345678") if word in content] == []
    assert b"other carts are paid by" in content
    if engine == "sqlite":
        with closing(sqlite3.connect(out)) as copy:
            assert len(copy.execute("SELECT * FROM vip").fetchall()) == 1
    else:
        with (
            closing(PostgresDatabase(Address(url, "the test"), out)) as database,
            psycopg.connect(**database.copy(None).login.settings) as agent,
        ):
            query = (
                "SELECT FROM vip JOIN people USING (name) WHERE terms @@ 'cart & paid' AND rep::text = name"
            )
            assert agent.execute(query).rowcount == 1
