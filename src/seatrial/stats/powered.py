"""Prediction-powered inference: the mean of a population from predictions for all of it and labels for some."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from seatrial.core.calibration import Estimate
from seatrial.stats.student import t_quantile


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
