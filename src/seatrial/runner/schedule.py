"""Which trials a run makes, and in what order."""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain, zip_longest

from seatrial.analysis.alpha_spending import has_fixed_schedule
from seatrial.core.evaluation import ProgressListener
from seatrial.core.run import Run, RunResults, Step
from seatrial.runner.batch import run_batch
from seatrial.runner.session import Session
from seatrial.store.quarantine import quarantined_ids
from seatrial.store.store import Store
from seatrial.verdict.baselines import crashed_baseline
from seatrial.verdict.evaluate import baseline_of, floors_of
from seatrial.verdict.judge.judged import recounted

Turn = tuple[int, tuple[str, int]]
"""Whose trial it is (0 for the candidate, 1 for a baseline beside it), and its case and repeat."""

_SMALLEST_STEP = 10


async def run_trials(sessions: Sequence[Session], watcher: ProgressListener) -> bool:
    """Make every trial that the run still needs. False if it stopped early because a block was certain."""
    candidate = sessions[0]
    store, run = candidate.store, candidate.run
    if has_fixed_schedule(run, len(candidate.cases)):
        missing = missing_trials(store, run, candidate.cases)
        await run_batch(sessions, ((candidate, key) for key in missing), watcher)
        return True
    steps = planned_steps(store, run, candidate.options.concurrency)
    while step := next(steps):
        await run_batch(sessions, ((sessions[side], key) for side, key in in_turns(step)), watcher)
    return not step.stopped_early


def missing_trials(store: Store, run: Run, cases: Collection[str]) -> Iterator[tuple[str, int]]:
    """Every case once before any is repeated, so that a run cut short covers the most ground."""
    done = store.finished_trials(run.id)
    planned = ((case, repeat) for repeat in range(run.repeats) for case in cases)
    return (key for key in planned if key not in done)


def planned_steps(store: Store, run: Run, concurrency: int) -> Iterator[Step]:
    """For a run with a baseline. Each step follows from what is stored when it is asked for."""
    from seatrial.analysis.planner import next_step

    assert run.plan
    at_once, quarantined = max(_SMALLEST_STEP, concurrency), None
    unchanging = None if run.plan.both_sides else _baseline_now(store, run)

    def step() -> Step:
        """The results are let go before the step's trials are made."""
        nonlocal quarantined
        baseline, results = unchanging or _baseline_now(store, run), store.results(run.id)
        if quarantined is None:
            quarantined = quarantined_ids(store.db, results)
        return next_step(results, baseline, floors=floors_of(run), quarantined=quarantined, at_once=at_once)

    while True:
        yield step()


def _baseline_now(store: Store, run: Run) -> RunResults:
    stored = baseline_of(store, run)
    assert stored
    if crashed := crashed_baseline(store, run):
        raise crashed
    return recounted(store, stored)


def in_turns(step: Step) -> Iterator[Turn]:
    """So that a provider's bad minute falls on both sides alike."""
    ours, theirs = (
        [(side, key) for key in keys] for side, keys in enumerate((step.candidate, step.baseline))
    )
    return filter(None, chain.from_iterable(zip_longest(theirs, ours)))
