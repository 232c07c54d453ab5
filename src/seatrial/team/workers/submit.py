"""Submit a run to the workers, resume it or cancel it."""

import secrets
from pathlib import Path

from msgspec.structs import replace

from seatrial.core.errors import Conflict, RunStopped
from seatrial.core.run import CANCELLED, Run
from seatrial.runner.options import RunOptions
from seatrial.store.store import Store
from seatrial.team.bundles.packing import pack
from seatrial.team.workers import run_queue
from seatrial.team.workers.coordinator import advance, ensure_run
from seatrial.team.workers.job_queue import prepare_queue
from seatrial.team.workers.records import Order, Priority, Stop

_CANCELLED = Stop.of(RunStopped(CANCELLED))


def submit(
    store: Store, order: Order, suite: str, agent: str | None = None, run_id: str | None = None
) -> Run:
    """Queue a run. It is listed at once under these names, with nothing planned until a worker sets it up.

    Calls that give the same `run_id` create one run.
    """
    prepare_queue(store.db)
    run_id = run_id or secrets.token_hex(6)
    with store.db.lock(repr(("submit", store.team, run_id)), wait=True):
        if run_queue.find(store.db, run_id) is None:
            ensure_run(store, run_id, suite, agent or suite, order.options.label)
            with store.db.write() as connection:
                run_queue.enqueue(connection, store.team, run_id, order)
    return store.find_run(run_id)


def submit_suite(
    store: Store, suite_file: str | Path, options: RunOptions, priority: Priority = "normal"
) -> Run:
    """Pack the project of a suite on this machine, and submit it."""
    packed, portable = pack(suite_file, options)
    return submit(store, Order(packed.send(store.artifacts), portable, priority), packed.suite_name)


def resume(store: Store, run: Run, given: RunOptions) -> Run:
    """Queue a run's missing trials, from the project as it was submitted."""
    queued = run_queue.find(store.db, run.id)
    if queued is None:
        raise Conflict(f"Run {run.id} was not made by workers. Resume it where it was started.")
    if run.status == "finished":
        raise Conflict(f"Run {run.id} is finished, so there is nothing to resume.")
    order = replace(queued.order, options=given.resuming(queued.order.options))
    with store.db.write() as connection:
        run_queue.enqueue(connection, store.team, run.id, order)
        # No worker sees the queued run before this, and whoever follows the run must not find it ended.
        store.update_run(replace(run, status="running", verdict=None, finished_at=None, stopped=None))
    return store.find_run(run.id)


def cancel(store: Store, run_id: str) -> None:
    """Stop a run and keep its finished trials. If no worker holds a batch of it, it has ended on return."""
    queued = run_queue.find(store.db, run_id)
    if queued is None or queued.ended:
        raise Conflict(f"The workers are not making run {run_id}. If a terminal is, stop it there.")
    run_queue.stop(store.db, queued.key, _CANCELLED)
    advance(store, queued.key)
