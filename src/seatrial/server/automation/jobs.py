"""What the servers owe, kept in the store. A key is taken once, so the same cause never makes two duties.

These are not the workers' jobs: workers run submitted code, so they get no registry and none of its secrets.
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
    """It may be performed again if a server dies at it, so it must be safe to repeat."""

    kind: ClassVar[str]
    """Stored in `duties.kind` and in job keys, so it must not change. Nor may the names of its fields."""
    most_attempts: ClassVar[int] = 8

    def perform(self, store: Store, registry: Registry, key: str) -> None:
        """An `InputError` is final. After any other, it is tried again later."""
        raise NotImplementedError

    def give_up(self, store: Store, registry: Registry, key: str, why: str) -> None:
        """Tell whoever is waiting for it. The log has it in any case."""


def add(
    connection: sa.Connection, team: str, key: str, job: BackgroundJob, *, again_if_failed: bool = False
) -> bool:
    """False if the key was taken already."""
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
    """Add the duty, unless `cause` has had one of its kind. With None for `cause`, it is always added."""
    key = digest([db.team, job.kind, cause or secrets.token_hex()])
    with db.write() as connection:
        return add(connection, db.team, key, job, again_if_failed=again_if_failed)


def run_id_of(key: object) -> str:
    """The same in every attempt at a duty, so that they make one run."""
    return digest(key)[:12]


def any_new(connection: sa.Connection, team: str, facts: Iterable[object]) -> bool:
    """Whether any of `facts` is told for the first time. Each is remembered as a duty that is already done."""
    rows = [{"key": key, "team": team} for key in sorted({digest([team, each]) for each in facts})]
    statement = insert(duties).on_conflict_do_nothing().returning(duties.c.key)
    return bool(rows and connection.scalars(statement, rows).all())


def delete_old(db: Database) -> None:
    with db.write() as connection:
        for table, *done in ((duties, duties.c.due_at.is_(None)), (followed,)):
            connection.execute(table.delete().where(table.c.made_at < sa.func.now() - KEPT_FOR, *done))
