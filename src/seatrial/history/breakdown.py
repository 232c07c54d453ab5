"""One run by tag and difficulty, and the spread of its latency and cost."""

import math
from collections.abc import Sequence

from seatrial.analysis.metrics import PASS_RATE, mean
from seatrial.analysis.trials import Trials, slices_in
from seatrial.core.base import Record
from seatrial.stats.intervals import mean_interval

_BINS = 30


class RunSlice(Record, frozen=True):
    by: str
    """`tag` or `difficulty`."""
    name: str
    cases: int
    """Those with a trial that passed or failed."""
    unmeasured: int
    pass_rate: float | None
    interval: tuple[float, float] | None
    """95%."""


class Histogram(Record, frozen=True):
    """Trials in bins of equal width, from `low` to `high`."""

    low: float
    high: float
    counts: list[int]


def slices_of(trials: Trials) -> list[RunSlice]:
    """Worst first, after any that gave no evidence."""
    ids, members = list(trials.cases), slices_in(trials.cases.values())
    slices = [_slice(trials, by, name, [ids[at] for at in places]) for (by, name), places in members.items()]
    return sorted(slices, key=lambda each: (each.cases > 0, each.pass_rate or 0, each.by, each.name))


def histogram(values: Sequence[float]) -> Histogram | None:
    """None where there is no spread to show."""
    low, high = min(values, default=0), max(values, default=0)
    if not 0 < high - low < math.inf:
        return None
    counts = [0] * _BINS
    for value in values:
        counts[min(int((value - low) / (high - low) * _BINS), _BINS - 1)] += 1
    return Histogram(low, high, counts)


def _slice(trials: Trials, by: str, name: str, cases: list[str]) -> RunSlice:
    means = trials.means(PASS_RATE)
    measured = [case for case in cases if case in means]
    if not measured:
        return RunSlice(by, name, 0, len(cases), None, None)
    rates = [means[case] for case in measured]
    interval = mean_interval(rates, trials.groups(measured))
    return RunSlice(by, name, len(rates), len(cases) - len(rates), mean(rates), interval)
