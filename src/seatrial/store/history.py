"""Which runs make up a trend or a leaderboard."""

import sqlalchemy as sa

from seatrial.core.run import Run
from seatrial.store import codec
from seatrial.store.database import Database
from seatrial.store.runs import NEWEST_FIRST, WHOLE, visible
from seatrial.store.schema import runs


def suite_names(db: Database) -> list[str]:
    with db.read() as connection:
        return sorted(connection.scalars(sa.select(runs.c.suite).where(visible(db)).distinct()))


def agent_names(db: Database, suite: str, label: str | None = None) -> list[str]:
    query = sa.select(runs.c.agent).where(visible(db, suite=suite, label=label), WHOLE).distinct()
    with db.read() as connection:
        return sorted(connection.scalars(query))


def contenders(db: Database, suite: str, limit: int) -> list[Run]:
    """The newest whole run of each agent and label, newest first."""
    age = sa.func.row_number().over(partition_by=(runs.c.agent, runs.c.label), order_by=NEWEST_FIRST)
    aged = sa.select(runs.c.key, age.label("age")).where(visible(db, suite=suite), WHOLE).subquery()
    query = sa.select(runs.c.body).join(aged, aged.c.key == runs.c.key).where(aged.c.age == 1)
    with db.read() as connection:
        return [
            codec.decode(body, Run) for body in connection.scalars(query.order_by(*NEWEST_FIRST).limit(limit))
        ]
