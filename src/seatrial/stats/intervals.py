"""Confidence intervals for one mean, and the power of a paired test.

Nothing here loads numpy, so that a short run starts quickly.
"""

import math
from collections import Counter
from collections.abc import Hashable, Sequence

Z95 = 1.959963984540054


def wilson(successes: float, n: float) -> tuple[float, float]:
    """The 95% interval of a share. For means of values between 0 and 1 it errs on the wide side."""
    square = Z95 * Z95
    centre = (successes + square / 2) / (n + square)
    half = Z95 * math.sqrt(successes * (n - successes) / n + square / 4) / (n + square)
    return (centre - half if successes > 0 else 0.0), (centre + half if successes < n else 1.0)


def standard_error(values: Sequence[float], groups: Sequence[Hashable] | None = None) -> float | None:
    """Of the mean, taking each group as one piece of evidence. None with fewer than two pieces."""
    mean = math.fsum(values) / len(values)
    residuals = [value - mean for value in values]
    if groups is not None:
        totals = dict.fromkeys(groups, 0.0)
        for group, residual in zip(groups, residuals, strict=True):
            totals[group] += residual
        residuals = list(totals.values())
    pieces = len(residuals)
    return math.hypot(*residuals) * math.sqrt(pieces / (pieces - 1)) / len(values) if pieces > 1 else None


def effective_size(values: Sequence[float], groups: Sequence[Hashable] | None) -> float:
    """How many independent values would tell as much as these grouped ones."""
    n = len(values)
    if groups is None:
        return n
    apart, together = standard_error(values), standard_error(values, groups)
    if apart is None or together is None or apart < 1e-12:
        # With no spread to learn from, each group is taken to move as one.
        return n * n / sum(size * size for size in Counter(groups).values())
    return n / max(1.0, (together / apart) ** 2)


def mean_interval(shares: Sequence[float], groups: Sequence[Hashable] | None) -> tuple[float, float]:
    """Wilson's interval for the mean of values from 0 to 1, at the size that their groups leave them."""
    size = effective_size(shares, groups)
    return wilson(math.fsum(shares) / len(shares) * size, size)


def percentile(ordered: Sequence[float], share: float) -> float:
    """Interpolated linearly between the two nearest of the sorted values."""
    place = (len(ordered) - 1) * share
    below = ordered[math.floor(place)]
    return below + (ordered[math.ceil(place)] - below) * (place % 1)


# The functions below give what a paired test of pass rates detects four times in five, at a one-sided 5%.
# `noise` is the variance of a case's difference when nothing has changed. A drop adds about its own size.
# The exact test needs five clean losses, which an expected 6.7 give four times in five. The normal
# approximation asks for a little less: (1.645 + 0.842)^2 = 6.2.
_EVIDENCE = 6.7


def detectable_drop(cases: float, noise: float) -> float | None:
    drop = (_EVIDENCE + math.sqrt(_EVIDENCE**2 + 4 * cases * _EVIDENCE * noise)) / (2 * cases)
    return drop if drop <= 1 else None


def cases_needed(drop: float, noise: float) -> float:
    return _EVIDENCE * (noise + drop) / drop**2


def repeats_needed(drop: float, cases: float, noise: float) -> float | None:
    """As a multiple of the repeats that left this noise. None if repeats alone cannot do it."""
    room = cases * drop**2 / _EVIDENCE - drop
    return noise / room if room > 0 else None
