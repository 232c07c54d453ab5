"""Report Prometheus metrics on runs, the workers' queue and background jobs, read from the store at each scrape."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa
from prometheus_client.core import GaugeMetricFamily, Metric

from seatrial.store.database import Database
from seatrial.store.schema import duties, runs, spend
from seatrial.team.workers.job_queue import batches, has_queue, queued_runs
from seatrial.team.workers.run_queue import LIVE_WORKERS


class StoreMetrics:
    def __init__(self, db: Database) -> None:
        self._db = db

    def collect(self) -> Iterator[Metric]:
        queued = has_queue(self._db)
        with self._db.read() as connection:
            gauges = [*_of_results(), *(_of_queue() if queued else ())]
            gauges += _of_background_jobs() if connection.dialect.has_table(connection, duties.name) else ()
            for name, meaning, query in gauges:
                rows = connection.execute(query)
                gauge = GaugeMetricFamily(f"seatrial_{name}", meaning, labels=list(rows.keys())[:-1])
                for *labels, value in rows:
                    gauge.add_metric(
                        [str(each).encode(errors="replace").decode() for each in labels], float(value or 0)
                    )
                yield gauge


_Gauge = tuple[str, str, Any]
"""The query's last column is the value, and the others are labels."""


def _of_results() -> Iterator[_Gauge]:
    now, verdict = (
        datetime.now(UTC),
        sa.func.coalesce(runs.c.verdict, sa.literal_column("'none'")).label("verdict"),
    )
    recent = sa.select(runs.c.team, verdict, sa.func.count()).where(
        runs.c.visible, runs.c.started_at > now - timedelta(days=1)
    )
    yield "recent_runs", "Runs that started in the last day.", recent.group_by(runs.c.team, verdict)
    spent = sa.select(spend.c.team, sa.func.sum(spend.c.usd)).where(spend.c.day >= now.date().replace(day=1))
    yield "month_spend_dollars", "Spent on models in this calendar month.", spent.group_by(spend.c.team)


def _of_queue() -> Iterator[_Gauge]:
    yield (
        "queue_depth",
        "Trials that wait or are under way.",
        sa.select(sa.func.sum(sa.func.greatest(batches.c.size, 1))),
    )
    yield (
        "queue_runs",
        "Runs that wait or are under way.",
        sa.select(sa.func.count()).where(~queued_runs.c.ended),
    )
    still = sa.select(sa.extract("epoch", sa.func.now() - sa.func.min(queued_runs.c.moved_at))).where(
        ~queued_runs.c.ended
    )
    yield "queue_still_seconds", "The longest that one of those runs has made no progress.", still
    yield "workers", "Workers that are alive.", sa.select(LIVE_WORKERS)


def _of_background_jobs() -> Iterator[_Gauge]:
    counts = sa.select(duties.c.kind, sa.func.count()).group_by(duties.c.kind)
    yield (
        "duties_open",
        "Background jobs (schedules, commits, statuses and alerts) that are not done yet.",
        counts.where(duties.c.due_at.is_not(None)),
    )
    yield (
        "duties_failed",
        "Background jobs that failed for good and have not been deleted yet.",
        counts.where(duties.c.failed),
    )
