"""Define the workers' Procrastinate tasks: run a batch, advance a run, and recover lost jobs."""

import sqlalchemy as sa
from procrastinate import JobContext, RetryStrategy

from seatrial.core.errors import PlatformError
from seatrial.core.suite import Budget
from seatrial.runner.budget import out_of_time, stall_warning
from seatrial.runner.schedule import Turn
from seatrial.store import codec
from seatrial.store.database import Database
from seatrial.team.workers import coordinator, run_queue
from seatrial.team.workers.job_queue import COORDINATION, app, batches, queued_runs
from seatrial.team.workers.outages import log, retry_in_thread
from seatrial.team.workers.records import Stop
from seatrial.team.workers.slots import Slots

_MOST_ATTEMPTS = 20
_RETRY = RetryStrategy(wait=2)


# Task names and argument names are stored in queued jobs, so they must not change.
@app.task(name="batch", pass_context=True, retry=_RETRY)
async def run_batch(context: JobContext, batch: int) -> None:
    """Run one batch of trials. After too many attempts, stop its run."""
    slots: Slots = context.additional_context["slots"]
    db = slots.store.db
    try:
        if (taken := await retry_in_thread(run_queue.take, db, batch)) is None:
            return
        queued = taken.queued
        if context.job.attempts >= _MOST_ATTEMPTS:
            await retry_in_thread(run_queue.stop, db, queued.key, _too_many_attempts("a batch of its trials"))
        else:
            if context.job.attempts:
                log.info("Run %s: retrying batch %d.", queued.run_id, batch)
                await slots.live.report(queued.team, queued.run_id, batch_retries=1)
            try:
                await slots.run_batch(taken)
            except Exception:
                await slots.live.report(queued.team, queued.run_id, batch_errors=1)
                raise
    finally:
        slots.finish_starting(batch)
    await retry_in_thread(run_queue.finish, db, taken)


@app.task(name="advance", pass_context=True, retry=_RETRY)
async def advance(context: JobContext, ticket: int) -> None:
    """Queue the next trials of the queued run whose key is `ticket`, or end it."""
    slots: Slots = context.additional_context["slots"]
    why = _too_many_attempts("planning or gating it") if context.job.attempts >= _MOST_ATTEMPTS else None
    if ended := await retry_in_thread(coordinator.advance, slots.store, ticket, why):
        log.info("Run %s has ended.", ended.run_id)
        await slots.live.report(ended.team, ended.run_id)


def _too_many_attempts(what: str) -> Stop:
    return Stop.of(PlatformError(f"Workers failed {_MOST_ATTEMPTS} times at {what}. Their logs say why."))


# In one statement, so that two workers cannot both requeue a job. Just after a restart of PostgreSQL
# every worker looks dead, so they get a few seconds to send a heartbeat.
_REQUEUE = sa.text("""
    SELECT procrastinate_retry_job_v2(id, now(), NULL, NULL, NULL) FROM (
        SELECT job.id FROM procrastinate_jobs job
        LEFT JOIN procrastinate_workers worker ON worker.id = job.worker_id
        WHERE job.status = 'doing' AND pg_postmaster_start_time() < now() - interval '6 s'
            AND (worker.id IS NULL OR worker.last_heartbeat < now() - :silent * interval '1 s')
        FOR UPDATE OF job SKIP LOCKED
    ) lost
""")


@app.periodic(cron="* * * * * */3")
@app.task(name="upkeep", queue=COORDINATION, priority=10, pass_context=True)
def reap(context: JobContext, timestamp: int) -> None:
    """Requeue the jobs of lost workers and check each run's deadlines. One worker does this for all."""
    db = context.additional_context["slots"].store.db
    with db.once() as connection:
        if lost := connection.execute(_REQUEUE, {"silent": run_queue.SILENT_SECONDS}).rowcount:
            log.warning("Requeued %d jobs of workers that stopped responding.", lost)
    _check_deadlines(db)


def _check_deadlines(db: Database) -> None:
    """Stop runs that are out of time, and add a warning to those that have stalled."""
    query = sa.select(
        queued_runs.c.key, queued_runs.c.budget, queued_runs.c.begun_at, queued_runs.c.moved_at, sa.func.now()
    )
    with db.once() as connection:
        rows = connection.execute(
            query.where(~queued_runs.c.ended, queued_runs.c.begun_at.is_not(None))
        ).all()
    for key, stored, begun_at, moved_at, now in rows:
        budget = codec.decode(stored, Budget)
        if budget.run_seconds and (now - begun_at).total_seconds() >= budget.run_seconds:
            run_queue.stop(db, key, Stop.of(out_of_time(budget.run_seconds)))
        elif (now - moved_at).total_seconds() >= budget.stall_seconds and (cases := _under_way(db, key)):
            run_queue.note(db, key, stall_warning(budget, cases))


def _under_way(db: Database, key: int) -> list[str]:
    with db.once() as connection:
        taken = connection.scalars(sa.select(batches.c.trials).filter_by(ticket=key, taken=True)).all()
    return [case for trials in taken for _, (case, _) in codec.decode(trials, list[Turn])]
