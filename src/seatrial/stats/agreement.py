"""Measure a rater against human labels: agreement, bias, and prediction-powered means.

A result is None when the data cannot determine it. scipy.stats takes half a second to import, so only the
test for drift loads it.
"""

import math
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from seatrial.core.calibration import Estimate
from seatrial.stats.paired import t_quantile


def kappa(first: Sequence[Hashable], second: Sequence[Hashable]) -> float | None:
    """Cohen's."""
    n, theirs = len(first), Counter(second)
    expected = sum(count * theirs[value] for value, count in Counter(first).items())
    seen = n * sum(one == other for one, other in zip(first, second, strict=True))
    return (seen - expected) / (n * n - expected) if expected < n * n else None


def pearson(first: Sequence[float], second: Sequence[float]) -> float | None:
    return float(np.corrcoef(first, second)[0, 1]) if len(set(first)) > 1 < len(set(second)) else None


def spearman(first: Sequence[float], second: Sequence[float]) -> float | None:
    return pearson(_ranks(first), _ranks(second))


def _ranks(values: Sequence[float]) -> list[float]:
    """From 1. Equal values share the mean of their ranks."""
    ordered = sorted(values)
    return [(bisect_left(ordered, value) + bisect_right(ordered, value) + 1) / 2 for value in values]


def chance_of_association(first: Sequence[bool], second: Sequence[bool]) -> float:
    """Fisher's one-sided p-value: how often unrelated raters would say yes together as much as these."""
    both = sum(one and other for one, other in zip(first, second, strict=True))
    n, ours, theirs = len(first), sum(first), sum(second)
    together = np.arange(both, min(ours, theirs) + 1)
    ways = _log_choose(theirs, together) + _log_choose(n - theirs, ours - together)
    return float(np.exp(ways - _log_choose(n, ours)).sum())


def _log_choose(n: int, k: ArrayLike) -> NDArray[np.float64]:
    chosen = np.asarray(k, np.float64)
    return np.asarray(-math.log(n + 1) - special.betaln(n + 1 - chosen, chosen + 1))


def mean_of(values: Sequence[float]) -> Estimate | None:
    return _last_coefficient(values, [])


def effect_of(cause: Sequence[float], outcome: Sequence[float], held: Sequence[float]) -> Estimate | None:
    """The change in `outcome` for one unit of `cause`, at equal values of `held`."""
    return _last_coefficient(outcome, [held, cause])


def chance_of_shift(before: Sequence[float], after: Sequence[float]) -> float:
    """The two-sided p-value of Mann and Whitney's test, which allows for ties and for no spread at all."""
    from scipy import stats

    return float(stats.mannwhitneyu(before, after).pvalue) if len({*before, *after}) > 1 else 1.0


def _last_coefficient(outcome: Sequence[float], columns: list[Sequence[float]]) -> Estimate | None:
    n = len(outcome)
    if n < len(columns) + 2:
        return None
    design = np.column_stack([np.ones(n), *columns])
    rank = int(np.linalg.matrix_rank(design))
    if columns and np.linalg.matrix_rank(design[:, :-1]) == rank:
        return None
    inverse = np.linalg.pinv(design)
    fitted = inverse @ np.asarray(outcome)
    variance = float(np.square(np.asarray(outcome, float) - design @ fitted).sum()) / (n - rank)
    half = t_quantile(0.975, n - rank) * math.sqrt(variance * (inverse[-1] @ inverse[-1]))
    value = float(fitted[-1])
    return Estimate(round(value, 9), round(value - half, 9), round(value + half, 9), n)


def powered_mean(
    labels: Sequence[float],
    predicted: Sequence[float],
    population: Sequence[float],
    *,
    bounds: tuple[float, float],
    known_lowest: int = 0,
) -> Estimate:
    """`labels` are of a uniform sample without replacement, of three or more or else of everything.

    `predicted` are that sample's predictions, and `population` everybody's. Predictions are weighted by how
    well they track the labels (PPI++), so useless ones leave the estimate that the labels alone would give.
    `known_lowest` counts further members, outside `population`, that are known to lie at the lower bound.
    """
    share, least = len(population) / (len(population) + known_lowest), bounds[0]
    found = _interval(labels, predicted, population, bounds)
    value, low, high = (least + share * (each - least) for each in found)
    return Estimate(value, low, high, len(labels))


def _interval(
    labels: Sequence[float],
    predicted: Sequence[float],
    population: Sequence[float],
    bounds: tuple[float, float],
) -> tuple[float, float, float]:
    truth, guess = np.asarray(labels, float), np.asarray(predicted, float)
    n, mean = len(truth), float(truth.mean())
    unseen = 1 - n / len(population)
    if not unseen:
        return mean, mean, mean
    centred = guess - guess.mean()
    weight = _weight(truth - mean, centred)
    least, most = bounds
    value = min(most, max(least, mean + weight * float(np.mean(population) - guess.mean())))
    freedom = n - (2 if weight else 1)
    variance = float(np.square(truth - mean - weight * centred).sum()) / freedom
    half = t_quantile(0.975, freedom) * math.sqrt(unseen * variance / n)
    # Labels that all agree show no spread, yet a sample can miss this share of outliers altogether.
    missed = unseen * (1 - 0.025 ** (1 / n))
    low = value - max(half, missed * (value - least))
    high = value + max(half, missed * (most - value))
    return value, max(least, low), min(most, high)


def _weight(truth: NDArray[np.float64], guess: NDArray[np.float64]) -> float:
    """Both are centred. Below a correlation of 1/sqrt(n-2), fitting a weight adds more noise than it removes."""
    together, spread = float(guess @ truth), float(guess @ guess)
    useful = together > 1e-9 and together**2 * (len(truth) - 2) > spread * float(truth @ truth)
    return min(1, together / spread) if useful else 0
