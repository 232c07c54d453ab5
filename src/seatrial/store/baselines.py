"""Store promoted baselines, and copies of the baselines that came from files."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import sqlalchemy as sa
from msgspec.structs import replace

from seatrial.core.base import Record, digest_bytes
from seatrial.core.errors import InputError, NotFound
from seatrial.core.run import Run, RunResults
from seatrial.store import codec, runs, schema
from seatrial.store.artifacts import Artifacts, path_part
from seatrial.store.database import Database, matching
from seatrial.store.runs import Totals
from seatrial.store.schema import promotions

COPY = "baseline_copy"
"""The key in a run's settings that names its copy of its baseline's results."""
THIN_BASELINE = "Against too few trials, an agent whose results vary may get a review (baseline_too_thin)."


class Promotion(Record, frozen=True):
    run: Run
    totals: Totals
    promoted_at: datetime
    note: str | None = None
    """Set in the answer to a promotion that added no trials."""


def require_whole(run: Run, totals: Totals) -> None:
    """Raise `InputError` unless the run is complete: cases missing from a baseline could regress unseen."""
    if run.partial:
        problem = "it left some of the suite's cases out. Run the whole suite"
    elif run.status != "finished":
        problem = f"it is unfinished. Finish it with `seatrial run SUITE --resume {run.id}`"
    elif totals.pass_rate is None:
        problem = "none of its trials passed or failed. Fix what errored and run the suite again"
    else:
        return
    raise InputError(f"Run {run.id} cannot be a baseline: {problem}.")


def promote(db: Database, run_id: str) -> Promotion:
    with db.write() as connection:
        row = runs.row_of(db, connection, run_id, lock=True)
        if not row.visible:
            raise NotFound(f"Run {run_id} has been removed.")
        made = Promotion(codec.decode(row.body, Run), codec.decode(row.totals, Totals), datetime.now(UTC))
        require_whole(made.run, made.totals)
        values = {"team": db.team, "suite": row.suite, "agent": row.agent, "run": row.key}
        connection.execute(promotions.insert().values(promoted_at=made.promoted_at, **values))
    return made


def not_topped_up(run: Run) -> str | None:
    """Return the note for a run that the server promoted, since only the command adds trials."""
    if run.topped_up_at:
        return None
    return (
        f"No trials were added to this baseline. {THIN_BASELINE} To add them, run "
        f"`seatrial baseline promote {run.id}` where the agent was run."
    )


def promoted(db: Database, suite: str | None = None, agent: str | None = None) -> list[Promotion]:
    """Return the promoted baseline of each matching suite and agent."""
    newest = (
        sa.select(sa.func.max(promotions.c.key))
        .where(matching(promotions, team=db.team, suite=suite, agent=agent))
        .group_by(promotions.c.suite, promotions.c.agent)
    )
    query = (
        sa.select(schema.runs.c.body, schema.runs.c.totals, promotions.c.promoted_at)
        .join_from(promotions, schema.runs)
        .where(promotions.c.key.in_(newest.correlate(None)))
        .order_by(promotions.c.suite, promotions.c.agent)
    )
    with db.read() as connection:
        rows = connection.execute(query).all()
    return [Promotion(codec.decode(run, Run), codec.decode(totals, Totals), at) for run, totals, at in rows]


def was_promoted(db: Database, run_id: str) -> bool:
    """Return whether the run is, or ever was, a promoted baseline."""
    query = sa.select(promotions.c.key).join_from(promotions, schema.runs).limit(1)
    with db.once() as connection:
        return connection.scalar(query.where(matching(schema.runs, team=db.team, id=run_id))) is not None


def promoted_in(file: Path) -> list[Run]:
    """Return the runs that were promoted in another SQLite store, newest first, without migrating it."""
    query = "SELECT body FROM promotions JOIN runs ON runs.key = promotions.run ORDER BY promotions.key DESC"
    try:
        with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True)) as connection:
            return [codec.decode(body, Run) for (body,) in connection.execute(query)]
    except sqlite3.Error:
        return []


def with_copy(artifacts: Artifacts, run: Run, baseline: RunResults) -> Run:
    """Store a copy of `baseline` for `run`, so that its verdict outlives the original. Return the run."""
    content = codec.encode(baseline)
    key = f"{copies_folder(run.id)}/{digest_bytes(content)}"
    artifacts.put(key, content)
    return replace(run, settings=run.settings | {COPY: key})


def copy_in(artifacts: Artifacts, run: Run) -> RunResults | None:
    """Return the copy that `with_copy` stored, if any."""
    return codec.decode(artifacts.get(run.settings[COPY]), RunResults) if COPY in run.settings else None


def copies_folder(run_id: str) -> str:
    return f"baselines/{path_part(run_id)}"
