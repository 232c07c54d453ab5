"""Set up the Procrastinate job queue and its companion tables in the store's PostgreSQL database."""

from typing import Any

import procrastinate
import sqlalchemy as sa
from procrastinate.exceptions import ConnectorException
from procrastinate.jobs import Job
from procrastinate.manager import JobManager
from procrastinate.schema import SchemaManager

from seatrial.core.errors import InputError, PlatformError
from seatrial.store.database import Database
from seatrial.store.schema import AnyText, runs

TRIALS, STARTS, COORDINATION = "trials", "starts", "steering"
"""The stored names of the queues. A worker keeps room for each, so that no kind of job waits behind another."""

app = procrastinate.App(connector=procrastinate.PsycopgConnector())
"""Holds the tasks. Only a worker connects it: other processes enqueue through `defer`."""

_deferring = JobManager(procrastinate.SyncPsycopgConnector())

metadata = sa.MetaData()

# One row for each submitted run. Resuming replaces the row, which voids the old row's jobs.
# Results are not kept here, but in the store's own tables.
# It holds what a resume needs, so it lasts until its run is pruned.
queued_runs = sa.Table(
    "queue_tickets",
    metadata,
    sa.Column("key", sa.BigInteger, primary_key=True),
    sa.Column("team", AnyText, nullable=False),
    sa.Column("run_id", AnyText, nullable=False),
    sa.Column("order", sa.LargeBinary, nullable=False),
    sa.Column("ended", sa.Boolean, nullable=False, default=False),
    sa.Column("stop", sa.LargeBinary),
    sa.Column("notes", sa.ARRAY(AnyText), nullable=False, default=[]),
    sa.Column("budget", sa.LargeBinary),
    # Set, with `budget`, once a worker has set the run up.
    sa.Column("begun_at", sa.DateTime(timezone=True)),
    # When it last made progress.
    sa.Column("moved_at", sa.DateTime(timezone=True), nullable=False, default=sa.func.now()),
    sa.UniqueConstraint("team", "run_id"),
    sa.ForeignKeyConstraint(["team", "run_id"], [runs.c.team, runs.c.id], ondelete="CASCADE"),
    sa.Index("queue_tickets_open", "key", postgresql_where=sa.text("NOT ended")),
)

# The work that a run is waiting for. A row is deleted once its trials are in the store.
batches = sa.Table(
    "queue_batches",
    metadata,
    sa.Column("key", sa.BigInteger, primary_key=True),
    # The key of its queued run.
    sa.Column("ticket", sa.ForeignKey(queued_runs.c.key, ondelete="CASCADE"), nullable=False, index=True),
    sa.Column("trials", sa.LargeBinary, nullable=False),
    sa.Column("size", sa.Integer, nullable=False),
    sa.Column("taken", sa.Boolean, nullable=False, default=False),
)


def has_queue(db: Database) -> bool:
    """Return whether the queue's tables exist."""
    if db.file:
        return False
    with db.read() as connection:
        return connection.dialect.has_table(connection, queued_runs.name)


def prepare_queue(db: Database) -> None:
    """Create the queue's tables if they are missing. Raises `InputError` for a SQLite store."""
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
