"""Enqueue due background jobs and run them with retries. Any number of servers may share a store."""

import logging
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from typing import Any

import sqlalchemy as sa

from seatrial.core.errors import InputError, SeatrialError
from seatrial.server.automation import alert_rules, alerts, pushes, run_subscriptions, schedules, statuses
from seatrial.server.automation.jobs import BackgroundJob, delete_old
from seatrial.server.registry import Registry
from seatrial.store import codec
from seatrial.store.schema import duties
from seatrial.store.store import Store
from seatrial.team.workers.job_queue import prepare_queue

JOB_TYPES: dict[str, type[BackgroundJob]] = {
    job_type.kind: job_type
    for job_type in (
        *(
            alerts.DeliverAlert,
            alert_rules.CheckRunForAlerts,
            pushes.EvaluateCommit,
            statuses.PostVerdict,
            statuses.PostRefusal,
        ),
        *(schedules.RunSchedule, schedules.CheckScheduledRun),
    )
}
_AT_ONCE = 3
"""The limit for each kind of job, so that no alert waits behind a slow fetch or capture."""
_FIRST_WAIT_SECONDS = 2
_LONGEST_WAIT_SECONDS = 3600

_log = logging.getLogger("seatrial.server")


class Scheduler:
    def __init__(self, store: Store, registry: Registry) -> None:
        prepare_queue(store.db)
        self._store, self._registry = store, registry
        self._under_way: dict[str, str] = {}

    @contextmanager
    def running(self) -> Iterator[None]:
        """Run the periodic work in threads during the block. A job cut short by shutdown is retried later."""
        store, registry, stop = self._store, self._registry, threading.Event()
        rounds: list[tuple[float, Callable[[], None]]] = [
            (0.25, self._start_due),
            (1, partial(run_subscriptions.enqueue_for_changed_runs, store)),
            (5, partial(schedules.enqueue_due_schedules, store, registry)),
            (3, partial(alert_rules.check_runs, store, registry)),
            (60, partial(alert_rules.check_judges_and_suites, store, registry)),
            (30, partial(run_subscriptions.enqueue_for_changed_verdicts, store, statuses.PostVerdict)),
            (3600, partial(delete_old, store.db)),
        ]
        for seconds, work in rounds:
            threading.Thread(target=self._repeat, args=[work, seconds, stop], daemon=True).start()
        try:
            yield
        finally:
            stop.set()

    def due(self) -> list[tuple[str, str]]:
        """Return the key and kind of the oldest due jobs of each kind."""
        turn = sa.func.row_number().over(partition_by=duties.c.kind, order_by=duties.c.due_at).label("turn")
        waiting = (
            sa.select(duties.c.key, duties.c.kind, turn).where(duties.c.due_at <= sa.func.now()).subquery()
        )
        query = sa.select(waiting.c.key, waiting.c.kind).where(
            waiting.c.turn <= 50, waiting.c.kind.in_(JOB_TYPES)
        )
        with self._store.db.read() as connection:
            return [(key, kind) for key, kind in connection.execute(query)]

    def attempt(self, key: str) -> None:
        """Make one attempt at a job, unless another server has it or it is no longer due."""
        db = self._store.db
        with db.lock(f"duty {key}", wait=False) as won:
            if won and (row := self._take(key)) and (succeeded := self._perform(row)) is not None:
                ending = duties.update().filter_by(key=key)
                with db.write() as connection:
                    connection.execute(ending.values(due_at=None, body=None, failed=not succeeded))

    def _take(self, key: str) -> Any:
        """Claim a due job. Its next attempt is scheduled first, in case this process dies."""
        wait = sa.func.least(_FIRST_WAIT_SECONDS * sa.func.power(3, duties.c.attempts), _LONGEST_WAIT_SECONDS)
        booked = {"attempts": duties.c.attempts + 1, "due_at": sa.func.now() + wait * timedelta(seconds=1)}
        still_due = duties.update().where(duties.c.key == key, duties.c.due_at <= sa.func.now())
        with self._store.db.write() as connection:
            return connection.execute(still_due.values(booked).returning(duties)).first()

    def _perform(self, row: Any) -> bool | None:
        """Run a job and return whether it succeeded, or None if it is to be retried."""
        store, about = self._store.of_team(row.team), {"team": row.team, "duty": row.key}
        job = codec.decode(row.body, JOB_TYPES[row.kind])
        try:
            job.perform(store, self._registry, row.key)
        except Exception as error:
            if not isinstance(error, InputError) and row.attempts < job.most_attempts:
                _log.warning("%s will be tried again: %s", row.kind, self._redacted_error(error), extra=about)
                return None
            _log.error("%s has failed: %s", row.kind, self._redacted_error(error), extra=about)
            why = (
                self._redacted_error(error)
                if isinstance(error, SeatrialError)
                else "The server's log has the cause."
            )
            job.give_up(store, self._registry, row.key, why)
            return False
        return True

    def _start_due(self) -> None:
        for key, kind in self.due():
            if key not in self._under_way and list(self._under_way.values()).count(kind) < _AT_ONCE:
                self._under_way[key] = kind
                threading.Thread(target=self._attempt_in_thread, args=[key], daemon=True).start()

    def _attempt_in_thread(self, key: str) -> None:
        self._logging_errors(partial(self.attempt, key))
        del self._under_way[key]

    def _repeat(self, work: Callable[[], None], seconds: float, stop: threading.Event) -> None:
        while not stop.is_set():
            stop.wait(seconds if self._logging_errors(work) else max(seconds, 5))

    def _logging_errors(self, work: Callable[[], None]) -> bool:
        try:
            work()
        except Exception as error:
            _log.error("Background work failed, and will be tried again: %s", self._redacted_error(error))
            return False
        return True

    def _redacted_error(self, error: Exception) -> str:
        text = str(error) if isinstance(error, SeatrialError) else "".join(traceback.format_exception(error))
        return self._registry.automation.redacted(text)
