"""Drop a run's PostgreSQL databases and roles. Run as a script, it does so when the harness goes, however it goes.

The script reads a line of JSON with the server's settings and the run's prefix. More input means that all is done.
"""

import json
import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from psycopg import Connection

_ATTEMPTS = 5


def sweep(admin: "Connection", prefix: str) -> None:
    """Drop all that is named `PREFIX_...`. Raises `psycopg.Error` for the first that stays, after trying the rest."""
    import psycopg

    # The server finishes a CREATE DATABASE though its client has gone.
    admin.execute(
        "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity "
        "WHERE application_name = %s AND usename = current_user AND pid <> pg_backend_pid()",
        [prefix],
    )
    statements = admin.execute(
        "SELECT format('DROP DATABASE IF EXISTS %%I WITH (FORCE)', datname) FROM pg_database "
        "WHERE starts_with(datname, %(start)s) UNION ALL "
        "SELECT format('DROP ROLE IF EXISTS %%I', rolname) FROM pg_roles WHERE starts_with(rolname, %(start)s) "
        "ORDER BY 1",
        {"start": f"{prefix}_"},
    ).fetchall()
    errors = []
    for (statement,) in statements:
        try:
            admin.execute(statement)
        except psycopg.Error as error:
            errors.append(error)
    if errors:
        raise errors[0]


def main() -> None:
    settings, prefix = json.loads(sys.stdin.readline())
    if sys.stdin.read():
        return
    import psycopg

    for attempt in range(_ATTEMPTS):
        time.sleep(attempt)
        with suppress(psycopg.Error), psycopg.connect(**settings, autocommit=True) as admin:
            sweep(admin, prefix)
            return


if __name__ == "__main__":
    main()
