"""Update a judge's calibration from the labels on a run, and recompute the run's stored scores."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain

from msgspec.structs import replace

from seatrial.core.base import batched
from seatrial.core.calibration import Rated, Sample
from seatrial.core.errors import SeatrialError
from seatrial.core.judgement import Calibration
from seatrial.core.run import Run
from seatrial.core.score import Trial
from seatrial.scoring.judge.counting import revise
from seatrial.store.labels import JudgeHistory, mark_learnt, pending_runs, save_history
from seatrial.store.store import Store
from seatrial.verdict.judge.ratings import RatedRun, rate_run, trials_at
from seatrial.verdict.judge.stored import current_history, load_calibration, models_of

_BATCH = 500


def learn_from(store: Store, run: Run) -> None:
    """The caller holds the claim on `run`."""
    if calibration := load_calibration(store, run).calibration:
        rated = rate_run(store, run, calibration)
        add_sample(store, run, sample_of(run.id, rated))
        learned = load_calibration(store, run).calibration or calibration
        stale = rated.recounted if learned == calibration else rated.trials
        _recount(store, run, trials_at(store, run, stale), learned)


def learn_pending(store: Store) -> None:
    """Calibrate on the labels that no verdict has taken in yet, so that no gate goes by an older calibration."""
    for run_id, stamp in pending_runs(store.db, unlearnt=True).items():
        # The run may be deleted, or the store read-only.
        with suppress(SeatrialError):
            run = store.find_run(run_id)
            if run.status != "running" and (calibration := load_calibration(store, run).calibration):
                add_sample(store, run, sample_of(run.id, rate_run(store, run, calibration)))
                mark_learnt(store.db, run_id, stamp)


def sample_of(source: str, rated: RatedRun) -> Sample:
    drawn = set(rated.sample)
    labelled = [(key, each) for key, ratings in rated.trials.items() for each in ratings if each.label]
    random = tuple(each for key, each in labelled if key in drawn)
    return Sample(source, random, picked=tuple(each for key, each in labelled if key not in drawn))


def add_sample(store: Store, run: Run, sample: Sample, *, asked_afresh: bool = False) -> None:
    """It replaces any earlier sample from the same source."""
    judge = run.judge or ""
    with store.db.lock(repr((store.team, "calibration", judge)), wait=True):
        history, calibration = (
            current_history(store, judge),
            load_calibration(store, run).calibration or Calibration(),
        )
        before = history.samples if history else ()
        samples = {each.source: _relabelled(each, calibration) for each in before}
        if not asked_afresh:
            sample = _without_repeats(
                sample, [each for each in samples.values() if each.source != sample.source]
            )
        samples[sample.source] = _with_screen_of(samples.get(sample.source), sample)
        if (after := tuple(each for each in samples.values() if each.random or each.picked)) != before:
            from seatrial.verdict.judge.calibration import calibrate_judge  # It loads numpy and scipy.

            history = JudgeHistory(calibrate_judge(after), models_of(store, run), after, by_question=True)
            save_history(store.db, judge, history)


def _relabelled(sample: Sample, calibration: Calibration) -> Sample:
    def current(ratings: Iterable[Rated]) -> tuple[Rated, ...]:
        labels = calibration.labels
        return tuple(replace(each, label=labels[each.subject]) for each in ratings if each.subject in labels)

    random, picked = current(sample.random), current(sample.picked)
    whole = len(random) == len(sample.random)
    return Sample(sample.source, random, picked) if whole else Sample(sample.source, (), random + picked)


def _without_repeats(sample: Sample, others: Sequence[Sample]) -> Sample:
    """A later run that gives the same answer gets the cached verdict, which says nothing new of the judge."""
    drawn = {each.subject for other in others for each in other.random}
    seen = drawn | {each.subject for other in others for each in other.picked}
    random = tuple(each for each in sample.random if each.subject not in drawn)
    return Sample(sample.source, random, tuple(each for each in sample.picked if each.subject not in seen))


def _with_screen_of(earlier: Sample | None, sample: Sample) -> Sample:
    """A run that is rescored without its screen must not wipe out the evidence against that screen."""
    screens = {each.subject: each for each in (*earlier.random, *earlier.picked)} if earlier else {}

    def kept(rated: Rated) -> Rated:
        old = screens.get(rated.subject) if rated.screen is None else None
        return replace(rated, screen=old.screen, screened=old.screened) if old else rated

    return Sample(sample.source, tuple(map(kept, sample.random)), tuple(map(kept, sample.picked)))


def _recount(store: Store, run: Run, trials: Iterable[Trial], calibration: Calibration) -> None:
    pairs = ((trial, revise(trial, calibration)) for trial in trials)
    changed = (after for before, after in pairs if _outcome(before) != _outcome(after))
    batches = batched(changed, _BATCH)
    if first := next(batches, None):  # A rescoring clears the run's verdict, so none is begun for nothing.
        with store.rescoring(run.id) as add:
            for batch in chain([first], batches):
                add(batch)


def _outcome(trial: Trial) -> list[object]:
    return [(score.status, score.value, score.reason) for score in trial.scores]
