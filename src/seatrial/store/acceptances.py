"""Store the acceptances of reviews, and find those that still hold."""

import sqlalchemy as sa

from seatrial.core.base import Record
from seatrial.core.verdict import Acceptance
from seatrial.store import codec, runs, schema
from seatrial.store.database import Database
from seatrial.store.schema import acceptances


class StoredAcceptance(Record, frozen=True):
    acceptance: Acceptance
    subject: str
    kinds: frozenset[str]
    """The kinds of reason that it covers."""


def add(db: Database, run_id: str, stored: StoredAcceptance) -> None:
    with db.write() as connection:
        key = runs.row_of(db, connection, run_id, lock=True).key
        values = {"subject": stored.subject, "holds_for_retries": stored.acceptance.holds_for_retries}
        connection.execute(
            acceptances.insert().values(run=key, lapsed=False, body=codec.encode(stored), **values)
        )
        runs.update(connection, key)  # Its new stamp invalidates cached verdicts.


def of_run(db: Database, run_id: str) -> list[StoredAcceptance]:
    """Return a run's acceptances that have not lapsed, newest first."""
    return _holding(db, schema.runs.c.id == run_id)


def for_retries(db: Database, subject: str) -> list[StoredAcceptance]:
    """Return the acceptances that a new run of this subject may rely on, newest first."""
    return _holding(db, acceptances.c.subject == subject, acceptances.c.holds_for_retries)


def any_holds(db: Database, suite: str) -> bool:
    with db.once() as connection:
        return connection.scalar(_query(db, schema.runs.c.suite == suite).limit(1)) is not None


def lapse(db: Database, subject: str) -> set[str]:
    """End every acceptance of a subject, and return the ids of the runs that had one."""
    query = _query(db, acceptances.c.subject == subject).with_only_columns(
        acceptances.c.key, schema.runs.c.id
    )
    with db.write() as connection:
        rows = connection.execute(query).all()
        ending = acceptances.update().where(acceptances.c.key.in_([key for key, _ in rows]))
        connection.execute(ending.values(lapsed=True))
    return {run_id for _, run_id in rows}


def _holding(db: Database, *conditions: sa.ColumnElement[bool]) -> list[StoredAcceptance]:
    with db.once() as connection:
        bodies = connection.scalars(_query(db, *conditions).order_by(acceptances.c.key.desc()))
        return [codec.decode(body, StoredAcceptance) for body in bodies]


def _query(db: Database, *conditions: sa.ColumnElement[bool]) -> sa.Select[bytes]:
    joined = sa.select(acceptances.c.body).join_from(acceptances, schema.runs)
    return joined.where(runs.visible(db), ~acceptances.c.lapsed, *conditions)
