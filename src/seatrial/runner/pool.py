"""Run a run's trials concurrently on this machine, and commit them."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from time import monotonic

from seatrial.core.errors import RunStopped
from seatrial.core.evaluation import ProgressListener
from seatrial.core.run import RunStatus
from seatrial.core.score import Trial
from seatrial.providers.sharing import Pairs
from seatrial.runner.budget import Spending
from seatrial.runner.concurrency import Concurrency
from seatrial.runner.schedule import GRACE_SECONDS, Schedule, Turn, in_pairs, run_turn
from seatrial.runner.session import Session
from seatrial.runner.trial.runner import Spoilt

_GROUP_SECONDS = 0.04
"""A commit costs about a millisecond, however few trials it holds."""
_MOST_WAITING = 2000
_TICK_SECONDS = 0.05
_PLANNING_SECONDS = 0.25
"""How often idle slots are refilled. Quicker trials lose too little by waiting for their round to end."""


async def run_trials(
    sessions: Sequence[Session], spending: Spending, progress: ProgressListener
) -> RunStatus:
    """Run every trial that the run still needs, and return the status that it ends with."""
    candidate, pool = sessions[0], TrialPool(sessions, spending, progress)
    schedule = Schedule(candidate.store, candidate.run, candidate.cases)

    def next_batch(*, ahead: bool) -> Iterable[Turn] | None:
        with candidate.trial_runner.meter.stall():
            batch = schedule.next_batch(pool.limit, ahead=ahead)
        if batch and schedule.nearness:
            progress.adding(candidate.run, schedule.nearness)
        return batch

    while batch := next_batch(ahead=False):
        await pool.run(batch, lambda: next_batch(ahead=True) or ())
    return schedule.status


class TrialPool:
    """Keeps as many trials under way as the user asked for, or else as `Concurrency` allows."""

    def __init__(self, sessions: Sequence[Session], spending: Spending, progress: ProgressListener) -> None:
        self._sessions, self._progress = sessions, progress
        runners, options = [each.trial_runner for each in sessions], sessions[0].options
        self._concurrency = (
            None if options.concurrency or options.live else Concurrency(runners, spending.left)
        )
        self._fixed = runners[0].trials_at_once
        self._workers: set[asyncio.Task[None]] = set()
        self._working = 0
        self._waiting: Iterator[tuple[Turn, Pairs | None]] | None = None
        self._again: deque[Turn] = deque()
        self._has_noted = False
        self._longest_seconds = 0.0

    @property
    def limit(self) -> int:
        return self._concurrency.limit if self._concurrency else self._sessions[0].options.slots

    @property
    def _wanted(self) -> int:
        return self._concurrency.wanted if self._concurrency else self._fixed

    async def run(self, turns: Iterable[Turn], more: Callable[[], Iterable[Turn]] = tuple) -> None:
        """Start trials in order until none is left. However this ends, each finished trial is committed first.

        `more` gives further trials for slots that fall idle while others are still under way.
        """
        self._writers = [_writer(session, self._progress) for session in self._sessions]
        writing = [asyncio.create_task(writer.write_until_closed()) for writer in self._writers]
        self._pairs = Pairs()
        self._queue(turns)
        try:
            await self._supervise(writing, more)
        except RunStopped:
            self._waiting = None
            self._fixed, self._concurrency = 0, None
            if self._workers:
                await asyncio.wait(self._workers, timeout=GRACE_SECONDS)
            raise
        finally:
            for worker in self._workers:
                worker.cancel()
            await asyncio.gather(*self._workers, return_exceptions=True)
            self._pairs.close()
            for writer in self._writers:
                writer.close()
            await asyncio.gather(*writing)

    def _queue(self, turns: Iterable[Turn]) -> None:
        pairs = self._pairs
        self._waiting = ((turn, pairs if group[1:] else None) for group in in_pairs(turns) for turn in group)

    async def _supervise(
        self, writing: Sequence["asyncio.Task[None]"], more: Callable[[], Iterable[Turn]]
    ) -> None:
        planned_at, updated_at = monotonic(), monotonic()
        while self._workers or self._waiting or self._again:
            now = monotonic()
            if self._concurrency and now - updated_at >= _TICK_SECONDS:
                self._concurrency.update(self._working)
                updated_at = now
            is_idle = not self._waiting and self._working < self._wanted
            if is_idle and min(now - planned_at, self._longest_seconds / 2) >= _PLANNING_SECONDS:
                if turns := list(more()):
                    self._queue(turns)
                planned_at = monotonic()
            while (self._waiting or self._again) and self._working < self._wanted:
                self._working += 1
                self._workers.add(asyncio.create_task(self._work()))
            ended, _ = await asyncio.wait(
                [*self._workers, *writing], timeout=_TICK_SECONDS, return_when=asyncio.FIRST_COMPLETED
            )
            self._workers -= ended
            for task in ended:
                task.result()

    async def _work(self) -> None:
        worker = asyncio.current_task()
        try:
            while self._working <= self._wanted and (taken := self._take()):
                side, (case, _) = taken[0]
                session, began = self._sessions[side], monotonic()
                session.under_way[worker] = case
                try:
                    trial = await run_turn(self._sessions, *taken)
                except Spoilt:
                    self._run_again(taken[0])
                    continue
                finally:
                    del session.under_way[worker]
                self._longest_seconds = max(self._longest_seconds, (trial.trace.latency_ms or 0) / 1000)
                if self._concurrency:
                    self._concurrency.finished(trial, began)
                await self._writers[side].add(trial)
        finally:
            self._working -= 1

    def _take(self) -> tuple[Turn, Pairs | None] | None:
        if self._waiting and (taken := next(self._waiting, None)):
            return taken
        self._waiting = None
        return (self._again.popleft(), None) if self._again else None

    def _run_again(self, turn: Turn) -> None:
        self._again.append(turn)
        if not self._has_noted:
            self._has_noted = True
            self._progress.note(
                "Trials were slowing each other down. Those that it made late will run again."
            )


def _writer(session: Session, progress: ProgressListener) -> "TrialWriter":
    def committed(trials: Sequence[Trial]) -> None:
        session.endings.update(trial.trace.ending for trial in trials)
        progress.committed(session.run, trials)

    return TrialWriter(session.commit, committed)


class TrialWriter:
    """Commits finished trials in groups, off the event loop. A failure raises in `write_until_closed`."""

    def __init__(
        self, commit: Callable[[Sequence[Trial]], object], committed: Callable[[Sequence[Trial]], None]
    ):
        self._commit = commit
        self._committed = committed
        self._waiting: list[Trial] = []
        self._work = asyncio.Event()
        self._room = asyncio.Event()
        self._closed = asyncio.Event()

    async def add(self, trial: Trial) -> None:
        """Queue a trial, and hold the caller back if the store is far behind."""
        self._waiting.append(trial)
        self._work.set()
        if len(self._waiting) >= _MOST_WAITING:
            self._room.clear()
            await self._room.wait()

    def close(self) -> None:
        self._closed.set()
        self._work.set()

    async def write_until_closed(self) -> None:
        loop = asyncio.get_running_loop()
        while self._waiting or not self._closed.is_set():
            if not self._waiting:
                self._work.clear()
                await self._work.wait()
            next_commit = loop.time() + _GROUP_SECONDS
            group, self._waiting = self._waiting, []
            self._room.set()
            if group:
                await asyncio.to_thread(self._commit, group)
                self._committed(group)
            with suppress(TimeoutError):
                async with asyncio.timeout_at(next_commit):
                    await self._closed.wait()
