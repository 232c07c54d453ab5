"""Stream a run's progress from the store, whichever process is running it."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable

from seatrial.core.base import Record
from seatrial.core.run import Nearness, RunStatus
from seatrial.core.verdict import Decision
from seatrial.history.results import report_of
from seatrial.store.runs import Totals
from seatrial.store.store import Store
from seatrial.store.trials import TrialRow

_POLL_SECONDS = 0.05
_MOST_TRIALS = 500


class Progress(Record, frozen=True):
    status: RunStatus
    planned: int
    totals: Totals
    trials: list[TrialRow]
    """The trials that finished since the previous message."""
    verdict: Decision | None
    """Given in the last message, once the run has ended."""
    nearness: Nearness | None = None
    """How near a decision is, while the run adds extra trials."""


async def _poll_pause() -> None:
    await asyncio.sleep(_POLL_SECONDS)


async def follow(
    store: Store, run_id: str, after: int | None, pause: Callable[[], Awaitable[None]] = _poll_pause
) -> AsyncIterator[Progress]:
    """Yield a message at once and then one for each change, with the trials after number `after` or after now.

    It polls the store after each `pause`, since a run in another terminal shares nothing else with the server.
    """
    seen = None
    while True:
        position = await asyncio.to_thread(store.position_of, run_id)
        after = position.last_number if after is None else after
        if position != seen or position.ended:
            progress = await asyncio.to_thread(_progress, store, run_id, after)
            yield progress
            if progress.verdict:
                return
            after = progress.trials[-1].number if progress.trials else after
            if len(progress.trials) == _MOST_TRIALS:
                continue
            seen = position
        await pause()


def _progress(store: Store, run_id: str, after: int) -> Progress:
    # The run is read before its trials, so that one seen to have ended has no more to come.
    run = store.find_run(run_id)
    trials = store.trial_page(run_id, after=after, limit=_MOST_TRIALS)
    totals = store.totals(run_id)
    # The last trials do not wait for the verdict, which may take seconds.
    if run.status == "running" or trials:
        return Progress("running", run.planned, totals, trials, None, run.nearness)
    return Progress(run.status, run.planned, totals, trials, report_of(store, run).verdict.decision)
