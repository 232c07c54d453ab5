"""Track each queued run's outstanding batches. Each change is idempotent, and commits with the jobs it enqueues."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql

from seatrial.core.base import Record
from seatrial.core.errors import Conflict
from seatrial.core.suite import Budget
from seatrial.runner.schedule import Turn, in_pairs
from seatrial.store import codec
from seatrial.store.database import Database
from seatrial.team.workers.job_queue import COORDINATION, STARTS, TRIALS, batches, defer, queued_runs
from seatrial.team.workers.records import PRIORITIES, Order, Stop

SILENT_SECONDS = 15
"""A worker with no heartbeat for this long counts as dead."""
LIVE_WORKERS = sa.literal_column(
    f"(SELECT count(*) FROM procrastinate_workers WHERE last_heartbeat > now() - interval '{SILENT_SECONDS} s')",
    sa.Integer,
).label("workers")

_LARGEST_BATCH = 500
_BATCHES_PER_WORKER = 2
_MOST_NOTES = 100

_KEEP_BATCH = sa.text("""
    UPDATE queue_tickets SET moved_at = now() WHERE key = :key AND stop IS NULL AND ARRAY[key] = ARRAY(
        SELECT DISTINCT batch.ticket FROM procrastinate_jobs job
        JOIN queue_batches batch ON batch.key = (job.args ->> 'batch')::bigint
        WHERE job.status = 'todo' AND job.queue_name = :queue
    )
""")


class QueuedRun(Record, frozen=True):
    """A submitted run's request and its state in the queue."""

    key: int
    team: str
    run_id: str
    order: Order
    begun: bool
    ended: bool
    stop: Stop | None
    notes: list[str]


class Batch(Record, frozen=True):
    key: int
    queued: QueuedRun
    trials: list[Turn]
    """Empty in a run's first batch, whose work is to set the run up."""
    taken_before: bool


def enqueue(connection: sa.Connection, team: str, run_id: str, order: Order) -> None:
    """Add a run to the queue, with a first batch that sets it up. Raises `Conflict` if it is still queued."""
    connection.execute(queued_runs.delete().filter_by(team=team, run_id=run_id, ended=True))
    insert = postgresql.insert(queued_runs).on_conflict_do_nothing().returning(queued_runs)
    row = connection.execute(insert, {"team": team, "run_id": run_id, "order": codec.encode(order)}).first()
    if row is None:
        raise Conflict(f"The workers are making run {run_id} already. Wait for it, or cancel it.")
    _queue(connection, _queued_run(row), [[]], STARTS)


def find(db: Database, run_id: str) -> QueuedRun | None:
    """Return the queue's entry for a run of this team, if the run was submitted."""
    with db.once() as connection:
        row = connection.execute(queued_runs.select().filter_by(team=db.team, run_id=run_id)).first()
    return _queued_run(row) if row else None


def begin(db: Database, key: int, budget: Budget) -> None:
    """Record that the run is set up, which starts its time limit."""
    values = {"budget": codec.encode(budget), "begun_at": sa.func.now()}
    with db.write() as connection:
        connection.execute(queued_runs.update().filter_by(key=key).values(values))


def note(db: Database, key: int, message: str) -> None:
    """Add a message for whoever follows the run. Several workers may send the same one, and it is kept once."""
    with _locked(db, key) as (connection, queued):
        if queued and message not in queued.notes and len(queued.notes) < _MOST_NOTES:
            connection.execute(queued_runs.update().filter_by(key=key).values(notes=[*queued.notes, message]))


def find_idle(db: Database, key: int) -> QueuedRun | None:
    """Return the queued run if it has not ended and has no outstanding batch."""
    with _locked(db, key) as (connection, queued):
        return queued if queued and not _has_work(connection, key) else None


def queue_trials(db: Database, key: int, trials: Sequence[Turn]) -> None:
    """Queue a run's next trials, in batches small enough for every worker to get some."""
    with _locked(db, key) as (connection, queued):
        if queued is None or _has_work(connection, key):
            return
        if queued.stop:
            _advance_if_idle(connection, key)
            return
        size = math.ceil(len(trials) / (live_workers(connection) * _BATCHES_PER_WORKER))
        _queue(connection, queued, _split(trials, min(size, _LARGEST_BATCH)), TRIALS)


def take(db: Database, key: int) -> Batch | None:
    """Mark a batch as taken and return it. None if it is done, or its run was stopped before anyone took it."""
    query = (
        sa.select(queued_runs, batches.c.trials, batches.c.taken).join(batches).where(batches.c.key == key)
    )
    run_key = sa.select(batches.c.ticket).filter_by(key=key).scalar_subquery()
    busy = sa.exists().where(batches.c.ticket == queued_runs.c.key, batches.c.taken)
    with db.write() as connection:
        # Waiting for a worker is no stall.
        connection.execute(
            queued_runs.update().where(queued_runs.c.key == run_key, ~busy).values(moved_at=sa.func.now())
        )
        row = connection.execute(query.with_for_update(of=batches)).first()
        if row is None:
            return None
        connection.execute(batches.update().filter_by(key=key).values(taken=True))
    return Batch(key, _queued_run(row), codec.decode(row.trials, list[Turn]), row.taken)


