"""Which runs make up a trend or a leaderboard."""

import sqlalchemy as sa

from seatrial.core.run import Run
from seatrial.store import codec
from seatrial.store.database import Database
from seatrial.store.runs import NEWEST_FIRST, WHOLE, owners, visible
from seatrial.store.schema import runs


def suite_names(db: Database) -> list[str]:
    with db.read() as connection:
        return sorted({suite for suite, _ in owners(db, connection)})


def agent_names(db: Database, suite: str, label: str | None = None) -> list[str]:
    with db.read() as connection:
        return [agent for _, agent in owners(db, connection, WHOLE, suite=suite, label=label)]


def contenders(db: Database, suite: str, limit: int) -> list[Run]:
    """The newest whole run of each agent and label, newest first."""
    where, last = (visible(db, suite=suite), WHOLE), sa.func.max(runs.c.started_at).label("last")
    lines = sa.select(runs.c.agent, runs.c.label, last).where(*where).group_by(runs.c.agent, runs.c.label)
    newest: dict[tuple[str, str | None], bytes] = {}
    with db.read() as connection:
        found = connection.execute(lines.order_by(last.desc()).limit(limit))
        starts = {(agent, label): start for agent, label, start in found}
        query = sa.select(*runs.c["agent", "label", "started_at", "body"]).where(
            *where, runs.c.started_at.in_(set(starts.values()))
        )
        for agent, label, start, body in connection.execute(query.order_by(*NEWEST_FIRST)):
            if starts.get((agent, label)) == start:
                newest.setdefault((agent, label), body)
    return [codec.decode(body, Run) for body in newest.values()]
