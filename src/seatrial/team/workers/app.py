"""The job queue, which lives in the store's PostgreSQL database."""

from typing import Any

import procrastinate
import sqlalchemy as sa
from procrastinate.exceptions import ConnectorException
from procrastinate.jobs import Job
from procrastinate.manager import JobManager
from procrastinate.schema import SchemaManager

from seatrial.core.errors import InputError, PlatformError
from seatrial.store.database import Database
from seatrial.team.workers.tables import metadata, tickets

TRIALS, STARTS, STEERING = "trials", "starts", "steering"
"""The queues. A worker keeps room for each, so that no kind of job waits behind another."""

app = procrastinate.App(connector=procrastinate.PsycopgConnector())
"""Holds the tasks. Only a worker connects it: everyone else goes through `defer`."""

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
    connection: sa.Connection, task: str, *calls: dict[str, Any], queue: str, priority: int = 0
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
