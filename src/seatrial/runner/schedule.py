"""Choose which trials a run needs next, run them concurrently, commit them, and end the run."""

import asyncio
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from datetime import UTC, datetime
from itertools import groupby
from operator import itemgetter

from msgspec.structs import replace

from seatrial.core.errors import PlatformError, RunStopped
from seatrial.core.evaluation import ProgressListener
from seatrial.core.run import Nearness, Run, RunResults, RunStatus, Step, TrialKey
from seatrial.core.score import Trial
from seatrial.providers.sharing import Pairs
from seatrial.runner.session import Session
from seatrial.store.quarantine import quarantined_ids
from seatrial.store.store import Store
from seatrial.verdict.baselines import crashed_baseline
from seatrial.verdict.evaluate import baseline_of, floors_of
from seatrial.verdict.judge.judged import recounted

Turn = tuple[int, TrialKey]
"""A trial to run: its side (0 for the candidate, 1 for a baseline run alongside), case and repeat."""

GRACE_SECONDS = 3
"""Once a budget is spent, trials whose calls are paid for get this long to end and be kept."""
_SMALLEST_STEP = 10
_GROUP_SECONDS = 0.04
"""A commit costs about a millisecond, however few trials it holds."""
_MOST_WAITING = 2000


class Schedule:
    """Chooses a run's next trials from what is stored, on a laptop and on workers alike."""

    def __init__(self, store: Store, run: Run, cases: Collection[str], concurrency: int) -> None:
        self._store, self._run, self._cases = store, run, cases
        self._at_once = max(_SMALLEST_STEP, concurrency)
        self._fixed = not (run.plan and (run.plan.early_stop or run.plan.both_sides or run.plan.extra))
        """Whether no result can change which trials the run makes, so that it needs no planner."""
        self._given = False
        self._baseline: RunResults | None = None
        self._quarantined: Collection[str] | None = None
        self.status: RunStatus = "finished"
        """What the run ends as when no batch is left: interrupted, if a block was certain early."""

    def next_batch(self) -> Iterator[Turn] | None:
        """Return the trials to run next, or None if the run needs no more."""
        return self._missing() if self._fixed else self._planned()

    @property
    def nearness(self) -> Nearness | None:
        """How near the run is to a decision, once it adds trials."""
        return self._run.nearness

    def _missing(self) -> Iterator[Turn] | None:
        """Order every case once before any repeat, so that a run cut short covers the most cases."""
        store, run = self._store, self._run
        if self._given or store.totals(run.id).total == run.planned:
            return None
        self._given, done = True, store.finished_trials(run.id)
        planned = ((case, repeat) for repeat in range(run.repeats) for case in self._cases)
        return ((0, key) for key in planned if key not in done)

    def _planned(self) -> Iterator[Turn] | None:
        """Ask the planner, and put the two trials of a case and repeat next to each other, as a pair."""
        from seatrial.analysis.planner import next_step

        store, run = self._store, self._run
        baseline, results = self._baseline or self._read_baseline(), store.results(run.id)
        if self._quarantined is None:
            self._quarantined = quarantined_ids(store.db, results)
        step = next_step(
            results, baseline, floors=floors_of(run), quarantined=self._quarantined, at_once=self._at_once
        )
        if not step or (step.extra and not self._has_time_for(step)):
            self.status = "interrupted" if step.stopped_early else "finished"
            return None
        wanted = (set(step.candidate), set(step.baseline))
        keys = dict.fromkeys([*step.baseline, *step.candidate])
        return ((side, key) for key in keys for side in (1, 0) if key in wanted[side])

    def _has_time_for(self, step: Step) -> bool:
        """Store since when the run adds trials and how near it is, where workers and pages can read them."""
        now = datetime.now(UTC)
        self._run = run = replace(self._run, extra_since=self._run.extra_since or now, nearness=step.nearness)
        self._store.update_run(run)
        assert run.extra_since and run.plan and run.plan.extra
        return (now - run.extra_since).total_seconds() < run.plan.extra.seconds

    def _read_baseline(self) -> RunResults:
        store, run = self._store, self._run
        stored = baseline_of(store, run)
        assert stored and run.plan
        if crashed := crashed_baseline(store, run):
            raise crashed
        baseline = recounted(store, stored)
        if not run.plan.both_sides:  # It gains no trials, so it is read once.
            self._baseline = baseline
        return baseline


