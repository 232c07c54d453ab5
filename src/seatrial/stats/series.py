"""Test a short series of measurements, oldest first, for outliers and trends."""

import itertools
import math
import statistics
from collections import Counter
from collections.abc import Sequence

from seatrial.stats.paired import t_quantile


def prediction_limit(earlier: Sequence[float], risk: float, least_spread: float = 0) -> float:
    """What the next value from the same source exceeds with chance `risk`."""
    count, mean = len(earlier), statistics.fmean(earlier)
    spread = math.sqrt(math.fsum((value - mean) ** 2 for value in earlier) / (count - 1))
    return mean + t_quantile(1 - risk, count - 1) * max(spread, least_spread) * math.sqrt(1 + 1 / count)


def rising_p(values: Sequence[float]) -> float:
    """The one-sided Mann-Kendall test. It uses only the values' order, so one outlier cannot sway it."""

    def variance(count: int) -> float:
        return count * (count - 1) * (2 * count + 5) / 18

    rises = sum((later > earlier) - (later < earlier) for earlier, later in itertools.combinations(values, 2))
    spread = math.sqrt(variance(len(values)) - sum(map(variance, Counter(values).values())))
    return statistics.NormalDist().cdf((1 - rises) / spread) if spread else 1.0


def fitted_ends(values: Sequence[float]) -> tuple[float, float]:
    """The least-squares line at the first and the last value, kept within the values seen."""
    slope, start = statistics.linear_regression(range(len(values)), values)
    low, high = min(values), max(values)
    return min(max(start, low), high), min(max(start + slope * (len(values) - 1), low), high)
