"""Enqueue a background job whenever a triggered run starts, ends or has its results changed."""

import secrets
from contextlib import suppress
from datetime import timedelta

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from seatrial.core.errors import InputError
from seatrial.history.current import possibly_outdated
from seatrial.history.results import report_of
from seatrial.server.automation.jobs import BackgroundJob
from seatrial.store import codec
from seatrial.store.database import Database
from seatrial.store.schema import duties, followed, runs
from seatrial.store.store import Store
from seatrial.team.workers.job_queue import queued_runs

FOLLOWED_FOR = timedelta(days=7)
_UNDER_WAY = "under way"
_SEEN_STATE = sa.func.split_part(followed.c.seen, "/", 1)
"""`seen` holds `_UNDER_WAY` or the run's version (`runs.stamp`), and then perhaps a slash and its verdict."""


def subscribe(db: Database, run_id: str, subject: str, job: BackgroundJob) -> None:
    """Enqueue `job` at each change of the run, which need not exist yet. A newer run replaces one of its `subject`."""
    values = {"subject": subject, "kind": job.kind, "body": codec.encode(job)}
    statement = insert(followed).values(team=db.team, run_id=run_id, **values)
    afresh = values | {"made_at": sa.func.now(), "seen": None}
    with db.write() as connection:
        connection.execute(statement.on_conflict_do_update(index_elements=followed.primary_key, set_=afresh))


def newest_of(db: Database, subject: str) -> str | None:
    """Return the id of the newest run with this subject."""
    query = sa.select(followed.c.run_id).filter_by(team=db.team, subject=subject)
    with db.read() as connection:
        newest: str | None = connection.scalar(query.order_by(followed.c.made_at.desc()).limit(1))
    return newest


def enqueue_for_changed_runs(store: Store) -> None:
    """Enqueue the job of each subscribed run whose state or stored version has changed."""
    state = sa.case((queued_runs.c.ended, runs.c.stamp), else_=_UNDER_WAY)
    _enqueue_changed(
        store.db,
        state,
        sa.tuple_(queued_runs.c.team, queued_runs.c.run_id) == sa.tuple_(followed.c.team, followed.c.run_id),
        sa.tuple_(runs.c.team, runs.c.id) == sa.tuple_(followed.c.team, followed.c.run_id),
        _SEEN_STATE.is_distinct_from(state),
    )


def enqueue_for_changed_verdicts(store: Store, job_type: type[BackgroundJob]) -> None:
    """Enqueue jobs for verdicts changed from outside a run: by a quarantine, a rescored baseline or a label."""
    ended = sa.select(followed.c.team, followed.c.run_id, _SEEN_STATE).where(
        _is_recent(), followed.c.kind == job_type.kind, followed.c.seen != _UNDER_WAY
    )
    with store.db.read() as connection:
        rows = connection.execute(ended).all()
    for team, run_id, stamp in rows:
        # It may have been pruned since.
        with suppress(InputError):
            theirs = store.of_team(team)
            if possibly_outdated(theirs.db, [run := theirs.find_run(run_id)]):
                seen = f"{stamp}/{report_of(theirs, run).verdict.decision}"
                is_this = sa.and_(followed.c.team == team, followed.c.run_id == run_id, stamp == _SEEN_STATE)
                _enqueue_changed(store.db, seen, is_this, followed.c.seen != seen)


def _is_recent() -> sa.ColumnElement[bool]:
    return followed.c.made_at > sa.func.now() - FOLLOWED_FOR


def _enqueue_changed(db: Database, seen: object, *changed: sa.ColumnElement[bool]) -> None:
    noting = followed.update().where(_is_recent(), *changed).values(seen=seen)
    with db.write() as connection:
        due = connection.execute(noting.returning(followed.c.team, followed.c.kind, followed.c.body))
        for row in due.mappings().all():
            connection.execute(duties.insert().values(key=secrets.token_hex(12), due_at=sa.func.now(), **row))
