"""What a paired test of pass rates can detect four times in five, at a one-sided 5%.

`noise` is the variance of a case's difference when nothing has changed. A drop adds about its own size.
"""

import math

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
