"""The job queue, which lives in the store's PostgreSQL database."""

import pkgutil
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

import procrastinate
import sqlalchemy as sa
from procrastinate.exceptions import ConnectorException
from procrastinate.jobs import Job
from procrastinate.manager import JobManager
from procrastinate.schema import SchemaManager

from seatrial.cluster import tasks
from seatrial.cluster.tables import metadata, tickets
from seatrial.core.errors import InputError, PlatformError
from seatrial.core.run import Run
from seatrial.store.database import Database
from seatrial.store.store import Store

TRIALS, STARTS, STEERING, CHORES = "trials", "starts", "steering", "default"
"""The queues. A worker keeps room for each, so that no kind of job waits behind another."""

app = procrastinate.App(connector=procrastinate.PsycopgConnector())
"""Holds the tasks. Only a worker connects it: everyone else goes through `defer`."""

Hook = Callable[[Store, Run], None]

_HOOK = "run_ended."
_deferring = JobManager(procrastinate.SyncPsycopgConnector())


def has_queue(db: Database) -> bool:
    if db.file:
        return False
    with db.read() as connection:
        return connection.dialect.has_table(connection, tickets.name)


def prepare_queue(db: Database) -> None:
    if db.file:
        raise InputError(
            f"Workers share a PostgreSQL store, and {db.name} is a file. Set SEATRIAL_STORE to "
            "postgresql://USER:PASSWORD@HOST/DATABASE, and SEATRIAL_ARTIFACTS to an s3:// URL."
        )
    if has_queue(db):
        return
    with db.lock("queue", wait=True):
        if not has_queue(db):
            with db.write() as connection:
                connection.exec_driver_sql(SchemaManager.get_schema().replace("%", "%%"))
                metadata.create_all(connection)


def defer(
    connection: sa.Connection, task: str, *calls: dict[str, Any], queue: str = CHORES, priority: int = 0
) -> None:
    """Queue a job for each set of arguments. They exist if, and only if, the transaction commits."""
    jobs = [
        Job(queue=queue, task_name=task, task_kwargs=call, priority=priority, lock=None, queueing_lock=None)
        for call in calls
    ]
    try:
        _deferring.batch_defer_jobs(jobs, connection=connection.connection.driver_connection)
    except ConnectorException as error:
        raise PlatformError(f"Cannot queue a job: {error.__cause__}") from error.__cause__


def store_of(context: procrastinate.JobContext) -> Store:
    """The worker's store. `of_team` gives it as a job's team sees it."""
    store: Store = context.additional_context["store"]
    return store


def on_run_ended(hook: Hook) -> Hook:
    """Have a worker call `hook` after each queued run has ended, in any way. It is retried if it raises."""

    @app.task(
        name=f"{_HOOK}{hook.__module__}.{hook.__name__}",
        pass_context=True,
        retry=procrastinate.RetryStrategy(max_attempts=8, exponential_wait=3),
    )
    def call(context: procrastinate.JobContext, team: str, run: str) -> None:
        store = store_of(context).of_team(team)
        hook(store, store.find_run(run))

    return hook


def announce_end(connection: sa.Connection, team: str, run_id: str) -> None:
    load_tasks()
    for name in app.tasks:
        if name.startswith(_HOOK):
            defer(connection, name, {"team": team, "run": run_id})


@cache
def load_tasks() -> None:
    for module in pkgutil.iter_modules(tasks.__path__):
        import_module(f"{tasks.__name__}.{module.name}")
