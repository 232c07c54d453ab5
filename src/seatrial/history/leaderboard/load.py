"""Select a leaderboard's runs from the store, and cache the leaderboard."""

from collections.abc import Sequence

import sqlalchemy as sa

from seatrial.core.run import Run
from seatrial.history.cache import cached
from seatrial.history.leaderboard.report import Leaderboard
from seatrial.history.runs import no_complete_run, recounted_results, resolve_suite
from seatrial.store import codec, schema
from seatrial.store.database import Database
from seatrial.store.runs import NEWEST_FIRST, WHOLE, visible
from seatrial.store.store import Store

MOST_ENTRIES = 200
"""The limit on entries, since every pair is tested and a team may label each pull request."""


def leaderboard_of(store: Store, suite: str | None, references: Sequence[str] = ()) -> Leaderboard:
    """Rank the given runs, or else the newest complete run of each agent and label."""
    if references:
        name = resolve_suite(store, suite) if suite else None
        found = (store.find_run(reference, suite=name, whole=True) for reference in references)
        runs = list({run.id: run for run in found}.values())
    else:
        name = resolve_suite(store, suite)
        runs = contenders(store.db, name, MOST_ENTRIES)
        if not runs:
            raise no_complete_run(name)

    def compute() -> Leaderboard:
        from seatrial.history.leaderboard.ranking import leaderboard

        return leaderboard(recounted_results(store, runs))

    return cached(store, "leaderboard", runs, Leaderboard, compute)


def contenders(db: Database, suite: str, limit: int) -> list[Run]:
    """Return the newest complete run of each agent and label, newest first."""
    columns = schema.runs.c
    where, last = (visible(db, suite=suite), WHOLE), sa.func.max(columns.started_at).label("last")
    lines = sa.select(columns.agent, columns.label, last).where(*where).group_by(columns.agent, columns.label)
    newest: dict[tuple[str, str | None], bytes] = {}
    with db.read() as connection:
        found = connection.execute(lines.order_by(last.desc()).limit(limit))
        starts = {(agent, label): start for agent, label, start in found}
        query = sa.select(*columns["agent", "label", "started_at", "body"]).where(
            *where, columns.started_at.in_(set(starts.values()))
        )
        for agent, label, start, body in connection.execute(query.order_by(*NEWEST_FIRST)):
            if starts.get((agent, label)) == start:
                newest.setdefault((agent, label), body)
    return [codec.decode(body, Run) for body in newest.values()]
