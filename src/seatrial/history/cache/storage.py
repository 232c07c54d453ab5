"""Figures that are slow to work out, kept with the stamps of all that they were made from."""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from seatrial.core.base import digest
from seatrial.core.run import Run
from seatrial.store import codec, schema, versions
from seatrial.store.database import Database
from seatrial.store.schema import figures, runs

_KEPT = timedelta(days=30)
_RECENT = 10_000
"""How many of the last runs are searched for large ones, which is done every second."""


def basis_of(db: Database, run_ids: Collection[str]) -> str:
    """Changes with these runs, their trials and scores, their quarantine, and labels if they were judged."""
    query = sa.select(runs.c.id, runs.c.stamp, runs.c.body).filter_by(team=db.team)
    with db.read() as connection:
        rows = connection.execute(query.where(runs.c.id.in_(run_ids))).all()
        found = [codec.decode(row.body, Run) for row in rows]
        topics = {versions.quarantine_of(run.suite) for run in found}
        topics |= {versions.LABELS for run in found if run.judge}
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


def state_of_all(db: Database, trials: int) -> str:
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


def forget_old(db: Database) -> None:
    """Of every team."""
    with db.write() as connection:
        connection.execute(figures.delete().where(figures.c.made_at < datetime.now(UTC) - _KEPT))
