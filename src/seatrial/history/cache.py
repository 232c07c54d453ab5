"""Cache slow results in the store, until the data that they were computed from changes.

Each entry is saved with the version of its inputs, and is found only under that version. The table `figures`
holds the entries, and the `stamp` columns hold the versions.
"""

import threading
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from pathlib import Path
from typing import TypeVar

import sqlalchemy as sa

from seatrial.core.base import digest, digest_bytes
from seatrial.core.errors import PlatformError
from seatrial.core.run import Run
from seatrial.store import codec, schema
from seatrial.store.database import LABELS_TOPIC, Database, quarantine_topic
from seatrial.store.figures import load, save
from seatrial.store.schema import figures, runs
from seatrial.store.store import Store

T = TypeVar("T")
_KEPT = timedelta(days=30)
_RECENT = 10_000
"""How many of the newest runs are searched for large ones. The server searches every second."""


def cached(
    store: Store, name: str, runs: Iterable[Run], kind: type[T], compute: Callable[[], T], *options: object
) -> T:
    """Return the cached result, or compute and cache it.

    `compute` may depend only on `options`, the runs and their baselines, the quarantine and labels. It must
    read the runs from the store again, since those given may be older than the current version.
    """
    key, ids = _key_of(store, name, runs, options)
    # Concurrent callers wait for the first, so the result is computed once.
    with _lock_of(key):
        version = version_of(store.db, ids)
        if (result := _decoded(store, key, version, kind)) is None:
            # If the inputs change from here on, so does their version, and this entry is never read.
            result = compute()
            with suppress(PlatformError):
                save(store.db, key, version, codec.encode(result))
        return result


def peek_cache(store: Store, name: str, runs: Iterable[Run], kind: type[T]) -> T | None:
    """Return the cached result if there is one, without waiting or computing."""
    key, ids = _key_of(store, name, runs, ())
    return _decoded(store, key, version_of(store.db, ids), kind)


def _key_of(store: Store, name: str, runs: Iterable[Run], options: object) -> tuple[str, list[str]]:
    """Return the cache key, and the ids of all the runs that the result reads."""
    ids = [each for run in runs for each in (run.id, run.baseline) if each]
    return digest_bytes(codec.encode([code_digest(), store.team, name, ids, options])), ids


def _decoded(store: Store, key: str, version: str, kind: type[T]) -> T | None:
    with suppress(PlatformError):  # An unreadable entry is a cache miss.
        if content := load(store.db, key, version):
            return codec.decode(content, kind)
    return None


@lru_cache(maxsize=1024)
def _lock_of(_key: str) -> threading.Lock:
    return threading.Lock()


@cache
def code_digest() -> str:
    """Return a digest of Seatrial's source, so that results computed by other code are not reused.

    A long-lived process calls this as it starts, before an upgrade can replace its files.
    """
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return digest_bytes(b"".join(map(Path.read_bytes, files)))


def version_of(db: Database, run_ids: Collection[str]) -> str:
    """Return a version that changes with these runs, their trials, scores and quarantine, and any judge's labels."""
    query = sa.select(runs.c.id, runs.c.stamp, runs.c.body).filter_by(team=db.team)
    with db.read() as connection:
        rows = connection.execute(query.where(runs.c.id.in_(run_ids))).all()
        found = [codec.decode(row.body, Run) for row in rows]
        topics = {quarantine_topic(run.suite) for run in found}
        topics |= {LABELS_TOPIC for run in found if run.judge}
        topic_versions = sa.select(schema.stamps.c.stamp).filter_by(team=db.team)
        others = sorted(connection.scalars(topic_versions.where(schema.stamps.c.topic.in_(topics))))
    return digest([{row.id: row.stamp for row in rows}, others])


def large_runs(db: Database, trials: int, most: int) -> list[Run]:
    """Return the newest ended runs, of any team, that have at least `trials` trials."""
    query = sa.select(runs.c.body).where(_large(trials)).order_by(runs.c.key.desc()).limit(most)
    with db.read() as connection:
        return [codec.decode(body, Run) for body in connection.scalars(query)]


def large_runs_version(db: Database, trials: int) -> str:
    """Return a version that changes with anything that the results of `large_runs` depend on."""
    queries = (
        sa.select(runs.c.stamp).where(_large(trials)),
        sa.select(schema.stamps.c.stamp),
        sa.select(sa.func.count()).select_from(schema.promotions),
    )
    with db.read() as connection:
        return digest([sorted(connection.scalars(query)) for query in queries])


def _large(trials: int) -> sa.ColumnElement[bool]:
    last = sa.select(sa.func.max(runs.alias().c.key)).scalar_subquery()
    recent = runs.c.key.between(last - _RECENT, last)
    return sa.and_(recent, runs.c.next_position >= trials, runs.c.status != "running", runs.c.visible)


def delete_expired(db: Database) -> None:
    """Delete every team's entries that are over 30 days old."""
    with db.write() as connection:
        connection.execute(figures.delete().where(figures.c.made_at < datetime.now(UTC) - _KEPT))
