"""The money that went to model providers, whether or not a trial came of it."""

from datetime import UTC, datetime

import sqlalchemy as sa

from seatrial.store.database import Database
from seatrial.store.schema import spend


def add(db: Database, run_id: str, usd: float) -> None:
    with db.write() as connection:
        connection.execute(spend.insert().values(team=db.team, run_id=run_id, at=datetime.now(UTC), usd=usd))


def of_run(db: Database, run_id: str) -> float:
    return _total(db, spend.c.run_id == run_id)


def this_month(db: Database) -> float:
    start = datetime.now(UTC).replace(day=1, hour=0, minute=0, second=0, microsecond=0)
    return _total(db, spend.c.at >= start)


def _total(db: Database, rows: sa.ColumnElement[bool]) -> float:
    with db.read() as connection:
        return (
            connection.scalar(sa.select(sa.func.sum(spend.c.usd)).where(spend.c.team == db.team, rows)) or 0
        )
