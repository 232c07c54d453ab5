"""The money that went to model providers, whether or not a trial came of it."""

from datetime import UTC, datetime

import sqlalchemy as sa

from seatrial.store.database import Database
from seatrial.store.schema import spend


def add(db: Database, run_id: str, usd: float) -> None:
    insert = db.insert(spend).values(team=db.team, run_id=run_id, day=datetime.now(UTC).date(), usd=usd)
    adding = insert.on_conflict_do_update(index_elements=spend.primary_key, set_={"usd": spend.c.usd + usd})
    with db.write() as connection:
        connection.execute(adding)


def of_run(db: Database, run_id: str) -> float:
    return _total(db, spend.c.run_id == run_id)


def this_month(db: Database) -> float:
    return _total(db, spend.c.day >= datetime.now(UTC).date().replace(day=1))


def _total(db: Database, rows: sa.ColumnElement[bool]) -> float:
    with db.once() as connection:
        return (
            connection.scalar(sa.select(sa.func.sum(spend.c.usd)).where(spend.c.team == db.team, rows)) or 0
        )
