"""Which runs' recorded verdicts may no longer hold."""

from collections.abc import Sequence

import sqlalchemy as sa

from seatrial.core.run import Run
from seatrial.store import codec, schema, versions
from seatrial.store.database import Database


def open_to_change(db: Database, runs: Sequence[Run]) -> set[str]:
    """The ids of those that a label, a quarantine or a later change of their baseline can have reached."""
    wanted = schema.runs.c.id.in_({run.baseline for run in runs if run.baseline})
    with db.read() as connection:
        topics = set(connection.scalars(sa.select(schema.stamps.c.topic).filter_by(team=db.team)))
        bodies = connection.scalars(sa.select(schema.runs.c.body).filter_by(team=db.team).where(wanted))
        baselines = {each.id: each for each in (codec.decode(body, Run) for body in bodies)}

    def reached(run: Run) -> bool:
        baseline = baselines.get(run.baseline or "")
        judged = run.judge or (baseline and baseline.judge)
        return bool(
            versions.quarantine_of(run.suite) in topics
            or (judged and versions.LABELS in topics)
            or (baseline and _changed_after(baseline, run))
        )

    return {run.id for run in runs if run.status != "running" and reached(run)}


def _changed_after(baseline: Run, run: Run) -> bool:
    ended = run.finished_at or run.started_at
    moments = (baseline.finished_at, baseline.rescored_at)
    return baseline.status == "running" or any(each > ended for each in moments if each)
