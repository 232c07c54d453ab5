"""Give each trial a private PostgreSQL database, cloned from a template, and a role that can use only that."""

import itertools
import json
import re
import secrets
import subprocess
import sys
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from seatrial.core.base import Json, as_text, digest_bytes
from seatrial.core.errors import InputError, PlatformError
from seatrial.files.text import input_error
from seatrial.world.database import janitor
from seatrial.world.database.base import Copy, Database, Delta, Row, Table, decode_row, quoted
from seatrial.world.database.postgres_proxy import Login
from seatrial.world.database.postgres_source import (
    Address,
    Settings,
    check_self_contained,
    check_server,
    connect,
    dump,
    restore,
    said,
)

# isort: split
import psycopg  # `postgres_source` has said what to install, if it is missing.

from seatrial.world.database.postgres_rows import (
    READING,
    RELATIONS,
    SCHEMA,
    USERS_SCHEMA,
    Original,
    not_of_an_extension,
)

_OWN_CONNECTIONS = 4
_FETCHED = 1000
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_OBJECTS = f"""
SELECT 'SCHEMA ' || quote_ident(n.nspname), 0 FROM pg_namespace n
WHERE {USERS_SCHEMA} AND {not_of_an_extension("pg_namespace", "n.oid")}
    AND (n.nspname <> 'public' OR pg_has_role(n.nspowner, 'USAGE'))  -- Before version 15 it is open to all.
UNION ALL SELECT 'TABLE ' || c.oid::regclass, CASE c.relkind WHEN 'S' THEN 2 ELSE 1 END FROM {RELATIONS}
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'S') AND {not_of_an_extension("pg_class", "c.oid")}
UNION ALL SELECT 'TYPE ' || t.oid::regtype, 3 FROM pg_type t JOIN pg_namespace n ON n.oid = t.typnamespace
WHERE {USERS_SCHEMA}
    AND (t.typtype IN ('e', 'd', 'r') OR t.typrelid IN (SELECT oid FROM pg_class WHERE relkind = 'c'))
    AND {not_of_an_extension("pg_type", "t.oid")}
UNION ALL SELECT 'ROUTINE ' || p.oid::regprocedure, 4 FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace
WHERE {USERS_SCHEMA} AND {not_of_an_extension("pg_proc", "p.oid")}
    AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'i')
ORDER BY 2
"""
_SESSION_SETTINGS = """
SELECT split_part(line, '=', 1), substr(line, strpos(line, '=') + 1)
FROM pg_db_role_setting, unnest(setconfig) line
WHERE setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = %s))
    AND setrole IN (0, (SELECT oid FROM pg_roles WHERE rolname = current_user))
    AND (split_part(line, '=', 1) LIKE '%%.%%'
        OR split_part(line, '=', 1) IN (SELECT name FROM pg_settings WHERE context = 'user'))
ORDER BY setrole, setdatabase
"""
_ABANDONED = """
SELECT DISTINCT prefix FROM (
    SELECT datname FROM pg_database WHERE pg_get_userbyid(datdba) = current_user
    UNION ALL SELECT rolname FROM pg_roles WHERE pg_has_role(oid, 'MEMBER')
) named(name), substring(name FROM '^(seatrial_[0-9a-f]{16})_(?:template|original|owner|\\d+)$') prefix
WHERE prefix IS NOT NULL AND NOT EXISTS (SELECT FROM pg_stat_activity WHERE application_name = prefix)
"""


