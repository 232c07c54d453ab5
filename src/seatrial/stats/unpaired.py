"""Two samples of one size, compared as if they had nothing in common."""

import math

from seatrial.stats.paired import Values
from seatrial.stats.student import t_cdf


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
