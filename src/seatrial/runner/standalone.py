"""Score traces and call models outside a run, as `rescore` does, within the suite's budget."""

import os
from contextlib import AsyncExitStack
from pathlib import Path

from seatrial.core.errors import RunStopped
from seatrial.core.suite import LOCAL, Suite
from seatrial.files.project import find_project, shared_folders
from seatrial.files.survey import survey
from seatrial.providers.client import Client
from seatrial.providers.provider import Meter
from seatrial.providers.upstream import Upstream
from seatrial.runner.budget import spent_in_words, why_month_is_over, why_unpriced
from seatrial.runner.project import ProjectSource
from seatrial.runner.scorers import open_scoring
from seatrial.runner.trial.environment import add_suspects
from seatrial.scoring.scoring import Scoring
from seatrial.store.database import Database
from seatrial.store.runs import add_spend, monthly_spend
from seatrial.store.store import Store


async def open_own_scoring(
    stack: AsyncExitStack, project: ProjectSource, suite: Suite, store: Store, run_id: str
) -> tuple[Scoring, Upstream]:
    """Build scoring for traces that already exist, so with no gateway."""
    upstream = open_upstream(stack, project, suite, store, run_id)
    found = [survey(find_project(Path(suite.source.folder)))] if _may_read_files(project, suite) else []
    add_suspects(upstream.store_scrubber, suite, project.read_environment(suite, os.environ), found)
    if not suite.judge and suite.embeddings.model.startswith(LOCAL):
        upstream.meter.halted = None  # Fixed checks need no money, so a spent month does not stop them.
    return await open_scoring(stack, project, suite, store, Client(upstream)), upstream


def _may_read_files(project: ProjectSource, suite: Suite) -> bool:
    has_scorers = any(case.scorers for case in suite.cases)
    return has_scorers and not project.boundary and Path(suite.source.folder) not in shared_folders()


def open_upstream(
    stack: AsyncExitStack, project: ProjectSource, suite: Suite, store: Store, run_id: str
) -> Upstream:
    """Connect to the user's providers. The cost is recorded under `run_id`, for the monthly cap."""
    environment = project.read_environment(suite, os.environ)
    upstream = Upstream(
        environment.host_env, suite.providers, suite.prices, environment.secrets, suite.source.folder
    )
    keep_within_budget(upstream.meter, suite, store.db)

    @stack.push_async_callback
    async def close() -> None:
        await upstream.close()
        if upstream.meter.spent_usd:
            add_spend(store.db, run_id, upstream.meter.spent_usd)

    return upstream


def keep_within_budget(meter: Meter, suite: Suite, db: Database, used_usd: float = 0) -> None:
    """Halt the meter once it passes one run's budget, of which `used_usd` is gone, or the monthly cap."""
    budget = suite.budget
    key, cap = ("run_usd", budget.run_usd) if budget.run_usd else ("approval_usd", budget.approval_usd)
    earlier = monthly_spend(db) if budget.monthly_usd else 0

    def over() -> str | None:
        unpriced = why_unpriced([meter], bool(budget.run_usd or budget.monthly_usd))
        if reason := unpriced or why_month_is_over(budget, earlier + meter.spent_usd):
            return reason
        if meter.counted_usd and used_usd + meter.counted_usd >= cap:
            spent, advice = spent_in_words(used_usd + meter.spent_usd, meter.assumed_usd, [meter])
            return f"This command {spent}, and budget.{key} is ${cap:g}. Raise that.{advice}"
        return None

    def check() -> None:
        if reason := over():
            meter.halted = RunStopped(reason)

    meter.on_spend = check
    check()
