"""Write a host's trials and spending to the store, and its progress to Redis."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from time import monotonic

from seatrial.core.errors import PlatformError
from seatrial.core.score import Trial
from seatrial.runner.budget import Spending
from seatrial.runner.session import Session
from seatrial.store.runs import Totals
from seatrial.team.workers import run_queue
from seatrial.team.workers.live import RedisClient
from seatrial.team.workers.outages import retry_during_outage, retry_in_thread
from seatrial.team.workers.setup import BufferedNotes
from seatrial.team.workers.shared_rate_limit import SharedRateLimit

_SHARE_SECONDS = 0.25
_SHARES_PER_SAVE = 4
"""A commit costs far more than a trial in it, and all of a run's commits take one lock."""
_RECOUNT_SECONDS = 5


class TrialWriter:
    """Buffers finished trials and commits them together."""

    def __init__(
        self, sessions: Sequence[Session], spending: Spending, live: RedisClient, notes: BufferedNotes
    ) -> None:
        self._waiting: dict[Session, list[Trial]] = {session: [] for session in sessions}
        self._store, self._run_id = sessions[0].store, sessions[0].run.id
        self._spending, self._live, self._notes = spending, live, notes
        self._saving, self._next_save = asyncio.Lock(), asyncio.Event()
        self._retries_reported = 0
        self._workers, self._recount_at = 1, 0.0
        self._counting, self._sharing = asyncio.Lock(), asyncio.Lock()
        for session in sessions:
            for provider in session.trial_runner.providers.values():
                provider.shared = SharedRateLimit(provider, live, self._count_workers)

    def add(self, session: Session, trial: Trial) -> None:
        self._waiting[session].append(trial)

    async def keep_saving(self) -> None:
        task = asyncio.current_task()
        assert task
        while not task.cancelling():  # A library can swallow a cancel that comes as it connects.
            for _ in range(_SHARES_PER_SAVE):
                await asyncio.sleep(_SHARE_SECONDS)
                await self._share_spending()
            await self.save()

    async def next_save(self) -> None:
        """Wait for the next periodic save, so that small batches share a commit."""
        await self._next_save.wait()

    async def save(self) -> None:
        """Commit every trial that was added before this call."""
        async with self._saving:
            saved = self._next_save
            self._next_save = asyncio.Event()
            await self._share_spending()
            for session, waiting in self._waiting.items():
                if trials := waiting.copy():
                    totals = await retry_in_thread(self._commit, session.run.id, trials)
                    del waiting[: len(trials)]
                    await self._live.report(self._store.team, session.run.id, totals)
            if self._notes.unsent:
                await retry_in_thread(self._notes.send)
            retries = sum(
                each.retries for session in self._waiting for each in session.trial_runner.providers.values()
            )
            if further := retries - self._retries_reported:
                self._retries_reported = retries
                await self._live.report(self._store.team, self._run_id, call_retries=further)
            saved.set()

    async def _share_spending(self) -> None:
        async with self._sharing:
            if self._spending.unsaved:
                await retry_during_outage(self._spending.share)

    def _commit(self, run_id: str, trials: Sequence[Trial]) -> Totals:
        self._store.add_trials(run_id, trials)
        return self._store.totals(run_id)

    async def _count_workers(self) -> int:
        def count() -> int:
            with self._store.db.once() as connection:
                return run_queue.live_workers(connection)

        async with self._counting:
            if monotonic() > self._recount_at:
                with suppress(PlatformError):
                    self._workers = await asyncio.to_thread(count)
                self._recount_at = monotonic() + _RECOUNT_SECONDS
        return self._workers
