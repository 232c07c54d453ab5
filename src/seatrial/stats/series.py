"""Test a short series of measurements, oldest first, for outliers, steps and slopes."""

import itertools
import math
import statistics
from collections import Counter
from collections.abc import Sequence

from seatrial.stats.paired import t_quantile

MOST_BEFORE = 10
_LEAST_BEFORE = 3
_NO_SPREAD = 1e-9


def prediction_limit(earlier: Sequence[float], risk: float, least_spread: float = 0) -> float:
    """What the next value from the same source exceeds with chance `risk`."""
    count, mean = len(earlier), statistics.fmean(earlier)
    spread = math.sqrt(squares(earlier) / (count - 1))
    return mean + t_quantile(1 - risk, count - 1) * max(spread, least_spread) * math.sqrt(1 + 1 / count)


def rising_p(values: Sequence[float]) -> float:
    """The one-sided Mann-Kendall test. It uses only the values' order, so one outlier cannot sway it."""

    def variance(count: int) -> float:
        return count * (count - 1) * (2 * count + 5) / 18

    rises = sum((later > earlier) - (later < earlier) for earlier, later in itertools.combinations(values, 2))
    spread = math.sqrt(variance(len(values)) - sum(map(variance, Counter(values).values())))
    return statistics.NormalDist().cdf((1 - rises) / spread) if spread else 1.0


def lasting_rise(values: Sequence[float], risk: float, least_spread: float = 0) -> int | None:
    """Return where the values stepped up and stayed up, or None if chance explains every step.

    Each place is tried by a t-test of the values from there on against those just before, and all share `risk`.
    """
    places = range(_LEAST_BEFORE, len(values) - 1)
    found = []
    for place in places:
        before, after = values[max(0, place - MOST_BEFORE) : place], values[place:]
        old, new = statistics.fmean(before), statistics.fmean(after)
        if min(after[0], *after[-2:]) <= (old + new) / 2:
            continue
        freedom = len(before) + len(after) - 2
        spread = max(math.sqrt((squares(before) + squares(after)) / freedom), least_spread, _NO_SPREAD)
        t = (new - old) / (spread * math.sqrt(1 / len(before) + 1 / len(after)))
        if t > t_quantile(1 - risk / len(places), freedom):
            found.append((t, place))
    return max(found)[1] if found else None


def start_of_slope(values: Sequence[float]) -> tuple[int, float]:
    """Fit a level stretch and then a straight slope. Returns the slope's first place, and the squared error."""

    def error(place: int) -> float:
        steps = [max(0, each - place + 1) for each in range(len(values))]
        slope, level = statistics.linear_regression(steps, values)
        return math.fsum(
            (value - level - slope * step) ** 2 for step, value in zip(steps, values, strict=True)
        )

    least, place = min((error(place), place) for place in range(1, len(values) - 1))
    return place, least


def squares(values: Sequence[float]) -> float:
    """The sum of the squared distances from the mean."""
    mean = statistics.fmean(values)
    return math.fsum((value - mean) ** 2 for value in values)
