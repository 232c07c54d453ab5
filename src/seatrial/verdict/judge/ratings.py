"""Pair a run's judge scores with human labels, and find its fully labelled random sample."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from seatrial.core.base import digest
from seatrial.core.calibration import Rated, RunMean
from seatrial.core.judgement import PASS_MARK, Calibration, Judgement, judgement_of
from seatrial.core.providers import same_model
from seatrial.core.run import Run
from seatrial.core.score import Result, Trial
from seatrial.scoring.judge.counting import check_of, raw_score, revise, screen_settles
from seatrial.store.labels import draw_sizes
from seatrial.store.store import Store

FEWEST_DRAWN = 10
_MIDDLE = 3
_STREAMED_IN_THE_TIME_OF_ONE = 200

Key = tuple[str, int]
"""A trial's case and repeat."""


class RatedRun(NamedTuple):
    trials: dict[Key, tuple[Rated, ...]]
    """Those that a judge read."""
    unread: list[str]
    """The check of each score that failed without being judged, as after a crash."""
    sample: list[Key]
    """The largest random sample that is labelled in full. A whole run is a sample of itself."""
    recounted: dict[Key, Result]
    """The new result of each trial whose stored scores the calibration may change."""


def judgements_of(trial: Trial) -> list[Judgement]:
    return list(filter(None, map(judgement_of, trial.scores)))


def key_of(trial: Trial) -> Key:
    return trial.result.case, trial.result.repeat


def trials_at(store: Store, run: Run, keys: Collection[Key]) -> Iterator[Trial]:
    if len(keys) * _STREAMED_IN_THE_TIME_OF_ONE < run.planned:
        return (store.trial(run.id, *key) for key in keys)
    return (trial for trial in store.judged_trials(run.id) if key_of(trial) in keys)


def in_drawing_order(run: Run, trials: Sequence[Key]) -> list[Key]:
    """Fixed by the run's random id, so nobody can draw again for a kinder sample. Extra trials are never drawn."""
    return sorted((key for key in trials if _is_regular(run, key)), key=lambda key: digest([run.id, key]))


def rate_run(store: Store, run: Run, calibration: Calibration) -> RatedRun:
    trials, unread, recounted = {}, [], {}
    for trial in store.judged_trials(run.id):
        if ratings := tuple(rate(trial, run.judge_models, calibration.labels)):
            trials[key_of(trial)] = ratings
            if (revised := revise(trial, calibration)) is not trial:
                recounted[key_of(trial)] = revised.result
        elif _is_regular(run, key_of(trial)):
            unread += [score.check for score in trial.scores if score.status == "failed"]
    order = in_drawing_order(run, list(trials))
    gaps = (place for place, key in enumerate(order) if any(each.label is None for each in trials[key]))
    labelled = next(gaps, len(order))
    size = max((size for size in (*draw_sizes(store.db, run.id), len(order)) if size <= labelled), default=0)
    return RatedRun(trials, unread, order[:size], recounted)


def rate(trial: Trial, judge_models: Sequence[str], labels: Mapping[str, float]) -> Iterator[Rated]:
    judgements = judgements_of(trial)
    screened = all(each.screen_votes and screen_settles(each.screen_votes) for each in judgements)
    authors = [call.model for call in trial.trace.model_calls if call.model]
    for each in judgements:
        votes = each.votes or each.screen_votes
        standard, reverse = (
            [vote.score for vote in votes if vote.order == order] for order in ("standard", "reversed")
        )
        yield Rated(
            subject=each.subject,
            name=each.name,
            label=labels.get(each.subject),
            panel=raw_score(each) if each.votes else None,
            screen=min((vote.score for vote in each.screen_votes), default=None),
            screened=screened,
            order_gap=fmean(standard) - fmean(reverse) if standard and reverse else None,
            length=each.answer_length,
            own=any(same_model(judge, authors[-1]) for judge in judge_models) if authors else None,
            rubric=each.rubric,
        )


def run_means(run: Run, rated: RatedRun) -> Iterator[RunMean]:
    """For each dimension that the run's random sample covers well enough."""
    if not rated.sample:
        return
    from seatrial.stats.agreement import powered_mean

    regular = [each for key, ratings in rated.trials.items() if _is_regular(run, key) for each in ratings]
    for name in sorted({each.name for each in regular}):
        population = [_prediction(each) for each in regular if each.name == name]
        drawn = [each for key in rated.sample for each in rated.trials[key] if each.name == name]
        if len(drawn) < min(FEWEST_DRAWN, len(population)):
            continue
        scores = [each.label or 0 for each in drawn], list(map(_prediction, drawn)), population
        passes = ([float(score >= PASS_MARK) for score in each] for each in scores)
        unread = rated.unread.count(check_of(name)[0])
        yield RunMean(
            name,
            len(population) + unread,
            mean=powered_mean(*scores, bounds=(1, 5), known_lowest=unread),
            pass_rate=powered_mean(*passes, bounds=(0, 1), known_lowest=unread),
        )


def _prediction(rated: Rated) -> float:
    return rated.panel or rated.screen or _MIDDLE


def _is_regular(run: Run, key: Key) -> bool:
    return run.plan is None or key[1] < run.plan.max_repeats
