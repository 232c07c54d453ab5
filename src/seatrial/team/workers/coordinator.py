"""Queue more trials for a run that has none outstanding, or record its verdict. Reads only the store."""

from contextlib import suppress
from datetime import UTC, datetime

from seatrial.core.base import digest
from seatrial.core.errors import NotFound, SeatrialError
from seatrial.core.run import AgentInfo, Run, RunStatus
from seatrial.runner.schedule import Schedule, end_run
from seatrial.store.store import Store
from seatrial.team.workers import run_queue
from seatrial.team.workers.outages import is_outage
from seatrial.team.workers.records import Stop
from seatrial.team.workers.run_queue import QueuedRun
from seatrial.verdict.evaluate import finalize_run


def baseline_run_id(run_id: str) -> str:
    """Return the id of the baseline that runs alongside this run. Every setup gets the same id."""
    return digest([run_id, "baseline"])[:12]


def ensure_run(store: Store, run_id: str, suite: str, agent: str, label: str | None = None) -> Run:
    """Return the run with this id, creating it with no cases if it is not in the store."""
    with suppress(NotFound):
        if (found := store.find_run(run_id)).id == run_id:
            return found
    run = Run(run_id, suite, AgentInfo(agent, kind="unknown"), datetime.now(UTC), planned=0, label=label)
    store.create_run(run, (), None)
    return run


def advance(store: Store, key: int, failure: Stop | None = None) -> QueuedRun | None:
    """Queue an idle run's next trials, or end it. Returns the queued run if it ended, as a `failure` forces."""
    if (queued := run_queue.find_idle(store.db, key)) is None:
        return None
    store = store.of_team(queued.team)
    run = store.find_run(queued.run_id)
    try:
        if why := failure or queued.stop:
            _end(store, queued, run, "interrupted", why)
            return queued
        cases = [case.id for case in store.cases_of(run.id)]
        schedule = Schedule(store, run, cases)
        if batch := list(schedule.next_batch(queued.order.options.slots) or ()):
            run_queue.queue_trials(store.db, key, batch)
            return None
        _end(store, queued, run, schedule.status, None)
    except SeatrialError as error:
        if is_outage(error):
            raise
        _end(store, queued, run, "interrupted", Stop.of(error))
    return queued


def _end(store: Store, queued: QueuedRun, run: Run, status: RunStatus, why: Stop | None) -> None:
    stopped = str(why.error) if why else None
    with suppress(NotFound):
        end_run(store, store.find_run(baseline_run_id(run.id)), status, stopped)
    run = end_run(store, run, status, stopped)
    if run.planned and (why is None or why.kind == "limit"):
        finalize_run(store, run)
    run_queue.close(store.db, queued.key, why)
