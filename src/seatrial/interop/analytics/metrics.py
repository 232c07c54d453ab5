"""Export the metrics of finished runs as Parquet to the artifact store, and cache the files locally."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from seatrial.core.base import digest
from seatrial.core.errors import InputError, PlatformError, install_hint
from seatrial.files.cache import cache_folder
from seatrial.files.documents import paused_gc
from seatrial.store import codec
from seatrial.store.artifacts import in_parallel
from seatrial.store.database import Database
from seatrial.store.runs import Totals, visible
from seatrial.store.schema import runs
from seatrial.store.store import Store
from seatrial.store.trials import first_runs_with, read_results

FOLDER = "metrics"
TABLES = ("runs", "trials")

_RUNS_AT_ONCE, _TRIALS_AT_ONCE = 10_000, 100_000


def export(store: Store) -> int:
    """Export the runs that have finished or changed since the last export. Returns how many."""
    with _export_lock(store.db):
        return _export(store)


@contextmanager
def local_tables(store: Store) -> Iterator[Path]:
    """Yield a folder with one subfolder of up-to-date Parquet files per table. Later exports do not change it."""
    with tempfile.TemporaryDirectory(prefix="query-", dir=_cache(store)) as folder:
        with _export_lock(store.db):
            _export(store)
            for table in TABLES:
                (linked := Path(folder, table)).mkdir()
                for file in _fetch(store, table).values():
                    os.link(file, linked / file.name)
                if not any(linked.iterdir()):
                    (linked / "none.parquet").write_bytes(_empty(table))
        yield Path(folder)


def copy_files(source: Store, target: Store) -> int:
    """Copy the exported files to another store. Returns how many."""
    with _export_lock(source.db):
        paths = [path for path, _ in source.artifacts.files(FOLDER)]
        in_parallel(lambda path: target.artifacts.write(path, source.artifacts.read(path)), paths)
    return len(paths)


def _export_lock(db: Database) -> AbstractContextManager[bool]:
    return db.lock(repr((db.team, FOLDER, "export")), wait=True)


def _export(store: Store) -> int:
    db, files, parts, count = store.db, _fetch(store, "runs"), None, 0
    if not files:  # Deleting every file makes all runs export again.
        with db.write() as connection:
            connection.execute(runs.update().filter_by(team=db.team, exported=True).values(exported=False))
    while True:
        with db.read() as connection, paused_gc():
            if not (rows := _unexported(db, connection)):
                return count
            _require_pyarrow()
            from seatrial.interop.analytics.parquet import Parts, StoredRun

            stored = [
                StoredRun(each.run, codec.decode(row.totals, Totals), each.cases, each.results)
                for row, each in zip(rows, read_results(db, connection, rows), strict=True)
            ]

        parts = parts or Parts(store.artifacts, FOLDER, files)
        parts.put(stored)
        # A run that changed meanwhile has a new stamp, and stays due.
        unchanged = runs.c.key.in_([row.key for row in rows]), runs.c.stamp.in_([row.stamp for row in rows])
        with db.write() as connection:
            count += connection.execute(runs.update().where(*unchanged).values(exported=True)).rowcount


def _unexported(db: Database, connection: sa.Connection) -> Sequence[Any]:
    """Return the next batch of finished runs that have not been exported."""
    query = sa.select(*runs.c["key", "stamp", "body", "totals", "case_list", "next_position"])
    query = query.where(visible(db), runs.c.exported == sa.false(), runs.c.status != "running").order_by(
        runs.c.started_at
    )
    return first_runs_with(_TRIALS_AT_ONCE, connection.execute(query.limit(_RUNS_AT_ONCE)).all())


def _fetch(store: Store, table: str) -> dict[int, Path]:
    """Return the local file of each part, by part number. Only changed parts are downloaded."""
    (folder := _cache(store) / table).mkdir(exist_ok=True)
    files = {
        path: folder / f"{digest([path, about['e_tag'], about['last_modified']])}.parquet"
        for path, about in store.artifacts.files(f"{FOLDER}/{table}")
    }

    def download(path: str) -> None:
        (partial := files[path].with_suffix(".partial")).write_bytes(store.artifacts.read(path))
        partial.rename(files[path])

    for stale in set(folder.iterdir()).difference(files.values()):
        stale.unlink()
    in_parallel(download, [path for path, file in files.items() if not file.exists()])
    return {int(Path(path).stem): file for path, file in files.items()}


def _cache(store: Store) -> Path:
    name = digest([store.db.name, str(store.location.artifacts), store.team])
    folder = (store.db.file.parent if store.db.file else cache_folder()) / "metrics-cache" / name
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise PlatformError(f"Cannot write in {folder}: {error.strerror}. Set SEATRIAL_CACHE.") from error
    return folder


def _empty(table: str) -> bytes:
    _require_pyarrow()
    from seatrial.interop.analytics.parquet import as_parquet, tables

    return as_parquet(tables([])[table])


def _require_pyarrow() -> None:
    if find_spec("pyarrow") is None:
        raise InputError(f"Exporting needs pyarrow. {install_hint('analytics')}")
