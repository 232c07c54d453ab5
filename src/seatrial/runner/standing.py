"""What the store knows of a judge."""

from collections.abc import Collection

from seatrial.core.calibration import ScoreFindings, Skill, Standing
from seatrial.core.judgement import Calibration, same_model
from seatrial.core.run import Run
from seatrial.store.labels import all_labels, history_of, other_judges
from seatrial.store.store import Store


def known_of(store: Store, judge: str | None) -> tuple[Standing, Calibration | None]:
    """The calibration is None until somebody gives a label: no stored score can then be out of date."""
    if judge is None:
        return Standing(), None
    history = history_of(store.db, judge)
    standing = history.standing if history else Standing()
    labels = {subject: label.score for subject, label in all_labels(store.db).items()}
    calibration = Calibration(standing.offsets, standing.screen_offsets, standing.screening, labels)
    return standing, calibration if history or labels else None


def models_of(store: Store, run: Run) -> tuple[str, ...]:
    """The panel and the screen."""
    suite = store.suite_of(run.id)
    screen = suite.judge.screen if suite and suite.judge else None
    return (*run.judge_models, screen) if screen else run.judge_models


def held_against(
    store: Store, run: Run, standing: Standing, names: Collection[str]
) -> dict[str, ScoreFindings]:
    """For each of `names` on which the run's judge is untested, a finding that its models are useless.

    Other settings, or another name for the dimension, do not make a model any better until labels say so.
    """
    records = [each for each in other_judges(store.db, run.judge) if _with_skill(each.standing, "chance")]
    models = models_of(store, run) if records else ()
    related = [
        each.standing
        for each in records
        if any(same_model(theirs, ours) for theirs in each.models for ours in models)
    ]
    able = _with_skill(standing, "above_chance")
    untested = set(names) - able.keys() - _with_skill(standing, "chance").keys()
    found = {}
    for each in (standing, *related):
        useless = _with_skill(each, "chance")
        wholly = useless and not able and not _with_skill(each, "above_chance")
        for name in sorted(untested):
            if name in useless or wholly:
                found[name] = useless.get(name) or next(iter(useless.values()))
    return found


def _with_skill(standing: Standing, skill: Skill) -> dict[str, ScoreFindings]:
    return {each.name: each for each in standing.dimensions if each.skill == skill}
