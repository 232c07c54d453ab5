"""Lead a Python agent's `sqlite3` to its trial's database, and keep the rows that it fetches from there.

The `namespace` sandbox has a link at the database's path, which any program follows. The others cannot.
"""

from __future__ import annotations

import os
import sqlite3
from urllib.parse import quote, unquote, urlsplit

from seatrial.sandbox.guest.plan import Plan
from seatrial.sandbox.guest.protocol import DATABASE, FETCHED, INSIDE, MAX_FETCHED

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_FACTORY_POSITION = 4


def redirect(plan: Plan) -> None:
    usual, name = next(each for each in plan.private_links.items() if each[1].startswith(f"{DATABASE}/"))
    real_connect, real_stat = sqlite3.connect, os.stat

    def private() -> str:
        return f"{os.environ.get('SEATRIAL_PRIVATE', INSIDE)}/{name}"

    def connect(database: Any, *args: Any, **options: Any) -> Any:
        text = os.fsdecode(database)
        uri = urlsplit(text) if text.startswith("file:") else None
        if os.path.realpath(unquote(uri.path) if uri else text) not in (usual, private()):
            return real_connect(database, *args, **options)
        if plan.libraries is None:  # This import only shows what the agent loads. Each trial makes its own.
            return real_connect(":memory:", *args, **options)
        log = os.path.join(os.path.dirname(private()), FETCHED)
        if os.path.exists(log) and len(args) <= _FACTORY_POSITION:
            options["factory"] = _logging(options.get("factory", sqlite3.Connection), log)
        return real_connect(f"file:{quote(private())}?{uri.query}" if uri else private(), *args, **options)

    def stat(path: Any, **options: Any) -> os.stat_result:
        is_database = not isinstance(path, int) and os.path.abspath(os.fsdecode(path)) == usual
        return real_stat(private() if is_database and plan.libraries is not None else path, **options)

    vars(sqlite3)["connect"] = vars(sqlite3.dbapi2)["connect"] = connect
    if plan.kind != "namespace":  # So that `if not os.path.exists(...)` does not make the agent start afresh.
        for functions in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
            functions.add(stat)
        vars(os)["stat"] = stat


def _logging(factory: Any, log: str) -> Any:
    """Return a connection class that appends the values of each fetched row to `log`."""
    if not isinstance(factory, type):
        return factory
    with open(log, "a") as file:
        file.write("\n")  # Shows that this agent's queries are seen.

    def keep(rows: list[Any]) -> None:
        with open(log, "a", errors="replace") as file:
            for row in rows if file.tell() < MAX_FETCHED else ():
                values = row.values() if isinstance(row, dict) else row
                is_listed = isinstance(row, dict | tuple | list | sqlite3.Row)
                file.writelines(f"{value}\n" for value in (values if is_listed else [row]))

    class Cursor(sqlite3.Cursor):
        def __next__(self) -> Any:
            keep([row := super().__next__()])
            return row

        def fetchone(self) -> Any:
            keep([row := super().fetchone()])
            return row

        def fetchmany(self, *args: Any, **options: Any) -> Any:
            keep(rows := super().fetchmany(*args, **options))
            return rows

        def fetchall(self) -> Any:
            keep(rows := super().fetchall())
            return rows

    class Logging(sqlite3.Connection):
        def cursor(self, factory: Any = sqlite3.Cursor) -> Any:
            own = () if factory is sqlite3.Cursor else (factory,)
            return super().cursor(type("Cursor", (*own, Cursor), {}) if own else Cursor)

        def execute(self, *args: Any) -> Any:
            return self.cursor().execute(*args)

    return Logging if factory is sqlite3.Connection else type(factory.__name__, (factory, Logging), {})
