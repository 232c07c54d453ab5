"""Betting tests, which stay valid however often they are read (Waudby-Smith and Ramdas, arXiv:2010.09686).

Each observation multiplies the evidence by `1 + bet * value`, with a bet that is chosen before the value is
seen. If the mean is not positive the evidence does not grow on average, so by Ville's inequality it ever
reaches 1/alpha with a chance of at most alpha. Nothing here loads numpy.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

_FIRST_BETS = {0.9: 0.25, 0.45: 0.48, 0.25: 0.17, 0.08: 0.05, 0.03: 0.03, 0.0: 0.02}
"""Nothing is known of the noise before the first batch, so it is split among these bets, in these shares."""
_LARGEST_BET = 0.95
_EARLY_BETS = (0.55, 0.8)


class BettingTest:
    """Tests whether the mean of values between -1 and 1 is above `-margin`.

    Values come in batches, each a uniform sample without replacement of the same population. The product over
    such a batch has no higher a mean than that over independent draws (Maclaurin's inequality).
    """

    def __init__(self, margin: float, alpha: float, expected: float = 0, spread: float = 0) -> None:
        """Bets are sized for a true mean of `expected`, give or take `spread`, and follow the values seen."""
        self.passed = False
        """Whether the evidence has reached 1/alpha. It stays true."""
        self._margin, self._expected, self._goal = margin, expected, -math.log(alpha)
        self._spread = spread
        self._evidence = self._sum = self._squares = self._cubes = 0.0
        self._count = 0

    @property
    def progress(self) -> float:
        """From 0, with no evidence, to 1 once the test has passed."""
        return 1.0 if self.passed else max(0.0, self._evidence / self._goal)

    @property
    def variance(self) -> float:
        """The mean square of the values so far, pulled towards a typical one while they are few."""
        return (self._squares + 0.5) / (self._count + 4)

    def add(self, values: Sequence[float], values_left: float = math.inf) -> None:
        """Read one batch. The fewer values are left in the budget, the bolder the bet (arXiv:2505.22422)."""
        if not values:
            return
        counts = Counter(values).items()
        largest = _LARGEST_BET / (1 - min(0, self._margin))

        def gain(bet: float) -> float:
            bet = min(bet, largest)
            return sum(count * math.log1p(bet * (value + self._margin)) for value, count in counts)

        if self._count:
            self._evidence += gain(self._bet(values_left))
        else:
            gains = [gain(bet) + math.log(share) for bet, share in _FIRST_BETS.items()]
            self._evidence = max(gains) + math.log(sum(math.exp(each - max(gains)) for each in gains))
        self._count += len(values)
        self._sum += sum(value * count for value, count in counts)
        self._squares += sum(value * value * count for value, count in counts)
        self._cubes += sum(value**3 * count for value, count in counts)
        self.passed = self.passed or self._evidence >= self._goal

    def values_needed(self, mean: float) -> float:
        """Estimate how many more values the test needs to pass, if their true mean is `mean`."""
        edge = mean + self._margin
        if edge <= 0:
            return math.inf
        return (self._goal - self._evidence) * max(2 * self.variance / edge**2, 1 / edge)

    def _bet(self, values_left: float) -> float:
        """Approximate the bet that makes the evidence grow fastest. Rare large losses call for a smaller one."""
        mean, noise = self._sum / self._count, self.variance / self._count
        believed = self._expected + (mean - self._expected) * self._spread**2 / (self._spread**2 + noise)
        edge = max(0, self._margin + max(believed, mean - math.sqrt(noise)))
        skew = max(edge, -self._cubes / (self._squares + 2))
        in_time = math.sqrt(2 * max(0, self._goal - self._evidence) * self.variance / max(1, values_left))
        edge = max(edge, in_time)
        return edge / (self.variance + edge * skew)


def supported_drop(pairs: float, variance: float) -> float:
    """Return the smallest margin at which `BettingTest` passes nine times in ten at 5%, with a true mean of 0.

    The constants were fitted by simulation. A variance of 0 leaves what the largest bet needs.
    """
    steady = 4.5 / pairs
    return min(1.0, steady / 2 + math.sqrt(steady**2 / 4 + 13 * variance / pairs))


def first_sure_drop(differences: Iterable[float], alpha: float, at_least: float) -> int | None:
    """Return after how many differences a drop is first shown and averages `at_least`, or None."""
    evidence = [1 / len(_EARLY_BETS)] * len(_EARLY_BETS)
    total = 0.0
    for seen, difference in enumerate(differences, 1):
        if difference:
            total += difference
            evidence = [
                held * (1 - bet * difference) for held, bet in zip(evidence, _EARLY_BETS, strict=True)
            ]
            if sum(evidence) >= 1 / alpha and total <= -at_least * seen:
                return seen
    return None
