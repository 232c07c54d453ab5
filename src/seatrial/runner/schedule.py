"""Which trials a run makes, and in what order."""

from collections.abc import Iterator
from itertools import chain, zip_longest

from seatrial.core.errors import InputError
from seatrial.core.plan import Step
from seatrial.core.watcher import Watcher
from seatrial.runner.batch import Job, run_batch
from seatrial.runner.judged import recounted
from seatrial.runner.session import Session
from seatrial.runner.verdict import baseline_of, floors_of
from seatrial.store.quarantine import quarantined_ids

_SMALLEST_STEP = 10


async def run_trials(candidate: Session, partner: Session | None, watcher: Watcher) -> bool:
    """Make every trial that the run still needs. False if it stopped early because a block was certain."""
    if candidate.run.plan is None:
        await run_batch([candidate], _every_trial(candidate), watcher)
        return True
    from seatrial.analysis.planner import next_step

    store, run = candidate.store, candidate.run
    sessions = [candidate, *filter(None, [partner])]
    at_once = max(_SMALLEST_STEP, candidate.options.concurrency)
    baseline, results = baseline_of(store, run), store.results(run.id)
    assert baseline
    baseline = recounted(store, baseline)
    quarantined = quarantined_ids(store.db, results)
    while step := next_step(
        results, baseline, floors=floors_of(run), quarantined=quarantined, at_once=at_once
    ):
        await run_batch(sessions, _interleaved(step, candidate, partner), watcher)
        results = store.results(run.id)
        if partner:
            _require_working(partner)
            baseline = store.results(partner.run.id)
    return not step.stopped_early


def _every_trial(session: Session) -> Iterator[Job]:
    """Every case once before any is repeated, so that a run cut short covers the most ground."""
    done = session.store.finished_trials(session.run.id)
    planned = ((case, repeat) for repeat in range(session.run.repeats) for case in session.cases)
    return ((session, key) for key in planned if key not in done)


def _interleaved(step: Step, candidate: Session, partner: Session | None) -> Iterator[Job]:
    """In turns, so that a provider's bad minute falls on both sides alike."""
    ours = [(candidate, key) for key in step.candidate]
    theirs = [(partner, key) for key in step.baseline if partner]
    return filter(None, chain.from_iterable(zip_longest(theirs, ours)))


def _require_working(partner: Session) -> None:
    """Any candidate beats an old commit that no longer runs, such as for want of an untracked file."""
    if partner.bench.checkout and partner.endings["crashed"] > partner.endings.total() / 2:
        raise InputError(
            f"The agent at commit {partner.bench.checkout.commit[:10]} crashed in most trials, so it is no "
            f"baseline. See why with `seatrial show {partner.run.id} --trials`, or use --baseline."
        )
