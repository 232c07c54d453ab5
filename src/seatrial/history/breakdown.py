"""Break a run down by tag and difficulty, with its worst failures and histograms of latency and cost."""

import math
from collections.abc import Sequence

from seatrial.analysis.metrics import COST, LATENCY, PASS_RATE, mean
from seatrial.analysis.summary import known_values
from seatrial.analysis.trials import Trials, slices_in, worst_trials
from seatrial.core.base import Record
from seatrial.core.evaluation import JudgeUse
from seatrial.core.run import Run
from seatrial.core.score import Result
from seatrial.history.cache import cached
from seatrial.stats.intervals import mean_interval
from seatrial.store.store import Store
from seatrial.verdict.judge.judged import current_results

_BINS = 30
_MOST_FAILURES = 20
_MOST_SLICES = 100


class RunSlice(Record, frozen=True):
    by: str
    """`tag` or `difficulty`."""
    name: str
    cases: int
    """How many cases have a trial that passed or failed."""
    unmeasured: int
    pass_rate: float | None
    interval: tuple[float, float] | None
    """The 95% interval of the pass rate."""


class Histogram(Record, frozen=True):
    """Trials in bins of equal width, from `low` to `high`."""

    low: float
    high: float
    counts: list[int]


class Breakdown(Record, frozen=True):
    failures: list[Result]
    """The worst trial of each of the worst cases."""
    failing_cases: int
    slices: list[RunSlice]
    """The slices with the lowest pass rates."""
    slice_count: int
    latency_ms: Histogram | None
    cost_usd: Histogram | None
    judge_use: JudgeUse | None


def slices_of(trials: Trials) -> list[RunSlice]:
    """Return the pass rate by tag and difficulty: slices with no evidence first, then the worst."""
    ids, members = list(trials.cases), slices_in(trials.cases.values())
    slices = [_slice(trials, by, name, [ids[at] for at in places]) for (by, name), places in members.items()]
    return sorted(slices, key=lambda each: (each.cases > 0, each.pass_rate or 0, each.by, each.name))


def histogram(values: Sequence[float]) -> Histogram | None:
    """Bin the values. Returns None if they have no spread to show."""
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


def breakdown_of(store: Store, run: Run) -> Breakdown:
    """Return a run's breakdown, from the cache if it is up to date."""
    return cached(store, "breakdown", [run], Breakdown, lambda: _compute(store, run))


def _compute(store: Store, run: Run) -> Breakdown:
    trials = Trials(current_results(store, run.id))
    failures = worst_trials(trials.all)
    slices = slices_of(trials)
    return Breakdown(
        failures=failures[:_MOST_FAILURES],
        failing_cases=len(failures),
        slices=slices[:_MOST_SLICES],
        slice_count=len(slices),
        latency_ms=histogram(known_values(trials.regular, LATENCY)),
        cost_usd=histogram(known_values(trials.regular, COST)),
        judge_use=JudgeUse.of(trials.run, trials.all),
    )