def may_keep_batch(db: Database, key: int) -> bool:
    """Return whether a worker should keep the rest of its batch, since requeueing it would help nobody.

    That is so while idle workers have other batches of the run to take, and no other run is waiting.
    """
    with db.once() as connection:
        return bool(connection.execute(_KEEP_BATCH, {"key": key, "queue": TRIALS}).rowcount)


def requeue_trials(db: Database, batch: Batch, kept: Sequence[Turn], rest: Sequence[Turn]) -> None:
    """Requeue `rest` for other workers. It is split in two, so that slow trials soon spread over all workers."""
    with _locked(db, batch.queued.key) as (connection, queued):
        untouched = batches.update().filter_by(key=batch.key, size=len(batch.trials))
        if queued and connection.execute(untouched.values(_batch_values(kept))).rowcount and not queued.stop:
            _queue(connection, queued, _split(rest, math.ceil(len(rest) / (2 if kept else 1))), TRIALS)


def finish(db: Database, batch: Batch) -> None:
    """Delete a finished batch, and advance its run if it was the last."""
    key = batch.queued.key
    with db.write() as connection:
        # This locks the queued run, so that of two last batches one sees the other gone.
        connection.execute(queued_runs.update().filter_by(key=key).values(moved_at=sa.func.now()))
        if connection.execute(batches.delete().filter_by(key=batch.key)).rowcount:
            _advance_if_idle(connection, key)


def stop(db: Database, key: int, why: Stop) -> None:
    """Stop a run, keeping the first reason given. It ends once the workers with its batches have saved their trials."""
    with _locked(db, key) as (connection, queued):
        if queued and not queued.stop:
            connection.execute(queued_runs.update().filter_by(key=key).values(stop=codec.encode(why)))
            if connection.execute(batches.delete().filter_by(ticket=key, taken=False)).rowcount:
                _advance_if_idle(connection, key)


def close(db: Database, key: int, why: Stop | None) -> None:
    """Mark a queued run as ended."""
    with _locked(db, key) as (connection, queued):
        if queued:
            values = {"ended": True, "stop": why and codec.encode(why)}
            connection.execute(queued_runs.update().filter_by(key=key).values(values))


def active(db: Database, keys: Sequence[int]) -> set[int]:
    """Return the keys of those queued runs that have neither ended nor been stopped."""
    query = sa.select(queued_runs.c.key).where(
        queued_runs.c.key.in_(keys), ~queued_runs.c.ended, queued_runs.c.stop.is_(None)
    )
    with db.once() as connection:
        return set(connection.scalars(query))


def live_workers(connection: sa.Connection) -> int:
    """Return the number of workers with a recent heartbeat, or 1 if there is none."""
    return connection.scalar(sa.select(LIVE_WORKERS)) or 1


@contextmanager
def _locked(db: Database, key: int) -> Iterator[tuple[sa.Connection, QueuedRun | None]]:
    """Lock a queued run in a transaction. Yields None for the run if it has ended."""
    with db.write() as connection:
        row = connection.execute(
            queued_runs.select().filter_by(key=key, ended=False).with_for_update()
        ).first()
        yield connection, _queued_run(row) if row else None


def _queued_run(row: Any) -> QueuedRun:
    order, why = codec.decode(row.order, Order), row.stop and codec.decode(row.stop, Stop)
    return QueuedRun(
        row.key, row.team, row.run_id, order, row.begun_at is not None, row.ended, why, row.notes
    )


def _has_work(connection: sa.Connection, key: int) -> bool:
    return connection.scalar(sa.select(batches.c.key).filter_by(ticket=key).limit(1)) is not None


def _advance_if_idle(connection: sa.Connection, key: int) -> None:
    """Enqueue the job that advances the run, if it has no batch left."""
    if not _has_work(connection, key):
        defer(connection, "advance", {"ticket": key}, queue=COORDINATION)


def _split(trials: Sequence[Turn], size: int) -> list[list[Turn]]:
    """Cut trials into batches of about `size`. A pair stays in one batch, so that it can share replies."""
    groups: list[list[Turn]] = []
    for pair in in_pairs(trials):
        if not groups or len(groups[-1]) >= size:
            groups.append([])
        groups[-1] += pair
    return groups


def _queue(
    connection: sa.Connection, queued: QueuedRun, groups: Sequence[Sequence[Turn]], queue: str
) -> None:
    rows = [{"ticket": queued.key, **_batch_values(group)} for group in groups]
    keys = sorted(connection.scalars(batches.insert().returning(batches.c.key), rows))
    calls = ({"batch": key} for key in keys)
    defer(connection, "batch", *calls, queue=queue, priority=PRIORITIES[queued.order.priority])


def _batch_values(trials: Sequence[Turn]) -> dict[str, Any]:
    return {"trials": codec.encode(trials), "size": len(trials)}
