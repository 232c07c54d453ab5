"""Read rows and copy files, for both `store copy` and backups."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import msgspec
import sqlalchemy as sa

from seatrial.core.errors import InputError
from seatrial.interop.analytics import metrics
from seatrial.store import schema
from seatrial.store.artifacts import USERS, in_parallel
from seatrial.store.runs import visible
from seatrial.store.store import Store
from seatrial.store.trials import pack_folder, pack_path

Row = dict[str, Any]

_PAGE = 1000


class Transfer(msgspec.Struct):
    """Counts of what a copy, backup or restore wrote."""

    runs: int = 0
    trials: int = 0
    other_rows: int = 0
    files: int = 0
    notes: list[str] = []

    def count(self, table: sa.Table, rows: int) -> None:
        if table is schema.runs:
            self.runs += rows
        elif table is schema.trials:
            self.trials += rows
        else:
            self.other_rows += rows


def pages(connection: sa.Connection, query: Any) -> Iterator[list[Row]]:
    with connection.execute(query.execution_options(yield_per=_PAGE)) as rows:
        for page in rows.mappings().partitions():
            yield [dict(row) for row in page]


def teams(connection: sa.Connection) -> list[str]:
    tables = [table for table in schema.metadata.sorted_tables if "team" in table.c]
    return sorted(connection.scalars(sa.union(*(sa.select(table.c.team).distinct() for table in tables))))


def every_team(store: Store) -> list[Store]:
    with store.db.read() as connection:
        return [store.of_team(team) for team in teams(connection)]


def require_apart(source: Store, target: Store) -> None:
    """Raise `InputError` if two stores share a database or a place for traces."""
    if source.db.name == target.db.name:
        raise InputError(f"Both stores are {source.db.name}. SEATRIAL_STORE must name the other one.")
    if str(source.location.artifacts).rstrip("/") == str(target.location.artifacts).rstrip("/"):
        raise InputError(
            f"Both stores keep their traces in {source.location.artifacts}, where pruning one would "
            "damage the other. Give each a place of its own."
        )


def copy_files(source: Store, source_connection: sa.Connection, target: Store, report: Transfer) -> None:
    """Copy the team's files that the target lacks, except metrics and the marks of stores.

    A file is written before any row names it, so every file that `source_connection` refers to exists by now.
    """
    folders: dict[str, dict[str, int]] = defaultdict(dict)
    for path, about in source.artifacts.files():
        if not path.startswith((metrics.FOLDER, USERS)):
            folders[path.rpartition("/")[0]][path] = about["size"]
    lacking = _lacking_traces(source, source_connection, folders)

    def missing_in(folder: str) -> list[str]:
        there = {path: about["size"] for path, about in target.artifacts.files(folder)}
        return [path for path, size in folders[folder].items() if there.get(path) != size]

    missing = [path for paths in in_parallel(missing_in, folders) for path in paths]
    target.mark_artifacts()
    in_parallel(lambda path: target.artifacts.write(path, source.artifacts.read(path)), missing)
    report.files += len(missing)
    report.notes += [f"Run {id} had lost some of its traces already." for id in lacking]


def _lacking_traces(
    source: Store, source_connection: sa.Connection, folders: dict[str, dict[str, int]]
) -> list[str]:
    packs = sa.select(schema.runs.c.id, schema.trials.c.pack).join_from(schema.runs, schema.trials)
    lacking = {
        row["id"]
        for page in pages(source_connection, packs.where(visible(source.db)).distinct())
        for row in page
        if pack_path(row["id"], row["pack"]) not in folders.get(pack_folder(row["id"]), ())
    }
    if lacking and not any(folder.startswith("traces/") for folder in folders):
        raise InputError(
            f"The store {source.db.name} has trials, but {source.location.artifacts} holds none of their "
            "traces. Name the place that does."
        )
    return sorted(lacking)
