"""Find the signs that an agent went for its real database, and not for the trial's copy.

The sandbox refuses that, and an agent may catch the error. The copy is then unchanged, whatever the agent meant to do.
"""

import re
import sqlite3
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path

from seatrial.core.base import as_text
from seatrial.core.trace import READ_WRITE, Gap, Trace
from seatrial.world.database.sqlite import connect

_LIKE_A_SERVER = re.compile(
    r"\.s\.PGSQL\.|:[56]432$|(?:^|[.-])(?:db|database|pg|pgbouncer|postgres|postgresql|rds)\d*(?:[.:-]|$)"
)
_READ_ONLY = "attempt to write a readonly database"


def missed_server(trace: Trace, hosts: Collection[str], port: int, variable: str) -> Iterator[Gap]:
    """`hosts` and `port` are those of the suite's PostgreSQL server."""
    for target in _refused(trace, "connection"):
        if target in hosts or target.endswith(f":{port}") or _LIKE_A_SERVER.search(target):
            yield _gap(f"connect to {target}", f"Have it read its database's address from ${variable}")


def missed_file(trace: Trace, usual: Path, tables: Collection[str]) -> Iterator[Gap]:
    """SQLite opens every file for writing, so a file with other tables counts only if a write to it failed."""
    opened = {each.target for each in trace.events if each.arguments == (READ_WRITE,)}
    for target in _refused(trace, "write"):
        found = _tables_in(path := Path(target))
        if (
            path.name == usual.name
            or 2 * len(found.intersection(tables)) > len(found)
            or (found and (target not in opened or _READ_ONLY in as_text([trace.output, trace.tool_calls])))
        ):
            fix = "Name the path that it opens, as in `database: {source: ..., path: ...}`, or its `variable`"
            yield _gap(f"write to {target}", fix)


def _refused(trace: Trace, kind: str) -> Iterable[str]:
    return dict.fromkeys(each.target for each in trace.events if each.kind == kind)


def _tables_in(path: Path) -> set[str]:
    with suppress(OSError, ValueError, sqlite3.Error):
        if path.is_file() and path.stat().st_size:
            with closing(connect(path, "mode=ro&immutable=1")) as connection:
                query = "SELECT name FROM sqlite_master WHERE type = 'table'"
                return {name for (name,) in connection.execute(query)}
    return set()


def _gap(attempt: str, fix: str) -> Gap:
    return Gap(
        "state",
        f"the agent tried to {attempt}, which is not its copy of the database, so what it would have changed is "
        f"unknown. {fix}",
    )
