"""Read a PostgreSQL database's address, and copy a database through a plain SQL dump."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode

from seatrial.core.errors import InputError, PlatformError, install_hint

try:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict, make_conninfo
except ImportError:
    raise InputError(f"A PostgreSQL database needs psycopg. {install_hint('postgres')}.") from None

Settings = dict[str, Any]
"""libpq's connection parameters."""

OLDEST_SERVER = 14
_URL = re.compile(r"(postgres(?:ql)?(?:\+\w+)?)://([^?]*)\??(.*)", re.DOTALL)
_OF_THE_SESSION = ("options", "application_name", "client_encoding", "schema", "search_path")
"""The parameters of a URL that the agent keeps. The others say how to reach the real server."""
_DATA = re.compile(rb"^(COPY [^\n]* FROM stdin);\r?\n(.*?)^\\\.\r?$", re.MULTILINE | re.DOTALL)
_PSQL_GUARD = re.compile(rb"^\\(?:un)?restrict \w+\r?\n", re.MULTILINE)
_OF_THE_SERVER = re.compile(
    rb"^(?:\\connect\b|(?:CREATE|DROP|ALTER) (?:DATABASE|ROLE|USER|SYSTEM|SUBSCRIPTION|TABLESPACE)\b).*",
    re.MULTILINE,
)


class Address:
    """A PostgreSQL URL, which may name a driver as SQLAlchemy's do. `place` says where it is from, in errors."""

    def __init__(self, url: str, place: str) -> None:
        found = _URL.fullmatch(url.strip())
        if not found:
            fix = " For SQLite, name the file itself." if url.startswith(("sqlite", "file:")) else ""
            raise InputError(f"{place} must hold a URL such as postgresql://USER@HOST/NAME.{fix}")
        self.scheme, self.place = found[1], place
        query = dict(parse_qsl(found[3]))
        self.agent_query = urlencode(
            {name: query[name] for name in _OF_THE_SESSION if name in query}, quote_via=quote
        )
        if "ssl" in query:  # asyncpg's name for it.
            query["sslmode"] = {"true": "require", "false": "disable"}.get(mode := query.pop("ssl"), mode)
        known = {each.keyword.decode() for each in psycopg.pq.Conninfo.get_defaults()}
        try:
            self.settings: Settings = conninfo_to_dict(f"postgresql://{found[2]}")
        except psycopg.Error:  # Its message may quote the password.
            raise InputError(f"{place} is no valid URL. Percent-encode its password.") from None
        self.settings = (
            {"connect_timeout": 10} | self.settings | {name: query[name] for name in query.keys() & known}
        )
        if not self.settings.get("dbname"):
            raise InputError(f"{place} names no database. End it with /NAME.")

    def connect(self, **changes: Any) -> psycopg.Connection:
        return connect(self.settings | changes)

    @contextmanager
    def explaining(self, action: str) -> Iterator[None]:
        """Turn the server's errors into ours. One that is only unreachable is no fault of the input."""
        try:
            yield
        except psycopg.Error as error:
            message = f"Could not {action} ({self.place}): {said(error)}"
            if isinstance(error, psycopg.OperationalError) and "FATAL" not in message:
                raise PlatformError(message) from None
            raise InputError(message) from None


def connect(settings: Settings) -> psycopg.Connection:
    in_utf8: Settings = settings | {"client_encoding": "utf8"}
    return psycopg.connect(**in_utf8, autocommit=True, prepare_threshold=None)


def said(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def check_server(connection: psycopg.Connection) -> None:
    if (version := connection.info.server_version // 10_000) < OLDEST_SERVER:
        raise InputError(f"This is PostgreSQL {version}. A database needs version {OLDEST_SERVER} or later.")


def check_self_contained(connection: psycopg.Connection) -> None:
    """Refuse a database whose SQL can reach another, since a copy of it would reach the same one."""
    found = connection.execute(
        "SELECT 'the foreign server ' || srvname FROM pg_foreign_server UNION ALL "
        "SELECT 'the extension ' || extname FROM pg_extension WHERE extname IN ('dblink', 'http', 'pg_net') UNION ALL "
        "SELECT 'the function ' || proname || ', in ' || lanname FROM pg_proc p JOIN pg_language l ON l.oid = prolang "
        "WHERE lanispl AND NOT lanpltrusted"
    ).fetchone()
    if found:
        raise InputError(
            f"The database has {found[0]}, through which a trial could reach real systems. Use a copy without it."
        )


def dump(address: Address, *options: str) -> bytes:
    """Run pg_dump, leaving out owners, privileges and replication."""
    if (program := shutil.which("pg_dump")) is None:
        raise InputError(
            "Copying this database needs PostgreSQL's pg_dump. Install it, and put it on the PATH."
        )
    settings = dict(address.settings)
    secret = {"PGPASSWORD": settings.pop("password")} if "password" in settings else {}
    omitted = (
        "owner",
        "privileges",
        "publications",
        "subscriptions",
        "tablespaces",
        "security-labels",
        "comments",
        "password",
    )
    command = [program, *(f"--no-{each}" for each in omitted), "--encoding=UTF8", *options]
    done = subprocess.run(
        [*command, "--dbname", make_conninfo(**settings)], env=os.environ | secret, capture_output=True
    )
    if done.returncode:
        raise InputError(
            f"pg_dump failed ({address.place}): {' '.join(done.stderr.decode(errors='replace').split())}"
        )
    return _PSQL_GUARD.sub(b"", done.stdout)


def restore(connection: psycopg.Connection, script: bytes) -> None:
    """Run a plain SQL dump, with its COPY blocks, in the connection's database."""
    if b"\0" in script:
        raise InputError("It is not SQL in UTF-8. Write it with `pg_dump --format=plain --file=FILE`.")
    parts = _DATA.split(script.removeprefix(b"\xef\xbb\xbf"))
    for statements in parts[::3]:
        if found := _OF_THE_SERVER.search(statements):
            raise InputError(
                f"The dump acts on the whole server: {found[0][:60].decode(errors='replace').strip()!r}. "
                "Make it with `seatrial snapshot capture`, or with pg_dump and no --create."
            )
    with connection.transaction(), connection.cursor() as cursor:
        for at in range(0, len(parts), 3):
            # A newer pg_dump sets this, which older servers do not know.
            statements = parts[at].replace(b"SET transaction_timeout = 0;", b"")
            cursor.execute(_PSQL_GUARD.sub(b"", statements))
            if at + 1 < len(parts):
                with cursor.copy(parts[at + 1]) as rows:
                    rows.write(parts[at + 2])
