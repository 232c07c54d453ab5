"""Start a worker, and drain it on a signal."""

import asyncio
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, suppress
from importlib import import_module

from procrastinate.exceptions import ConnectorException

from seatrial.store.location import locate
from seatrial.store.store import open_store
from seatrial.team.bundles.quotas import read_quotas
from seatrial.team.workers import tasks  # noqa: F401  Registers the tasks with `app`.
from seatrial.team.workers.dispatch import QUEUE_LIMITS, Connector, Dispatcher
from seatrial.team.workers.job_queue import app, prepare_queue
from seatrial.team.workers.live import RedisClient
from seatrial.team.workers.monitor import monitored
from seatrial.team.workers.outages import log, with_timeouts
from seatrial.team.workers.slots import Slots

_HEARTBEAT_SECONDS = 3
_FORGOTTEN_SECONDS = 3600
_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_OWN_THREADS = 8
"""Threads for the batches' database calls, in addition to one for each other job."""
_JOBS_PER_SLOT = 4
"""A batch whose trials have ended is still a job until they are saved."""


async def work(concurrency: int) -> None:
    """Run jobs until SIGTERM or Ctrl-C, which lets the trials under way finish. A second signal stops at once."""
    read_quotas(os.environ)  # So that a bad file stops the worker, and not each run.
    asyncio.get_running_loop().set_default_executor(
        ThreadPoolExecutor(sum(QUEUE_LIMITS.values()) + _OWN_THREADS)
    )
    database = locate(None, None).database
    async with AsyncExitStack() as stack:
        store = stack.enter_context(
            open_store(with_timeouts(database) if isinstance(database, str) else None)
        )
        prepare_queue(store.db)
        stack.enter_context(monitored(store))
        import_module("seatrial.analysis.planner")  # Now, so that no verdict waits for numpy and scipy.
        live = RedisClient()
        stack.push_async_callback(live.close)
        slots = Slots(store, live, concurrency, os.environ | store.location.variables)
        stack.push_async_callback(slots.close)
        stack.callback(asyncio.create_task(slots.close_idle_hosts()).cancel)
        connector = Connector(str(store.location.database))
        app.connector = connector
        app.job_manager = dispatcher = Dispatcher(connector, slots)
        await stack.enter_async_context(app.open_async())
        taking = asyncio.create_task(_take_jobs(slots, concurrency))
        _drain_on_signal(slots)
        log.info("Taking jobs from %s, %d trials at once.", store.db.name, concurrency)
        # Procrastinate stops its heartbeat when told to stop, so it is told only once it holds nothing.
        drained = asyncio.create_task(dispatcher.drained.wait())
        await asyncio.wait([taking, drained], return_when=asyncio.FIRST_COMPLETED)
        taking.cancel()
        with suppress(asyncio.CancelledError):
            await taking


async def _take_jobs(slots: Slots, concurrency: int) -> None:
    while True:
        try:
            await app.run_worker_async(
                concurrency=concurrency * _JOBS_PER_SLOT + sum(QUEUE_LIMITS.values()),
                install_signal_handlers=False,
                abort_job_polling_interval=_FORGOTTEN_SECONDS,  # Runs are stopped through `run_queue.stop`.
                delete_jobs="always",
                update_heartbeat_interval=_HEARTBEAT_SECONDS,
                stalled_worker_timeout=_FORGOTTEN_SECONDS,
                additional_context={"slots": slots},
            )
        except ConnectorException as error:
            log.warning("Reconnecting to the queue: %s", error.__cause__)
            await asyncio.sleep(1)


def _drain_on_signal(slots: Slots) -> None:
    def drain() -> None:
        log.info("Draining: the trials under way will finish. Signal again to stop at once.")
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        slots.drain()

    for number in _SIGNALS:
        asyncio.get_running_loop().add_signal_handler(number, drain)
