"""What one worker does for all, every few seconds: take up lost jobs, and watch each run's clock."""

import sqlalchemy as sa
from procrastinate import JobContext

from seatrial.core.suite import Budget
from seatrial.runner.budget import out_of_time, stall_warning
from seatrial.runner.schedule import Turn
from seatrial.store import codec
from seatrial.store.database import Database
from seatrial.team.workers import run_queue
from seatrial.team.workers.app import STEERING, app
from seatrial.team.workers.order import Stop
from seatrial.team.workers.outages import log
from seatrial.team.workers.tables import batches, tickets

# In one statement, so that two workers cannot both requeue a job. Just after a restart of PostgreSQL
# every worker looks silent, so they get a moment to speak.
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
@app.task(name="upkeep", queue=STEERING, priority=10, pass_context=True)
def upkeep(context: JobContext, timestamp: int) -> None:
    db = context.additional_context["slots"].store.db
    with db.once() as connection:
        if lost := connection.execute(_REQUEUE, {"silent": run_queue.SILENT_SECONDS}).rowcount:
            log.warning("Requeued %d jobs of workers that fell silent.", lost)
    _watch_clocks(db)


def _watch_clocks(db: Database) -> None:
    query = sa.select(tickets.c.key, tickets.c.budget, tickets.c.begun_at, tickets.c.moved_at, sa.func.now())
    with db.once() as connection:
        rows = connection.execute(query.where(~tickets.c.ended, tickets.c.begun_at.is_not(None))).all()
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
