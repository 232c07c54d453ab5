"""Connect to SQLite or PostgreSQL: transactions, locks, schema migration and cache stamps."""

import copy
import fcntl
import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from seatrial.core.errors import InputError, PlatformError, install_hint
from seatrial.store import schema
from seatrial.store.schema import stamps

_BUSY_SECONDS = 120
_TOO_LONG_TO_INDEX = "54000"
MIGRATIONS = Path(__file__).with_name("migrations")
_version = sa.Table(
    "alembic_version", sa.MetaData(), sa.Column("version_num", sa.String(32), primary_key=True)
)
LABELS_TOPIC = "labels"
"""The topic of human labels, the samples drawn for them and judges' calibrations."""


class Database:
    """A connection pool scoped to one team. Safe to use from several threads."""

    def __init__(self, location: Path | str, team: str) -> None:
        self.team = team
        self.file = location if isinstance(location, Path) else None
        self.engine = _sqlite(location) if isinstance(location, Path) else _postgresql(location)
        self.name = str(self.file or self.engine.url.set(query={}))
        """The file or URL, without any password."""

    def of_team(self, team: str) -> "Database":
        """Return the same pool scoped to another team."""
        other = copy.copy(self)
        other.team = team
        return other

    def read(self) -> AbstractContextManager[sa.Connection]:
        """Open a transaction that reads one consistent snapshot."""
        return self._transaction("BEGIN" if self.file else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")

    @contextmanager
    def once(self) -> Iterator[sa.Connection]:
        """Connect for a single statement. Without a transaction, PostgreSQL needs two round trips, not five."""
        with self.translating_errors(), self.engine.connect() as connection:
            yield connection if self.file else connection.execution_options(isolation_level="AUTOCOMMIT")

    def write(self) -> AbstractContextManager[sa.Connection]:
        # SQLite waits for another writer only at the start of a transaction.
        return self._transaction("BEGIN IMMEDIATE" if self.file else None)

    @contextmanager
    def write_to_disk(self) -> Iterator[sa.Connection]:
        """Like `write`, and flush this and all earlier commits. PostgreSQL flushes each commit anyway."""
        if not self.file:
            with self.write() as connection:
                yield connection
            return
        with self.translating_errors(), self.engine.connect() as connection:
            connection.detach()  # The setting must not return to the pool.
            connection.exec_driver_sql("PRAGMA synchronous = FULL")
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection
            connection.commit()

    def identity(self) -> str:
        """Return what tells this database from a copy of it. A server's URL would differ between machines."""
        if self.file:
            return str(self.file)
        with self.once() as connection:
            ask = connection.exec_driver_sql
            oid = ask("SELECT oid FROM pg_database WHERE datname = current_database()").scalar()
            may_ask = ask("SELECT has_function_privilege('pg_control_system()', 'execute')").scalar()
            server = may_ask and ask("SELECT system_identifier FROM pg_control_system()").scalar()
        return f"{server} {oid}"

    def insert(self, table: sa.Table) -> Any:
        """Return an insert that supports `on_conflict_do_nothing` and `on_conflict_do_update`."""
        return import_module(f"sqlalchemy.dialects.{self.engine.dialect.name}").insert(table)

    def upsert(self, table: sa.Table) -> Any:
        """Return an insert that replaces any row with the same primary key."""
        insert = self.insert(table)
        others = {each.name: insert.excluded[each.name] for each in table.c if not each.primary_key}
        return insert.on_conflict_do_update(index_elements=table.primary_key, set_=others)

    def bulk_sql(self, statement: Any, columns: Sequence[str]) -> str:
        """Compile a statement to driver SQL that takes tuples, which halves the cost of writing a trial."""
        dialect = type(self.engine.dialect)(paramstyle="qmark" if self.file else "format")  # type: ignore[call-arg]
        return str(statement.compile(dialect=dialect, column_keys=list(columns)))

    @contextmanager
    def lock(self, name: str, *, wait: bool) -> Iterator[bool]:
        """Take a named lock, and yield whether it was acquired. It is released if its holder dies."""
        with self.locks([name], wait=wait) as [won]:
            yield won

    @contextmanager
    def locks(self, names: Sequence[str], *, wait: bool) -> Iterator[list[bool]]:
        hashes = [hashlib.sha256(name.encode(errors="backslashreplace")).digest()[:8] for name in names]
        if self.file:
            files = [self.file.with_name(f"{self.file.name}-{hashed.hex()}.lock") for hashed in hashes]
            with ExitStack() as stack:
                yield [stack.enter_context(_file_lock(file, wait)) for file in files]
            return
        take = sa.func.pg_advisory_lock if wait else sa.func.pg_try_advisory_lock
        with self.translating_errors(), self.engine.connect() as connection:
            connection.detach()  # Closing it then ends the session, and the locks with it.
            taking = sa.select(*(take(int.from_bytes(hashed, signed=True)) for hashed in hashes))
            won = [each is not False for each in connection.execute(taking).one()]
            connection.commit()
            try:
                yield won
            finally:
                # The server notices a closed connection only a moment later.
                with suppress(sa.exc.DBAPIError):
                    connection.execute(sa.select(sa.func.pg_advisory_unlock_all()))

    @contextmanager
    def translating_errors(self) -> Iterator[None]:
        """Raise the driver's errors as `InputError` or `PlatformError`, with advice."""
        try:
            yield
        except sa.exc.DBAPIError as error:
            if getattr(error.orig, "sqlstate", None) == _TOO_LONG_TO_INDEX:
                raise InputError(
                    "A name is too long for PostgreSQL. Keep each case id, and the names of a suite, its "
                    "agent and its label together, under 2,000 bytes."
                ) from None
            raise PlatformError(
                f"The store {self.name} failed: {str(error.orig).strip()}. Check that it can be reached and "
                "written and that its disk has room. If it is damaged, restore it or set SEATRIAL_STORE "
                "to a new folder."
            ) from error

    @contextmanager
    def _transaction(self, opening: str | None) -> Iterator[sa.Connection]:
        with self.translating_errors(), self.engine.begin() as connection:
            if opening:
                connection.exec_driver_sql(opening)
            yield connection


def matching(table: sa.Table, **equal: str | None) -> sa.ColumnElement[bool]:
    """Return the SQL condition for rows with these column values. None matches any value."""
    return sa.and_(*(table.c[name] == value for name, value in equal.items() if value is not None))


def _postgresql(url: str) -> sa.Engine:
    try:
        given = sa.make_url(url)
        full = given.set(drivername="postgresql+psycopg", query={"connect_timeout": "10", **given.query})
        # The ping replaces a connection that a restart of the server has closed.
        return sa.create_engine(full, pool_pre_ping=True, pool_timeout=_BUSY_SECONDS)
    except (sa.exc.ArgumentError, ValueError):
        raise InputError("Write SEATRIAL_STORE as postgresql://USER:PASSWORD@HOST:PORT/DATABASE.") from None
    except ImportError as error:
        raise InputError(f"A PostgreSQL store needs its driver. {install_hint('team')}") from error


def _sqlite(file: Path) -> sa.Engine:
    options = {"timeout": _BUSY_SECONDS, "isolation_level": None}
    url = sa.URL.create("sqlite", database=str(file))
    engine = sa.create_engine(url, connect_args=options, max_overflow=-1)
    sa.event.listen(engine, "connect", _set_up_sqlite)
    return engine


def _set_up_sqlite(connection: Any, _record: object) -> None:
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA synchronous = NORMAL")


@contextmanager
def _file_lock(path: Path, wait: bool) -> Iterator[bool]:
    while True:
        try:
            file = path.open("a")
        except OSError as error:
            raise InputError(
                f"Cannot write in {path.parent}: {error.strerror}. Set SEATRIAL_STORE to a writable folder."
            ) from error
        with file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                break
            if os.fstat(file.fileno()).st_nlink == 0:
                continue  # The last holder removed this file while we were opening it.
            try:
                yield True
            finally:
                path.unlink(missing_ok=True)
            return
    yield False


def quarantine_topic(suite: str) -> str:
    return f"quarantine of {suite}"


def new_stamp() -> str:
    """Return a version stamp. It is random, since a counter would repeat itself in a restored store."""
    return os.urandom(8).hex()


def renew_stamp(db: Database, connection: sa.Connection, topic: str) -> None:
    """Invalidate the cached results that depend on `topic`. Call it in the transaction of the change."""
    values = {"team": db.team, "topic": topic, "stamp": new_stamp()}
    connection.execute(db.upsert(stamps), values)


def ensure_schema(db: Database) -> None:
    """Create or upgrade the schema. Raises `InputError` if a newer Seatrial wrote the store."""
    if _revision(db) == schema.REVISION:
        return
    with db.lock("schema", wait=True):
        revision = _revision(db)
        if revision is None:
            _create_schema(db)
        elif revision > schema.REVISION:
            raise InputError(
                f"The store {db.name} was written by a newer Seatrial (schema {revision}; this one knows "
                f"{schema.REVISION}). Upgrade Seatrial, or set SEATRIAL_STORE to another store."
            )
        elif revision < schema.REVISION:
            upgrade_schema(db)


def upgrade_schema(db: Database) -> None:
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    with db.write() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        try:
            command.upgrade(config, "head")
        except CommandError as error:
            raise InputError(f"The store {db.name} has an unknown schema: {error}.") from error


def _revision(db: Database) -> str | None:
    with db.read() as connection:
        if not connection.dialect.has_table(connection, _version.name):
            return None
        revision: str | None = connection.scalar(sa.select(_version.c.version_num))
        return revision


def _create_schema(db: Database) -> None:
    if db.file:
        with db.translating_errors(), db.engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
    with db.write() as connection:
        schema.metadata.create_all(connection, checkfirst=False)
        _version.create(connection)
        connection.execute(_version.insert().values(version_num=schema.REVISION))
