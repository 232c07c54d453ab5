"""Store the server's background jobs. Each key is enqueued once, so one cause never creates two jobs.

This queue is separate from the workers' Procrastinate queue. Workers run submitted code, so they get neither
the registry nor its secrets. Keys here also outlive their jobs, which is what stops a repeated webhook or alert.
"""

import secrets
from collections.abc import Iterable
from datetime import timedelta
from typing import ClassVar

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from seatrial.core.base import Record, digest
from seatrial.server.registry import Registry
from seatrial.store import codec
from seatrial.store.database import Database
from seatrial.store.schema import duties, followed
from seatrial.store.store import Store

KEPT_FOR = timedelta(days=40)


class BackgroundJob(Record, frozen=True):
    """A stored job. It is run again if a server dies during it, so it must be idempotent."""

    kind: ClassVar[str]
    """Stored in `duties.kind` and in job keys, so it must not change. Nor may the names of its fields."""
    most_attempts: ClassVar[int] = 8

    def perform(self, store: Store, registry: Registry, key: str) -> None:
        """Do the work. An `InputError` fails the job for good; any other error leads to a retry."""
        raise NotImplementedError

    def give_up(self, store: Store, registry: Registry, key: str, why: str) -> None:
        """Report the final failure to whoever is waiting for the job. It is logged in any case."""


def add(
    connection: sa.Connection, team: str, key: str, job: BackgroundJob, *, again_if_failed: bool = False
) -> bool:
    """Enqueue a job under `key`. Returns False if the key was already used."""
    values = {"kind": job.kind, "body": codec.encode(job), "due_at": sa.func.now()}
    statement = insert(duties).values(key=key, team=team, **values)
    if again_if_failed:
        afresh = values | {"attempts": 0, "failed": False}
        statement = statement.on_conflict_do_update(
            index_elements=["key"], set_=afresh, where=duties.c.failed
        )
    else:
        statement = statement.on_conflict_do_nothing()
    return connection.scalar(statement.returning(duties.c.key)) is not None


def enqueue_once(db: Database, job: BackgroundJob, cause: object, *, again_if_failed: bool = False) -> bool:
    """Enqueue a job unless `cause` already had one of its kind. A `cause` of None always enqueues it."""
    key = digest([db.team, job.kind, cause or secrets.token_hex()])
    with db.write() as connection:
        return add(connection, db.team, key, job, again_if_failed=again_if_failed)


def run_id_of(key: object) -> str:
    """Derive a run id from a job's key, so that all attempts create the same run."""
    return digest(key)[:12]


def any_new(connection: sa.Connection, team: str, facts: Iterable[object]) -> bool:
    """Record `facts` and return whether any is new. Each is stored as a job that is already done."""
    rows = [{"key": key, "team": team} for key in sorted({digest([team, each]) for each in facts})]
    statement = insert(duties).on_conflict_do_nothing().returning(duties.c.key)
    return bool(rows and connection.scalars(statement, rows).all())


def delete_old(db: Database) -> None:
    """Delete finished jobs and run subscriptions that are older than `KEPT_FOR`."""
    with db.write() as connection:
        for table, *done in ((duties, duties.c.due_at.is_(None)), (followed,)):
            connection.execute(table.delete().where(table.c.made_at < sa.func.now() - KEPT_FOR, *done))
