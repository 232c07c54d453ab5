"""Submit the server's runs to the workers. Imported only for a PostgreSQL store."""

import time
from collections.abc import AsyncIterator

from anyio import from_thread

from seatrial.core.errors import NotFound
from seatrial.core.run import Run
from seatrial.server.feed import Progress, follow
from seatrial.server.job import RunJob
from seatrial.server.queue import RunQueue
from seatrial.store.store import Store
from seatrial.team.workers import run_queue, submit
from seatrial.team.workers.job_queue import has_queue
from seatrial.team.workers.live import RedisClient
from seatrial.team.workers.records import QueuedRunStatus
from seatrial.team.workers.run_queue import QueuedRun

_SECONDS_TO_ANSWER = 10
_QUIET_SECONDS = 0.5


class WorkerQueue:
    """A `RunQueue` backed by the workers. Until a worker has joined the store, runs go to `local`."""

    def __init__(self, store: Store, local: RunQueue) -> None:
        self._store, self._local = store, local
        self._live = RedisClient()

    @property
    def has_workers(self) -> bool:
        return has_queue(self._store.db)

    def submit(self, job: RunJob) -> str:
        """Queue the run and wait briefly for its setup, so that a setup error becomes the response."""
        store = self._store.of_team(job.team)
        if not self.has_workers or (job.resume and not _queued_run(store, job.resume)):
            return self._local.submit(job)
        if job.resume:
            run = submit.resume(store, store.find_run(job.resume), job.options)
        else:
            run = submit.submit_suite(store, job.suite, job.options)
        queued = _wait(store, run.id, or_begun=True)
        if queued.ended and not queued.begun and queued.stop:
            raise queued.stop.error
        return run.id

    def can_cancel(self, team: str, run_id: str) -> bool:
        queued = _queued_run(self._store.of_team(team), run_id)
        return bool(queued and not queued.ended) or self._local.can_cancel(team, run_id)

    def cancel(self, team: str, run_id: str) -> None:
        store = self._store.of_team(team)
        if (queued := _queued_run(store, run_id)) and not queued.ended:
            submit.cancel(store, run_id)
            _wait(store, run_id, or_begun=False)
        else:
            self._local.cancel(team, run_id)

    def close(self) -> None:
        self._local.close()

    async def follow(self, store: Store, run_id: str, after: int | None) -> AsyncIterator[Progress]:
        """Stream a run's progress, reading the store when Redis announces a change and periodically anyway."""
        async with self._live.changes(store.team, run_id, _QUIET_SECONDS) as changed:
            async for progress in follow(store, run_id, after, changed):
                yield progress

    def status(self, store: Store, run: Run) -> QueuedRunStatus:
        """Return a queued run's status. Call it from a route's thread: it asks Redis on the server's event loop."""
        if (queued := _queued_run(store, run.id)) is None:
            raise NotFound(f"Run {run.id} was not given to the workers.")
        totals, counts = from_thread.run(self._live.read, store.team, run.id)
        if totals is None or queued.ended:
            totals = store.totals(run.id)
        run = store.find_run(run.id)  # Read after the queue's entry, so that it is no older.
        return QueuedRunStatus(run, queued.begun, queued.ended, queued.stop, queued.notes, totals, counts)


def _queued_run(store: Store, run_id: str) -> QueuedRun | None:
    return run_queue.find(store.db, run_id) if has_queue(store.db) else None


def _wait(store: Store, run_id: str, *, or_begun: bool) -> QueuedRun:
    give_up_at = time.monotonic() + _SECONDS_TO_ANSWER
    while True:
        queued = run_queue.find(store.db, run_id)
        assert queued
        if queued.ended or (or_begun and queued.begun) or time.monotonic() > give_up_at:
            return queued
        time.sleep(0.1)
