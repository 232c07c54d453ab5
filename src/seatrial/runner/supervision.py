"""Watches a run from beside its trials: the books, the clock, and whether anything still moves."""

import asyncio
from collections.abc import Coroutine, Iterable, Sequence
from typing import Any, TypeVar

from seatrial.core.errors import RunStopped
from seatrial.core.evaluation import ProgressListener
from seatrial.core.suite import Budget
from seatrial.runner.session import Session
from seatrial.runner.spending import Spending

T = TypeVar("T")

_BEAT_SECONDS = 1


def out_of_time(seconds: float) -> RunStopped:
    return RunStopped(f"The run used its {seconds:g} s.")


def stall_warning(budget: Budget, cases: Iterable[str]) -> str:
    under_way = ", ".join(sorted(set(cases))[:5])
    return f"Warning: no trial has finished for {budget.stall_seconds:g} s. Under way: {under_way!r}"


async def supervise(
    work: Coroutine[Any, Any, T], sessions: Sequence[Session], spending: Spending, watcher: ProgressListener
) -> T:
    """Raises `RunStopped` once the run's time is up, after the work has saved what it had."""
    budget, clock = sessions[0].suite.budget, asyncio.get_running_loop().time
    allowed = sessions[0].options.run_timeout or budget.run_seconds
    started = last_moved = clock()
    finished = 0
    task = asyncio.create_task(work)
    try:
        while not (await asyncio.wait([task], timeout=_BEAT_SECONDS))[0]:
            await spending.book()
            if allowed and clock() - started >= allowed:
                raise out_of_time(allowed)
            if (count := sum(session.endings.total() for session in sessions)) != finished:
                finished, last_moved = count, clock()
            elif clock() - last_moved >= budget.stall_seconds:
                last_moved = clock()
                under_way = (case for each in sessions for case in each.under_way.values())
                watcher.note(stall_warning(budget, under_way))
        return task.result()
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
        await spending.book()
