"""Triggered runs, and the duty that falls due when one starts or ends, or its results change."""

import secrets
from datetime import timedelta

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from seatrial.cluster.tables import tickets
from seatrial.server.automation.duties import Duty
from seatrial.store import codec
from seatrial.store.database import Database
from seatrial.store.schema import duties, followed, runs
from seatrial.store.store import Store

FOLLOWED_FOR = timedelta(days=7)


def follow(db: Database, run_id: str, subject: str, duty: Duty) -> None:
    """The run need not exist yet."""
    values = {"subject": subject, "kind": type(duty).__name__, "body": codec.encode(duty)}
    statement = insert(followed).values(team=db.team, run_id=run_id, **values)
    afresh = values | {"made_at": sa.func.now(), "seen": None}
    with db.write() as connection:
        connection.execute(statement.on_conflict_do_update(index_elements=followed.primary_key, set_=afresh))


def newest_of(db: Database, subject: str) -> str | None:
    query = sa.select(followed.c.run_id).filter_by(team=db.team, subject=subject)
    with db.read() as connection:
        newest: str | None = connection.scalar(query.order_by(followed.c.made_at.desc()).limit(1))
    return newest


def notice_changes(store: Store) -> None:
    state = sa.case((tickets.c.ended, runs.c.stamp), else_="under way")
    changed = followed.update().where(
        followed.c.made_at > sa.func.now() - FOLLOWED_FOR,
        sa.tuple_(tickets.c.team, tickets.c.run_id) == sa.tuple_(followed.c.team, followed.c.run_id),
        sa.tuple_(runs.c.team, runs.c.id) == sa.tuple_(followed.c.team, followed.c.run_id),
        followed.c.seen.is_distinct_from(state),
    )
    wanted = (followed.c.team, followed.c.kind, followed.c.body)
    with store.db.write() as connection:
        for row in connection.execute(changed.values(seen=state).returning(*wanted)).mappings().all():
            connection.execute(duties.insert().values(key=secrets.token_hex(12), due_at=sa.func.now(), **row))
