"""Calibrate a judge from labelled samples: its skill, its correction, screening, and drift."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean

from msgspec.structs import replace

from seatrial.core.calibration import (
    Estimate,
    JudgeCalibration,
    QuestionFindings,
    Rated,
    Sample,
    ScoreFindings,
)
from seatrial.core.judgement import PASS_MARK
from seatrial.stats.agreement import chance_of_shift, mean_of
from seatrial.verdict.judge.agreement import score_findings, scored

FEWEST_LABELS = 20
_MOST_SCREENING_LOSS = 0.05
_DRIFT_SIGNIFICANT = 0.005

Scores = Sequence[tuple[float, float]]
"""The judge's and the person's."""


def calibrate_judge(samples: Sequence[Sample]) -> JudgeCalibration:
    """`samples` come oldest first. Labels that were not drawn at random can only count against a judge."""
    everything = _newest(each for sample in samples for each in (*sample.picked, *sample.random))
    drawn = _newest(each for sample in samples for each in sample.random)
    loss = _screening_loss(drawn) or _screening_loss(everything)
    # Half the way to the interval's end is about one standard error.
    screening = loss is None or (loss.value + loss.high) / 2 <= _MOST_SCREENING_LOSS
    dimensions, picked, drift = [], [], []
    questions: dict[str, QuestionFindings] = {}
    for name in sorted({each.name for each in everything}):
        current, changes = _since_drift(name, samples, screening)
        findings, at_random = _findings(
            name, current, _named(name, drawn), _named(name, everything), screening
        )
        dimensions.append(findings)
        picked += [] if at_random else [name]
        drift += changes
        by_rubric = defaultdict(list)
        for each in current:
            by_rubric[each.rubric].append(each)
        questions |= {
            rubric: _question(name, each, screening) for rubric, each in by_rubric.items() if rubric
        }
    return JudgeCalibration(
        tuple(dimensions), tuple(picked), {}, {}, screening, loss, tuple(drift), questions
    )


def _question(name: str, ratings: Sequence[Rated], screening: bool) -> QuestionFindings:
    offset = _correction([(score, label) for _, score, label in scored(ratings, screening=False)])
    by_screen = [
        (each.screen, each.label) for each in ratings if each.screened and each.screen and each.label
    ]
    # Raising a screen's scores would have it settle cases on which it was never measured.
    screen_offset = min(0, _correction(by_screen))
    bad = [
        round(score + (screen_offset if each.panel is None else offset), 9)
        for each, score, label in scored(ratings, screening)
        if label < PASS_MARK
    ]
    passed = sum(score >= PASS_MARK for score in bad)
    return QuestionFindings(name, len(ratings), offset, screen_offset, len(bad), passed)


def _newest(ratings: Iterable[Rated]) -> list[Rated]:
    """One answer is one piece of evidence, however often it was given or judged."""
    return list({each.subject: each for each in ratings}.values())


def _named(name: str, ratings: Iterable[Rated]) -> list[Rated]:
    return [each for each in ratings if each.name == name]


def _findings(
    name: str, current: list[Rated], drawn: list[Rated], everything: list[Rated], screening: bool
) -> tuple[ScoreFindings, bool]:
    """From the best labels that can tell the judge's skill, and whether those were drawn at random."""
    newest, pooled, picked = (score_findings(name, each, screening) for each in (current, drawn, everything))
    if newest.skill != "unknown":
        return newest, True
    if pooled.skill == "chance":
        return pooled, True
    if picked.skill == "chance" and picked.labels >= FEWEST_LABELS:
        return picked, False
    return (newest, True) if current else (replace(picked, skill="unknown"), False)


def _correction(scores: Scores) -> float:
    """The offset, if it is more than noise and gets no more passes and failures wrong than before."""
    gap = mean_of([label - score for score, label in scores]) if len(scores) >= FEWEST_LABELS else None
    if gap is None or not gap.is_clear_of_zero:
        return 0
    offset = round(gap.value, 2)
    return offset if sum(_agreements(scores, offset)) >= sum(_agreements(scores)) else 0


def _agreements(scores: Scores, offset: float = 0) -> list[bool]:
    return [(round(score + offset, 9) >= PASS_MARK) == (label >= PASS_MARK) for score, label in scores]


def _screening_loss(ratings: Sequence[Rated]) -> Estimate | None:
    """Where the panel gave no score it is taken to have been right, so this errs on the high side."""
    losses = []
    for each in ratings:
        if each.screen and each.label:
            panel, screen = _agreements([(each.panel or each.label, each.label), (each.screen, each.label)])
            losses.append(panel - screen if each.screened else 0)
    return mean_of(losses) if len(losses) >= FEWEST_LABELS else None


def _since_drift(name: str, samples: Sequence[Sample], screening: bool) -> tuple[list[Rated], list[str]]:
    """The random labels since the judge last drifted, and how it did so if that was in the newest sample."""
    current: list[Rated] = []
    changes: list[str] = []
    for sample in samples:
        if new := _named(name, sample.random):
            # A judge that does otherwise on another question has not drifted.
            shared = {each.rubric for each in current} & {each.rubric for each in new}
            before, after = (
                [row[1:] for row in scored(each, screening) if row[0].rubric in shared]
                for each in (current, new)
            )
            if changes := _changes(name, before, after):
                current = [each for each in current if each.rubric not in shared]
            current = _newest([*current, *new])
    return current, changes


def _changes(name: str, before: Scores, after: Scores) -> list[str]:
    if min(len(before), len(after)) < FEWEST_LABELS:
        return []
    then, now = _agreements(before), _agreements(after)
    if chance_of_shift(then, now) < _DRIFT_SIGNIFICANT:
        return [
            f"On {name}, the judge's agreement with people went from {fmean(then):.0%} to {fmean(now):.0%}."
        ]
    old, new = ([score - label for score, label in each] for each in (before, after))
    if chance_of_shift(old, new) < _DRIFT_SIGNIFICANT:
        return [
            f"On {name}, the judge's score minus the human score went from {fmean(old):+.2f} to {fmean(new):+.2f}."
        ]
    return []
