"""Many trials at once, each committed as it ends."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from seatrial.core.errors import RunStopped
from seatrial.core.evaluation import ProgressListener
from seatrial.core.score import Trial
from seatrial.runner.session import Session
from seatrial.runner.writer import TrialWriter

Job = tuple[Session, tuple[str, int]]
"""Whose trial to make, and its case and repeat."""

GRACE_SECONDS = 3
"""Once a budget is spent, trials whose calls are paid for get this long to end and be kept."""


async def run_batch(sessions: Sequence[Session], jobs: Iterable[Job], watcher: ProgressListener) -> None:
    """Start jobs in order until none is left. However this ends, each finished trial is committed first."""
    writers = {session: _writer(session, watcher) for session in sessions}
    writing = [asyncio.create_task(writer.write_until_closed()) for writer in writers.values()]
    shared = (job for job in jobs)
    workers = [
        asyncio.create_task(_work(shared, writers)) for _ in range(sessions[0].trial_runner.trials_at_once)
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
        for writer in writers.values():
            writer.close()
        await asyncio.gather(*writing)


def _writer(session: Session, watcher: ProgressListener) -> TrialWriter:
    def committed(trials: Sequence[Trial]) -> None:
        session.endings.update(trial.trace.ending for trial in trials)
        watcher.committed(session.run, trials)

    return TrialWriter(partial(session.store.add_trials, session.run.id), committed)


async def _work(jobs: Iterator[Job], writers: dict[Session, TrialWriter]) -> None:
    worker = asyncio.current_task()
    for session, (case, repeat) in jobs:
        session.under_way[worker] = case
        trial = await session.trial_runner.trial(session.cases[case], session.infos[case], repeat)
        del session.under_way[worker]
        await writers[session].add(trial)
