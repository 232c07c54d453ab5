"""Load a judge's calibration from the store."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from msgspec.structs import replace

from seatrial.core.calibration import JudgeCalibration, ScoreFindings, Skill
from seatrial.core.judge import Judge
from seatrial.core.judgement import Calibration
from seatrial.core.providers import same_model, without_provider
from seatrial.core.run import Run
from seatrial.store.labels import JudgeHistory, all_labels, history_of, other_judges
from seatrial.store.store import Store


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


def _load(store: Store, judge: str, screen: Callable[[], str | None]) -> StoredCalibration:
    """A screen that was turned off under other settings stays off until it is measured under these."""
    history = history_of(store.db, judge)
    record = history.standing if history else JudgeCalibration()
    if record.screening and not (history and _screen_was_sampled(history)):
        turned_off = [each for each in other_judges(store.db, judge) if not each.standing.screening]
        ours = screen() if turned_off else None  # It reads a stored suite.
        for each in turned_off:
            if ours and same_model(each.models[-1], without_provider(ours)):
                record = replace(record, screening=False, screening_loss=each.standing.screening_loss)
    labels = {subject: label.score for subject, label in all_labels(store.db).items()}
    calibration = Calibration(record.offsets, record.screen_offsets, record.screening, labels)
    return StoredCalibration(record, calibration if history or labels or not record.screening else None)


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
