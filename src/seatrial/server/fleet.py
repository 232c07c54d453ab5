"""The server's side of the workers' queue. It is imported only for a PostgreSQL store."""

import time
from collections.abc import AsyncIterator

from anyio import from_thread

from seatrial.core.run import Run
from seatrial.server.feed import Progress, follow
from seatrial.server.job import Order
from seatrial.server.queue import RunQueue
from seatrial.store.errors import NotFound
from seatrial.store.store import Store
from seatrial.team.workers import run_queue, submit
from seatrial.team.workers.app import has_queue
from seatrial.team.workers.live import Live
from seatrial.team.workers.run_queue import QueuedRun
from seatrial.team.workers.standing import QueuedRunStatus

_SECONDS_TO_ANSWER = 10
_QUIET_SECONDS = 0.5


class Fleet:
    """A `RunQueue`. Until a worker has joined the store, runs are made by `local`."""

    def __init__(self, store: Store, local: RunQueue) -> None:
        self._store, self._local = store, local
        self._live = Live()

    @property
    def has_workers(self) -> bool:
        return has_queue(self._store.db)

    def submit(self, order: Order) -> str:
        """Waits a while for a worker to set the run up, so that a refusal is the request's answer."""
        store = self._store.of_team(order.team)
        if not self.has_workers or (order.resume and not _ticket(store, order.resume)):
            return self._local.submit(order)
        if order.resume:
            run = submit.resume(store, store.find_run(order.resume), order.options)
        else:
            run = submit.submit_suite(store, order.suite, order.options)
        ticket = _wait(store, run.id, or_begun=True)
        if ticket.ended and not ticket.begun and ticket.stop:
            raise ticket.stop.error
        return run.id

    def cancel(self, team: str, run_id: str) -> None:
        store = self._store.of_team(team)
        if (ticket := _ticket(store, run_id)) and not ticket.ended:
            submit.cancel(store, run_id)
            _wait(store, run_id, or_begun=False)
        else:
            self._local.cancel(team, run_id)

    def close(self) -> None:
        self._local.close()

    async def follow(self, store: Store, run_id: str, after: int | None) -> AsyncIterator[Progress]:
        """Redis says when to look at the store. It is looked at now and then in any case."""
        async with self._live.changes(store.team, run_id, _QUIET_SECONDS) as changed:
            async for progress in follow(store, run_id, after, changed):
                yield progress

    def standing(self, store: Store, run: Run) -> QueuedRunStatus:
        """Call it from a route's thread, as it borrows the server's event loop to ask Redis."""
        if (ticket := _ticket(store, run.id)) is None:
            raise NotFound(f"Run {run.id} was not given to the workers.")
        totals, counts = from_thread.run(self._live.read, store.team, run.id)
        if totals is None or ticket.ended:
            totals = store.totals(run.id)
        run = store.find_run(run.id)  # After the ticket, so that it is no older.
        return QueuedRunStatus(run, ticket.begun, ticket.ended, ticket.stop, ticket.notes, totals, counts)


def _ticket(store: Store, run_id: str) -> QueuedRun | None:
    return run_queue.ticket_of(store.db, run_id) if has_queue(store.db) else None


def _wait(store: Store, run_id: str, *, or_begun: bool) -> QueuedRun:
    give_up_at = time.monotonic() + _SECONDS_TO_ANSWER
    while True:
        ticket = run_queue.ticket_of(store.db, run_id)
        assert ticket
        if ticket.ended or (or_begun and ticket.begun) or time.monotonic() > give_up_at:
            return ticket
        time.sleep(0.1)
