"""Measure how well a judge agrees with human labels, and its offset and biases."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from statistics import fmean

from seatrial.core.calibration import (
    FEWEST_OF_A_KIND,
    Biases,
    Estimate,
    PairFindings,
    Rated,
    RatedPair,
    ScoreFindings,
    Skill,
)
from seatrial.core.judgement import PASS_MARK, Side
from seatrial.stats.agreement import chance_of_association, effect_of, kappa, mean_of, pearson, spearman

_SIGNIFICANT = 0.05


def judged_score(rated: Rated, screening: bool = True) -> float | None:
    return rated.screen if rated.panel is None and rated.screened and screening else rated.panel


def scored(ratings: Sequence[Rated], screening: bool = True) -> list[tuple[Rated, float, float]]:
    """Those that have both, with the judge's score and the person's."""
    both = ((each, judged_score(each, screening), each.label) for each in ratings)
    return [(each, score, label) for each, score, label in both if score is not None and label is not None]


def score_findings(name: str, ratings: Sequence[Rated], screening: bool = True) -> ScoreFindings:
    rows = scored(ratings, screening)
    scores, labels = [score for _, score, _ in rows], [label for _, _, label in rows]
    passed, deserved = [each >= PASS_MARK for each in scores], [each >= PASS_MARK for each in labels]
    cells = Counter((int(label + 0.5), int(score + 0.5)) for _, score, label in rows)

    def effect(cause_of: Callable[[Rated], float | None]) -> Estimate | None:
        known = [
            (cause, score, label) for each, score, label in rows if (cause := cause_of(each)) is not None
        ]
        return effect_of(*zip(*known, strict=True)) if known else None

    # The bias is given for twice the length, which answers of nearly one length say nothing of.
    lengths = [each.length for each, _, _ in rows if each.length]
    varied = bool(lengths) and max(lengths) >= 1.5 * min(lengths)
    return ScoreFindings(
        name=name,
        labels=len(ratings),
        unscored=len(ratings) - len(rows),
        agreement=fmean(one == other for one, other in zip(passed, deserved, strict=True)) if rows else None,
        kappa=kappa(passed, deserved),
        pearson=pearson(scores, labels),
        spearman=spearman(scores, labels),
        confusion=[[cells[label, score] for score in range(1, 6)] for label in range(1, 6)],
        offset=mean_of([label - score for _, score, label in rows]),
        biases=Biases(
            position=mean_of([each.order_gap for each in ratings if each.order_gap is not None]),
            length=effect(lambda each: math.log2(each.length) if each.length and varied else None),
            self_preference=effect(lambda each: each.own),
        ),
        skill=_skill(passed, deserved),
        bad=deserved.count(False),
        bad_passed=sum(said and not good for said, good in zip(passed, deserved, strict=True)),
    )


def _skill(passed: Sequence[bool], deserved: Sequence[bool]) -> Skill:
    """A judge is there to catch bad work, so nothing is known of it until people have found some."""
    bad = [said for said, good in zip(passed, deserved, strict=True) if not good]
    if len(bad) < FEWEST_OF_A_KIND:
        return "unknown"
    if sum(deserved) < FEWEST_OF_A_KIND:
        return "chance" if fmean(bad) >= 0.5 else "unknown"
    return "above_chance" if chance_of_association(passed, deserved) < _SIGNIFICANT else "chance"


def pair_findings(pairs: Sequence[RatedPair]) -> PairFindings:
    labels = [each.label for each in pairs]
    orders = list(zip(*(each.choices for each in pairs), strict=True))
    cells = Counter((each.label, choice or "none") for each in pairs for choice in each.choices)
    right = [_share(each, each.label) for each in pairs]
    both = len(orders) == 2

    def favour(side_of: Callable[[RatedPair], Side | None]) -> Estimate | None:
        """How much more often than people the judge picks that side."""
        return mean_of(
            [_share(each, side) - (each.label == side) for each in pairs if (side := side_of(each))]
        )

    first_shown = [_first_shown_lead(*each.choices) for each in pairs] if both else []
    return PairFindings(
        pairs=len(pairs),
        accuracy=fmean(right),
        order_agreement=fmean(len(set(each.choices)) == 1 for each in pairs) if both else None,
        kappa=[kappa(choices, labels) for choices in orders],
        confusion={
            label: {choice: count for (row, choice), count in sorted(cells.items()) if row == label}
            for label in sorted(set(labels))
        },
        biases=Biases(mean_of(first_shown), favour(lambda each: each.longer), favour(lambda each: each.own)),
        skill=_pair_skill([_share(each, each.label) for each in pairs if each.label != "tie"]),
    )


def _share(pair: RatedPair, side: Side) -> float:
    return pair.choices.count(side) / len(pair.choices)


def _first_shown_lead(standard: Side | None, swapped: Side | None) -> float:
    return ((standard == "a") + (swapped == "b") - (standard == "b") - (swapped == "a")) / 2


def _pair_skill(right: Sequence[float]) -> Skill:
    accuracy = mean_of(right)
    if accuracy is None or accuracy.n < 2 * FEWEST_OF_A_KIND:
        return "unknown"
    return "above_chance" if accuracy.low > 0.5 else "chance"