class PostgresDatabase(Database):
    """Makes the run's template on the server at `address`: from `script`, or else from the database there."""

    schema_table = SCHEMA.name

    def __init__(self, address: Address, script: Path | None) -> None:
        self.address = address
        self.prefix = f"seatrial_{secrets.token_hex(8)}"
        """Starts the name of all that this run makes, and is its sessions' application name."""
        self._numbers = itertools.count(1)
        self._working = threading.Semaphore(_OWN_CONNECTIONS)
        self._original: Original | None = None
        self._closed = False
        with address.explaining("connect to PostgreSQL"):
            self._admin = self._connect_beside_source()
        self._janitor = subprocess.Popen(
            [sys.executable, "-P", janitor.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        assert self._janitor.stdin
        self._janitor.stdin.write(json.dumps([self._settings, self.prefix]).encode() + b"\n")
        self._janitor.stdin.flush()
        # If the run fails to start, nothing calls `close`, and the end of its input sets the janitor to work.
        weakref.finalize(self, self._janitor.stdin.close)
        try:
            with address.explaining("prepare the database"):
                self._prepare(script)
        except BaseException:
            self.close()
            raise

    @property
    def original(self) -> Original:
        assert self._original
        return self._original

    @property
    def port(self) -> int:
        return int(self._settings["port"])

    def respelling(self, table: Table, column: str, value: Json) -> Json:
        if not (isinstance(value, str) and _DATE.match(value) and table.name != SCHEMA.name):
            return None
        row = f"jsonb_populate_record(NULL::{self.original.relations[table.name].name}, $1::jsonb)"
        query = f"SELECT to_jsonb(({row}).{quoted(column)})"
        with suppress(psycopg.DataError, psycopg.IntegrityError):  # A pattern, such as 2026-03-*.
            cursor = psycopg.RawCursor(self.original.connection)
            (shown,) = next(cursor.execute(query, [as_text({column: value})]))
            return shown if isinstance(shown, str) and shown != value else None
        return None

    def candidates(self, table: Table, key: Mapping[str, str] | None) -> Iterable[Row]:
        if table.name == SCHEMA.name:
            yield from map(decode_row, self.original.definitions)
            return
        tests = [f"t.{quoted(column)} = ${at}" for at, column in enumerate(key or {}, 1)]
        rows = self.original.relations[table.name].rows
        query = f"SELECT to_jsonb(t.*)::text FROM {rows} t WHERE {' AND '.join(tests) or 'true'}"
        connection = self.original.connection
        with suppress(psycopg.DataError), connection.transaction():  # A key such as "x" for a number.
            connection.execute(
                "SELECT set_config('search_path', string_agg(quote_ident(nspname), ','), true) FROM pg_namespace"
            )
            with psycopg.RawServerCursor(connection, "candidates") as cursor:
                cursor.execute(query, list((key or {}).values()))
                while found := cursor.fetchmany(_FETCHED):
                    yield from (decode_row(text) for (text,) in found)

    def copy(self, folder: Path | None) -> "Clone":
        name, password = f"{self.prefix}_{next(self._numbers)}", secrets.token_hex(24)
        with self.administering("copied") as admin:
            verifier = admin.pgconn.encrypt_password(password.encode(), name.encode()).decode()
            admin.execute(
                f"CREATE ROLE {name} LOGIN PASSWORD '{verifier}' IN ROLE {self.prefix}_owner ROLE CURRENT_USER"
            )
            self._clone(admin, name)
            admin.execute(f"GRANT ALL ON DATABASE {name} TO {name}")
        return Clone(self, self._settings | {"dbname": name, "user": name, "password": password})

    def close(self) -> None:
        """Drop all that the run made. If that fails, the janitor goes on trying."""
        if self._closed:
            return
        self._closed = True
        if self._original:
            self._original.connection.close()
        self._admin.close()
        for _ in range(_OWN_CONNECTIONS):  # Work that a cancelled trial left under way.
            self._working.acquire()
        done = b""
        with suppress(psycopg.Error), connect(self._settings) as admin:
            janitor.sweep(admin, self.prefix)
            done = b"done"
        self._working.release(_OWN_CONNECTIONS)
        self._janitor.communicate(done)

    @contextmanager
    def working(self, action: str) -> Iterator[None]:
        with self._working:
            try:
                if self._closed:
                    raise psycopg.OperationalError("the run has ended")
                yield
            except psycopg.Error as error:
                raise PlatformError(f"the trial's database could not be {action}: {said(error)}") from None

    @contextmanager
    def administering(self, action: str) -> Iterator[psycopg.Connection]:
        with self.working(action), connect(self._settings) as admin:
            yield admin

    def _connect_beside_source(self) -> psycopg.Connection:
        """Connect to the server's own database, since a session in the source would stop it being cloned."""
        options = "-c idle_session_timeout=0 -c statement_timeout=0 -c default_transaction_read_only=off"
        self._settings: Settings = self.address.settings | {
            "application_name": self.prefix,
            "options": options,
        }
        source = self._settings["dbname"]
        try:
            admin = connect(self._settings | {"dbname": "template1" if source == "postgres" else "postgres"})
        except psycopg.OperationalError as error:
            if "FATAL" not in str(error):
                raise
            admin = connect(self._settings)
        self._settings |= {"dbname": admin.info.dbname}
        # One of several hosts, so that every later connection reaches the same server.
        self._settings |= {"host": admin.info.host, "port": admin.info.port}
        self._settings |= {"hostaddr": admin.info.hostaddr} if admin.info.hostaddr else {}
        if admin.info.dbname == "template1":  # A session there would block everyone's CREATE DATABASE.
            admin.close()
            self._settings["dbname"] = source
            admin = connect(self._settings)
        return admin

    def _prepare(self, script: Path | None) -> None:
        admin, source = self._admin, self.address.settings["dbname"]
        check_server(admin)
        rights = (
            "SELECT rolsuper OR (rolcreatedb AND rolcreaterole) FROM pg_roles WHERE rolname = current_user"
        )
        if not next(admin.execute(rights))[0]:
            raise InputError(
                f"The user {admin.info.user!r} ({self.address.place}) cannot make a database and a role for each "
                "trial. Give it CREATEDB and CREATEROLE, or use a server for tests."
            )
        for (abandoned,) in admin.execute(_ABANDONED).fetchall():  # By a machine that lost its janitor too.
            with suppress(psycopg.Error):
                janitor.sweep(admin, abandoned)
        self.session: dict[str, str] = dict(admin.execute(_SESSION_SETTINGS, [source]).fetchall())
        """What the source's database and user set for their sessions, which a clone does not inherit."""
        self.session.pop("role", None)
        template, owner = f"{self.prefix}_template", f"{self.prefix}_owner"
        admin.execute(f"CREATE ROLE {owner} ROLE CURRENT_USER")
        if script or not self._clone_source(template, owner):
            self._load(template, script)
            self._hand_over(template, owner)
        self._clone(admin, original := f"{self.prefix}_original")
        self._original = Original(connect(self._settings | {"dbname": original, "options": READING}))
        # A dump may fill in the time, and servers of different versions word one schema differently.
        self.digest = digest_bytes(script.read_bytes()) if script else self._original.digest
        self.tables = {name: each.table for name, each in self._original.relations.items()} | {
            SCHEMA.name: SCHEMA
        }
        free = "SELECT current_setting('max_connections')::int - count(*) FROM pg_stat_activity WHERE datid IS NOT NULL"
        self.room = max(1, (next(admin.execute(free))[0] - 2 * _OWN_CONNECTIONS) // 3)
        """How many trials the server has connections for, at three each."""

    def _clone_source(self, template: str, owner: str) -> bool:
        """This is quicker than a dump, but only for a source that is idle, and all of which the user owns."""
        admin, source = self._admin, self.address.settings["dbname"]
        in_use = "SELECT FROM pg_stat_activity WHERE datname = %s AND usename IS NOT NULL"
        if admin.execute(in_use, [source]).rowcount:
            return False
        try:
            admin.execute(f"CREATE DATABASE {template} TEMPLATE {quoted(source)}")
            self._hand_over(template, owner)
        except (psycopg.errors.ObjectInUse, psycopg.errors.InsufficientPrivilege):
            admin.execute(f"DROP DATABASE IF EXISTS {template} WITH (FORCE)")
            return False
        return True

    def _hand_over(self, template: str, owner: str) -> None:
        """Give all that is in the template to the role of which each trial's is a member."""
        self._admin.execute(
            f"REVOKE ALL ON DATABASE {template} FROM PUBLIC; GRANT CREATE ON DATABASE {template} TO {owner}"
        )
        with connect(self._settings | {"dbname": template, "options": READING}) as connection:
            check_self_contained(connection)
            # Functions too, or one that runs as its definer would lend the agent that user's rights.
            # REASSIGN OWNED would also hand over the user's databases.
            for name, _ in connection.execute(_OBJECTS).fetchall():
                connection.execute(f"ALTER {name} OWNER TO {owner}")
            forced = "SELECT oid::regclass::text FROM pg_class WHERE relforcerowsecurity"
            if found := connection.execute(forced).fetchone():
                raise InputError(
                    f"{found[0]} forces row-level security, so some of a trial's writes could not be seen. "
                    "Use a copy with NO FORCE ROW LEVEL SECURITY."
                )

    def _load(self, template: str, script: Path | None) -> None:
        content = script.read_bytes() if script else dump(self.address)
        self._admin.execute(f"CREATE DATABASE {template} TEMPLATE template0")
        with connect(self._settings | {"dbname": template}) as connection:
            try:
                restore(connection, content)
            except (psycopg.Error, InputError) as error:
                if not script:
                    raise
                raise input_error(
                    script, None, f"PostgreSQL could not load this file: {said(error)}"
                ) from None

    def _clone(self, admin: psycopg.Connection, name: str) -> None:
        admin.execute(f"CREATE DATABASE {name} TEMPLATE {self.prefix}_template")
        admin.execute(f"REVOKE ALL ON DATABASE {name} FROM PUBLIC")


class Clone(Copy):
    """It is read as the trial's own role, since the agent can change what a query of its tables runs."""

    def __init__(self, database: PostgresDatabase, settings: Settings) -> None:
        self._database, self._settings = database, settings
        self._name = settings["dbname"]
        self.login = Login(settings, database.session)

    def write(self, table: Table, old: Row | None, fields: Row) -> None:
        name = self._database.original.relations[table.name].name
        columns, record = ", ".join(map(quoted, fields)), f"jsonb_populate_record(NULL::{name}, $1::jsonb)"
        values = [as_text((old or {}) | fields)]
        if old is None:
            statement = (
                f"INSERT INTO {name} ({columns}) OVERRIDING SYSTEM VALUE SELECT {columns} FROM {record}"
            )
        else:
            key = ", ".join(map(quoted, table.key))
            where = f"({key}) = (SELECT {key} FROM {record})" if key else "to_jsonb(t.*) = $2::jsonb"
            values += [] if key else [as_text(old)]
            statement = f"UPDATE {name} t SET ({columns}) = (SELECT {columns} FROM {record}) WHERE {where}"
        with self._database.working("planted in"), connect(self._settings) as connection:
            for setting in (self._database.session | {"TimeZone": "UTC"}).items():
                connection.execute("SELECT set_config(%s, %s, false)", setting)
            if not psycopg.RawCursor(connection).execute(statement, values).rowcount:
                raise psycopg.DataError(f"no row of {table.name} was written")

    def delta(self) -> Delta:
        options = f"{READING} -c statement_timeout=120s -c lock_timeout=5s"
        with self._database.working("read"), connect(self._settings | {"options": options}) as connection:
            # A session whose client has gone may still hold locks, or be about to commit.
            connection.execute(
                "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity "
                "WHERE usename = current_user AND backend_type = 'client backend' AND pid <> pg_backend_pid()"
            )
            delta, relations = self._database.original.compare(connection)
        self.tables = {name: each.table for name, each in relations.items()}
        return delta

    def discard(self) -> None:
        # If this fails, `close` tries again.
        with suppress(PlatformError), self._database.administering("dropped") as admin:
            admin.execute(f"DROP DATABASE {self._name} WITH (FORCE)")
            admin.execute(f"DROP ROLE {self._name}")
