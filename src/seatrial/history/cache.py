"""Work a figure out once for each state of the runs that it reads."""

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
from seatrial.store.schema import figures, runs
from seatrial.store.store import Store

T = TypeVar("T")


def cached(
    store: Store, name: str, runs: Iterable[Run], kind: type[T], work_out: Callable[[], T], *options: object
) -> T:
    """`work_out` may depend only on `options`, the runs and their baselines, the quarantine and labels.

    It must read the runs afresh from the store, since those given may be older than their stamps.
    """
    key, ids = _key_of(store, name, runs, options)
    # Many who ask at once wait for the first.
    with _lock_of(key):
        basis = version_of(store.db, ids)
        if (figure := _load(store, key, basis, kind)) is None:
            # A change from here on renews a stamp, so what is saved under this basis is then never found.
            figure = work_out()
            with suppress(PlatformError):
                save(store.db, key, basis, codec.encode(figure))
        return figure


def peek_cache(store: Store, name: str, runs: Iterable[Run], kind: type[T]) -> T | None:
    """What `remembered` holds now, without waiting or working anything out."""
    key, ids = _key_of(store, name, runs, ())
    return _load(store, key, version_of(store.db, ids), kind)


def _key_of(store: Store, name: str, runs: Iterable[Run], options: object) -> tuple[str, list[str]]:
    """With the ids of all the runs that the figure reads."""
    ids = [each for run in runs for each in (run.id, run.baseline) if each]
    return digest_bytes(codec.encode([code_digest(), store.team, name, ids, options])), ids


def _load(store: Store, key: str, basis: str, kind: type[T]) -> T | None:
    with suppress(PlatformError):  # One that cannot be read is only worked out again.
        if content := load(store.db, key, basis):
            return codec.decode(content, kind)
    return None


@lru_cache(maxsize=1024)
def _lock_of(_key: str) -> threading.Lock:
    return threading.Lock()


@cache
def code_digest() -> str:
    """A verdict reached by another version's rules is out of date too.

    A process that lives long asks at its start, before an upgrade can replace the files that it runs.
    """
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return digest_bytes(b"".join(map(Path.read_bytes, files)))


_KEPT = timedelta(days=30)
_RECENT = 10_000
"""How many of the last runs are searched for large ones, which is done every second."""


def version_of(db: Database, run_ids: Collection[str]) -> str:
    """Changes with these runs, their trials and scores, their quarantine, and labels if they were judged."""
    query = sa.select(runs.c.id, runs.c.stamp, runs.c.body).filter_by(team=db.team)
    with db.read() as connection:
        rows = connection.execute(query.where(runs.c.id.in_(run_ids))).all()
        found = [codec.decode(row.body, Run) for row in rows]
        topics = {quarantine_topic(run.suite) for run in found}
        topics |= {LABELS_TOPIC for run in found if run.judge}
        marks = sa.select(schema.stamps.c.stamp).filter_by(team=db.team)
        others = sorted(connection.scalars(marks.where(schema.stamps.c.topic.in_(topics))))
    return digest([{row.id: row.stamp for row in rows}, others])


def load(db: Database, name: str, basis: str) -> bytes | None:
    with db.once() as connection:
        body = connection.scalar(sa.select(figures.c.body).filter_by(team=db.team, name=name, basis=basis))
    return body and codec.decompress(body)


def save(db: Database, name: str, basis: str, content: bytes) -> None:
    values = {"basis": basis, "made_at": datetime.now(UTC), "body": codec.compress(content)}
    with db.write() as connection:
        connection.execute(db.upsert(figures), {"team": db.team, "name": name, **values})


def large_runs(db: Database, trials: int, most: int) -> list[Run]:
    """The newest runs, of any team, that have ended with at least so many trials."""
    query = sa.select(runs.c.body).where(_large(trials)).order_by(runs.c.key.desc()).limit(most)
    with db.read() as connection:
        return [codec.decode(body, Run) for body in connection.scalars(query)]


def large_runs_version(db: Database, trials: int) -> str:
    """Changes with anything, of any team, that the figures of `large_runs` depend on."""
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
    """Of every team."""
    with db.write() as connection:
        connection.execute(figures.delete().where(figures.c.made_at < datetime.now(UTC) - _KEPT))
