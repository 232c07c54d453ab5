"""Compare two samples: the paired test and its bounds, Welch's test, and Holm's correction."""

import math
from collections.abc import Hashable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import special

from seatrial.stats.intervals import effective_size, standard_error

Values = NDArray[np.float64]


class Differences:
    """`limit` is the most that one difference could be either way, or None if there is no such limit."""

    def __init__(
        self, values: Values, limit: float | None = 1.0, groups: Sequence[Hashable] | None = None
    ) -> None:
        self.values = values.round(12)  # So that 0.3 - 0.1 and 0.2 are the same difference.
        self.mean = float(self.values.mean())
        self.limit = limit
        self._groups = groups
        self._pieces = len(values) if groups is None else len(set(groups))

    @cached_property
    def size(self) -> float:
        """The number of independent differences that these are worth."""
        return effective_size(self.values.tolist(), self._groups) if self._groups else len(self.values)

    @cached_property
    def standard_error(self) -> float | None:
        return standard_error(self.values.tolist(), self._groups)

    @cached_property
    def p_value(self) -> float:
        """Two-sided. Exact (McNemar's test) where all changes are of one size, else the paired t-test."""
        totals = self.values
        if self._groups is not None:
            numbers = {group: number for number, group in enumerate(dict.fromkeys(self._groups))}
            sums = np.bincount([numbers[group] for group in self._groups], totals)
            totals = sums.astype(float).round(12)
        changes = totals[totals != 0]
        if not len(changes):
            return 1.0
        if (np.abs(changes) == abs(changes[0])).all() or not self.standard_error:
            gains = int((changes > 0).sum())
            return min(1.0, 2 * float(special.bdtr(min(gains, len(changes) - gains), len(changes), 0.5)))
        return 2 * t_cdf(-abs(self.mean) / self.standard_error, self._pieces - 1)

    def lower(self, alpha: float) -> float:
        """The true mean is below this with a chance of about `alpha`. Infinite if nothing bounds it."""
        return self._bound(1, alpha)

    def upper(self, alpha: float) -> float:
        return self._bound(-1, alpha)

    def _bound(self, sign: int, alpha: float) -> float:
        if self.limit is None:
            error = self.standard_error
            reach = math.inf if error is None else -t_quantile(alpha, self._pieces - 1) * error
            return self.mean - sign * reach
        # The spread between a few groups is itself uncertain.
        few_groups = self._groups is not None and self._pieces > 1
        z = t_quantile(alpha, self._pieces - 1) if few_groups else float(special.ndtri(alpha))
        values, shares = self._distribution
        heights = 1 + sign * values
        reach = float(shares @ heights) - _least_mean(heights, shares, z * z / self.size)
        return self.mean - sign * reach * self.limit

    @cached_property
    def _distribution(self) -> tuple[Values, Values]:
        """In units of the limit. Three places are plenty for a spread, and keep a large sample quick."""
        values, counts = np.unique((self.values / (self.limit or 1)).round(3), return_counts=True)
        return values, counts / len(self.values)


def _least_mean(values: Values, shares: Values, reach: float) -> float:
    """The score bound of the mean of values that cannot be negative; `reach` is z^2 / n.

    The variance is that of the likeliest distribution with the mean under test, which may put weight on
    a zero that was never seen. So the bound holds where every value is the same. It is Wilson's for
    passes and failures, and Tango's for their differences.

    That distribution weighs x by 1 / (x + c) for some c >= 0, and z^2 / n comes to the arithmetic mean
    of x + c over its harmonic mean, less one. This falls as c grows, so c is found by bisection.
    """
    mean = float(shares @ values)
    if len(values) == 1:
        return mean / (1 + reach)
    low, high = -24.0, 12.0
    for _ in range(30):
        shift = math.exp(middle := (low + high) / 2)
        if (mean + shift) * float(shares @ (1 / (values + shift))) > 1 + reach:
            low = middle
        else:
            high = middle
    return (mean - shift * reach) / (1 + reach)


def t_cdf(t: float, df: float) -> float:
    return float(special.stdtr(df, t))


def t_quantile(p: float, df: float) -> float:
    return float(special.stdtrit(df, p))


def welch_and_cohen(first: Values, second: Values) -> tuple[float | None, float | None]:
    """Welch's two-sided p-value and Cohen's d, for the second minus the first."""
    n = len(first)
    if n < 2:
        return None, None
    gap = round(float(second.mean() - first.mean()), 14)
    spreads = [float((each - each[0]).var(ddof=1)) for each in (first, second)]
    spread = sum(spreads)
    if not spread:
        return (0.0, None) if gap else (1.0, 0.0)
    df = (n - 1) / sum((each / spread) ** 2 for each in spreads)
    return 2 * t_cdf(-abs(gap) / math.sqrt(spread / n), df), gap / math.sqrt(spread / 2)


def holm(p_values: Sequence[float]) -> list[float]:
    """Each p-value raised so that the chance of any false finding among them is what one alone has."""
    adjusted, floor = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[index] = floor = max(floor, min(1.0, (len(p_values) - rank) * p_values[index]))
    return adjusted
