"""Load a judge's calibration from the store."""

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from seatrial.core.calibration import JudgeCalibration, Rated, Sample, ScoreFindings, Skill, label_that_counts
from seatrial.core.errors import InputError, PlatformError
from seatrial.core.judge import Judge
from seatrial.core.judgement import Calibration
from seatrial.core.providers import same_model, without_provider
from seatrial.core.run import Run
from seatrial.store.labels import JudgeHistory, all_labels, history_of, other_judges, replace_history
from seatrial.store.store import Store
from seatrial.verdict.judge.ratings import judgements_of


class StoredCalibration(NamedTuple):
    record: JudgeCalibration
    calibration: Calibration | None
    """None until somebody gives a label: no stored score can then be out of date."""


def load_calibration(store: Store, run: Run) -> StoredCalibration:
    return (
        _load(store, run.judge, lambda: _screen_of(store, run))
        if run.judge
        else StoredCalibration(JudgeCalibration(), None)
    )


def calibration_for(store: Store, judge: Judge) -> Calibration | None:
    """For a judge that is about to score."""
    return _load(store, judge.digest, lambda: judge.screen).calibration


def record_of(store: Store, run: Run) -> JudgeCalibration:
    """As `load_calibration`, without reading the labels."""
    judge = run.judge or ""
    return _record(store, judge, current_history(store, judge), lambda: _screen_of(store, run))


def current_history(store: Store, judge: str) -> JudgeHistory | None:
    """A history from Seatrial 0.1 is given each label's question, read from its run, and calibrated again."""
    old = history_of(store.db, judge)
    if old is None or old.by_question:
        return old
    from seatrial.verdict.judge.calibration import calibrate_judge  # It loads numpy and scipy.

    rubrics: dict[str, str] = {}
    for sample in old.samples:
        with suppress(InputError):  # Its run is deleted, or it came from asking again.
            for trial in store.judged_trials(sample.source):
                rubrics |= {each.subject: each.rubric for each in judgements_of(trial)}

    def filled(ratings: Iterable[Rated]) -> tuple[Rated, ...]:
        return tuple(replace(each, rubric=rubrics.get(each.subject, "")) for each in ratings)

    samples = tuple(Sample(each.source, filled(each.random), filled(each.picked)) for each in old.samples)
    new = JudgeHistory(calibrate_judge(samples), old.models, samples, by_question=True)
    with suppress(PlatformError):  # The store may be read-only.
        replace_history(store.db, judge, old, new)
    return new


def _load(store: Store, judge: str, screen: Callable[[], str | None]) -> StoredCalibration:
    history = current_history(store, judge)
    record = _record(store, judge, history, screen)
    labels = {subject: label_that_counts(given).score for subject, given in all_labels(store.db).items()}
    calibration = replace(record.corrections(), labels=labels)
    return StoredCalibration(record, calibration if history or labels or not record.screening else None)


def _record(
    store: Store, judge: str, history: JudgeHistory | None, screen: Callable[[], str | None]
) -> JudgeCalibration:
    """A screen that was turned off under other settings stays off until it is measured under these."""
    record = history.standing if history else JudgeCalibration()
    if record.screening and not (history and _screen_was_sampled(history)):
        turned_off = [each for each in other_judges(store.db, judge) if not each.standing.screening]
        ours = screen() if turned_off else None  # It reads a stored suite.
        for each in turned_off:
            if ours and same_model(each.models[-1], without_provider(ours)):
                record = replace(record, screening=False, screening_loss=each.standing.screening_loss)
    return record


def _screen_was_sampled(history: JudgeHistory) -> bool:
    """Whether its loss was measured, and on random labels: others never clear a judge."""
    loss = history.standing.screening_loss
    drawn = {each.subject for sample in history.samples for each in sample.random if each.screen}
    return loss is not None and len(drawn) >= loss.n


def _screen_of(store: Store, run: Run) -> str | None:
    judge = store.judge_of(run.id)
    return judge.screen if judge else None


def models_of(store: Store, run: Run) -> tuple[str, ...]:
    """The panel, then the screen."""
    screen = _screen_of(store, run)
    return (*run.judge_models, screen) if screen else run.judge_models


def inherited_no_skill_findings(
    store: Store, run: Run, record: JudgeCalibration, names: Collection[str]
) -> dict[str, ScoreFindings]:
    """For each of `names` on which the run's judge is untested, a finding that its models are useless.

    Other settings, or another name for the dimension, do not make a model any better until labels say so.
    """
    records = [each for each in other_judges(store.db, run.judge) if _with_skill(each.standing, "chance")]
    models = models_of(store, run) if records else ()
    related = [
        each.standing
        for each in records
        if any(same_model(theirs, without_provider(ours)) for theirs in each.models for ours in models)
    ]
    able = _with_skill(record, "above_chance")
    untested = set(names) - able.keys() - _with_skill(record, "chance").keys()
    found = {}
    for each in (record, *related):
        useless = _with_skill(each, "chance")
        wholly = useless and not able and not _with_skill(each, "above_chance")
        for name in sorted(untested):
            if name in useless or wholly:
                found[name] = useless.get(name) or next(iter(useless.values()))
    return found


def _with_skill(record: JudgeCalibration, skill: Skill) -> dict[str, ScoreFindings]:
    return {each.name: each for each in record.dimensions if each.skill == skill}