def in_pairs(turns: Iterable[Turn]) -> Iterator[list[Turn]]:
    """Group trials in their order: the two of a pair together, and any other by itself."""
    return (list(group) for _, group in groupby(turns, itemgetter(1)))


async def run_turn(sessions: Sequence[Session], turn: Turn, pairs: Pairs | None) -> Trial:
    """Run one trial. Give `pairs` only if this process also runs the other trial of its pair."""
    side, (case, repeat) = turn
    session = sessions[side]
    with pairs.join(*turn) if pairs else nullcontext() as paired:
        try:
            return await session.trial_runner.trial(session.cases[case], session.infos[case], repeat, paired)
        except PlatformError as error:
            # The error keeps its type, and several trials may raise the same one.
            if (checkout := session.host.checkout) and checkout.commit[:10] not in str(error):
                error.args = (f"With the baseline's agent, from commit {checkout.commit[:10]}: {error}",)
            raise


def end_run(store: Store, run: Run, status: RunStatus, stopped: str | None = None) -> Run:
    """Store how a run ended. `stopped` says which limit or error cut it short."""
    run = replace(
        run, status=status, finished_at=datetime.now(UTC), stopped=stopped, extra_since=None, nearness=None
    )
    store.update_run(run)
    return run


async def run_trials(sessions: Sequence[Session], progress: ProgressListener) -> RunStatus:
    """Run every trial that the run still needs, and return the status that it ends with."""
    candidate = sessions[0]
    schedule = Schedule(candidate.store, candidate.run, candidate.cases, candidate.options.slots)
    while batch := schedule.next_batch():
        if schedule.nearness:
            progress.adding(candidate.run, schedule.nearness)
        await run_batch(sessions, batch, progress)
    return schedule.status


async def run_batch(sessions: Sequence[Session], turns: Iterable[Turn], progress: ProgressListener) -> None:
    """Start trials in order until none is left. However this ends, each finished trial is committed first."""
    writers = [_writer(session, progress) for session in sessions]
    writing = [asyncio.create_task(writer.write_until_closed()) for writer in writers]
    pairs = Pairs()
    shared = ((turn, pairs if group[1:] else None) for group in in_pairs(turns) for turn in group)
    workers = [
        asyncio.create_task(_work(shared, sessions, writers))
        for _ in range(sessions[0].trial_runner.trials_at_once)
    ]
    try:
        pending = {*workers, *writing}
        while not all(worker.done() for worker in workers):
            ended, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
            for task in ended:
                task.result()
    except RunStopped:
        shared.close()
        await asyncio.wait(workers, timeout=GRACE_SECONDS)
        raise
    finally:
        for worker in workers:
            worker.cancel()
        await asyncio.gather(*workers, return_exceptions=True)
        pairs.close()
        for writer in writers:
            writer.close()
        await asyncio.gather(*writing)


def _writer(session: Session, progress: ProgressListener) -> "TrialWriter":
    def committed(trials: Sequence[Trial]) -> None:
        session.endings.update(trial.trace.ending for trial in trials)
        progress.committed(session.run, trials)

    return TrialWriter(session.commit, committed)


async def _work(
    turns: Iterator[tuple[Turn, Pairs | None]], sessions: Sequence[Session], writers: Sequence["TrialWriter"]
) -> None:
    worker = asyncio.current_task()
    for turn, pairs in turns:
        side, (case, _) = turn
        session = sessions[side]
        session.under_way[worker] = case
        trial = await run_turn(sessions, turn, pairs)
        del session.under_way[worker]
        await writers[side].add(trial)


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
