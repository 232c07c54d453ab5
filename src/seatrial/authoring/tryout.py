"""Try cases on an agent in its sandbox, within the suite's budget, without storing a run."""

import os
from contextlib import AsyncExitStack

from seatrial.core.case import Case, CaseInfo
from seatrial.core.score import Trial
from seatrial.core.suite import Suite
from seatrial.runner.options import RunOptions
from seatrial.runner.project import LocalProject
from seatrial.runner.standalone import keep_within_budget
from seatrial.runner.trial.runner import HostContext, TrialRunner
from seatrial.store.location import local_paths
from seatrial.store.runs import add_spend
from seatrial.store.store import Store

_AT_ONCE = 4


async def open_tryout(
    stack: AsyncExitStack,
    suite: Suite,
    store: Store,
    used_usd: float = 0,
    *,
    options: RunOptions | None = None,
    host: HostContext | None = None,
) -> TrialRunner:
    """Boot the agent of a suite that has at least one case. The cost counts towards the monthly cap.

    `used_usd` is what the same command's earlier tryouts took out of the budget.
    """
    host = host or HostContext(LocalProject(suite.source.folder), tuple(local_paths(None)), os.environ)
    runner = TrialRunner(suite, options or RunOptions(concurrency=_AT_ONCE), host)

    @stack.push_async_callback
    async def close() -> None:
        await runner.close()
        if runner.meter.spent_usd:
            add_spend(store.db, "", runner.meter.spent_usd)

    keep_within_budget(runner.meter, suite, store.db, used_usd)
    await runner.boot()
    await runner.start(stack, store)
    return runner


async def try_case(runner: TrialRunner, case: Case) -> Trial:
    """Run and score one trial. Raises `RunStopped` once the budget is spent."""
    if runner.meter.halted:
        raise runner.meter.halted
    return await runner.trial(case, CaseInfo(case.id, ""), 0)
