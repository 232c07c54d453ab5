"""Extend Procrastinate to survive a PostgreSQL restart, and to fetch only jobs that the worker has room for."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar, cast

import psycopg
from procrastinate import PsycopgConnector
from procrastinate.exceptions import ConnectorException
from procrastinate.jobs import Job
from procrastinate.manager import JobManager, NotificationCallback

from seatrial.team.workers.job_queue import COORDINATION, STARTS, TRIALS
from seatrial.team.workers.outages import log, warn_unreachable
from seatrial.team.workers.slots import Slots

T = TypeVar("T")

QUEUE_LIMITS = {STARTS: 2, COORDINATION: 2}
"""The most jobs at once from each queue. Slots limit the queue of trials."""
_POLL_SECONDS = 2


class Connector(PsycopgConnector):
    """Retries queries during an outage. Procrastinate's own connector stops the worker at the first failure."""

    outages = 0

    def __init__(self, url: str) -> None:
        super().__init__(conninfo=url, min_size=1, max_size=2, timeout=3, reconnect_timeout=3)

    async def execute_query_async(self, query: Any, **arguments: Any) -> None:
        await self._retry(partial(super().execute_query_async, query, **arguments))

    async def execute_query_one_async(self, query: Any, **arguments: Any) -> Any:
        return await self._retry(partial(super().execute_query_one_async, query, **arguments))

    async def execute_query_all_async(self, query: Any, **arguments: Any) -> Any:
        return await self._retry(partial(super().execute_query_all_async, query, **arguments))

    async def listen_notify(self, on_notification: Any, channels: Iterable[str]) -> None:
        await self._retry(partial(super().listen_notify, on_notification, channels))

    async def _retry(self, query: Callable[[], Awaitable[T]]) -> T:
        while True:
            try:
                return await query()
            except ConnectorException as error:
                if not isinstance(error.__cause__, psycopg.OperationalError):
                    raise
                self.outages += 1
                warn_unreachable("the queue", error.__cause__)
                await asyncio.sleep(1)


class Dispatcher(JobManager):
    """Fetches jobs only from the queues that have room, and tracks the jobs that this worker holds."""

    def __init__(self, connector: Connector, slots: Slots) -> None:
        super().__init__(connector)
        self._connector, self._slots = connector, slots
        self._held: dict[int | None, str] = {}
        self._outages_seen = 0
        self.drained = asyncio.Event()

    async def fetch_job(self, queues: Iterable[str] | None, worker_id: int) -> Job | None:
        """Wait for a job. If the worker is draining, wait until it holds no job and return None."""
        slots = self._slots
        while not slots.draining:
            slots.changed.clear()
            await self._requeue_unknown_jobs(worker_id)
            held = Counter(self._held.values())
            wanted = [queue for queue, most in QUEUE_LIMITS.items() if held[queue] < most]
            if job := await super().fetch_job(wanted + [TRIALS] * slots.has_room, worker_id):
                self._held[job.id] = job.queue
                if job.queue == TRIALS:
                    slots.starting = cast(int, job.task_kwargs["batch"])
                return job
            with suppress(TimeoutError):
                await asyncio.wait_for(slots.changed.wait(), _POLL_SECONDS)
        while self._held:
            slots.changed.clear()
            await slots.changed.wait()
        self.drained.set()
        return None

    async def finish_job(self, job: Job, *arguments: Any, **keywords: Any) -> None:
        await self._release(job, super().finish_job(job, *arguments, **keywords))

    async def retry_job(self, job: Job, *arguments: Any, **keywords: Any) -> None:
        await self._release(job, super().retry_job(job, *arguments, **keywords))

    async def listen_for_jobs(
        self, *, on_notification: NotificationCallback, queues: Iterable[str] | None = None
    ) -> None:
        async def wake(**notice: Any) -> None:
            self._slots.changed.set()
            await on_notification(**notice)

        await super().listen_for_jobs(on_notification=wake, queues=queues)

    async def _release(self, job: Job, ending: Awaitable[None]) -> None:
        try:
            await ending
        except ConnectorException:
            log.warning("Job %s went to another worker while this one was out of touch.", job.id)
        self._held.pop(job.id, None)
        if job.queue != TRIALS or self._slots.draining:
            self._slots.changed.set()

    async def _requeue_unknown_jobs(self, worker_id: int) -> None:
        """After an outage, requeue jobs that were assigned to this worker in a reply that never arrived."""
        if self._outages_seen != self._connector.outages:
            self._outages_seen, known = self._connector.outages, set(self._held)
            for job in await self.list_jobs_async(status="doing", worker_id=worker_id):
                if job.id not in known:
                    await self.retry_job(job)
