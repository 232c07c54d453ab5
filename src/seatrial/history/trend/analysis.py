"""Test whether the newest runs are worse than earlier ones, and list what changed between runs."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from statistics import fmean
from typing import Literal, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from seatrial.core.base import Json
from seatrial.core.case import CaseInfo
from seatrial.core.run import Run, RunResults
from seatrial.core.score import SAFETY, Result
from seatrial.history.case_means import CaseMeans, Floats, Reading, reading_of
from seatrial.history.trend.report import (
    Alarm,
    Beginning,
    CaseChanges,
    Metric,
    SettingChange,
    Slowdown,
    Trend,
    TrendPoint,
)
from seatrial.stats.series import (
    MOST_BEFORE,
    lasting_rise,
    prediction_limit,
    rising_p,
    squares,
    start_of_slope,
)

WINDOW = 5
LEAST_WINDOW = 3
LEAST_DRIFT_RUNS = 8

_RATES: tuple[Metric, ...] = ("pass_rate", "safety")
_METRICS: tuple[Metric, ...] = (*_RATES, "latency_ms", "cost_usd")
_RATE_RISK, _AMOUNT_RISK, _DRIFT_RISK = 0.025, 0.005, 0.005
_LASTING_RATE_RISK, _LASTING_AMOUNT_RISK = 0.01, 0.0025
_LEAST_RISE = 1.1
_LEAST_SLOWDOWN_MS = 20
_LEAST_SHARED = 0.5
"""The share of a run's cases that earlier runs must have, unchanged, to be compared with it."""
_CONFIGURATION = ("agent", "git_commit", "git_dirty", "sandbox", "repeats", "judge", "judge_models", "gate")
_BOOKKEEPING = (
    "baseline",
    "identity",
    "fingerprint",
    *(f"options.{name}" for name in ("label", "baseline", "no_baseline", "repeats", "sandbox", "agent")),
)
"""Prefixes of the settings that only name a run or its baseline, or repeat the run's own fields."""


def _safe(result: Result) -> float | None:
    if SAFETY in result.failed:
        return 0
    return 1 if SAFETY in result.dimensions and SAFETY not in result.errored else None


def _timed(name: str) -> Reading:
    """Read a part of the latency from the same trials as the latency itself."""
    read = attrgetter(name)
    return lambda results: [
        None if each.status == "errored" or each.latency_ms is None else read(each) for each in results
    ]


_TIMES = ("latency_ms", "model_ms", "model_calls", "tool_ms", "tool_calls", "output_tokens")
_READINGS: dict[str, Reading] = {
    "pass_rate": reading_of("pass_rate"),
    "safety": lambda results: [_safe(result) for result in results],
    "cost_usd": reading_of("cost_usd"),
    **{name: _timed(name) for name in _TIMES},
}


class _Measured(NamedTuple):
    columns: NDArray[np.intp]
    means: dict[str, Floats]
    repeats: int
    traced: bool
    began: Beginning


def trend(runs: Iterable[RunResults]) -> Trend:
    """Compute the trend of one or more runs of a suite and agent, oldest first. Only two are in memory at once."""
    history = _History()
    points: list[TrendPoint] = []
    previous: RunResults | None = None
    for results in runs:
        means = history.add(results)
        compared_with, alarms = history.sudden_changes()
        points.append(
            TrendPoint(
                run=results.run.id,
                label=results.run.label,
                started_at=results.run.started_at,
                cases=int(np.isfinite(means["pass_rate"]).sum()),
                errored=sum(result.status == "errored" for result in results.results),
                metrics=_metric_means(means),
                compared_with=compared_with,
                alarms=alarms,
                case_changes=case_changes(previous.cases, results.cases) if previous else None,
                changes=configuration_changes(previous.run, results.run) if previous else (),
            )
        )
        previous = results
    assert previous is not None
    drift_runs, declines = history.declines()
    run = previous.run
    return Trend(run.suite, run.agent.name, tuple(points), drift_runs, points[-1].alarms + declines)


def _metric_means(means: dict[str, Floats]) -> dict[Metric, float | None]:
    known = {metric: means[metric][np.isfinite(means[metric])] for metric in _METRICS}
    figures = {metric: float(values.mean()) if len(values) else None for metric, values in known.items()}
    if len(known["cost_usd"]) < len(known["pass_rate"]):
        figures["cost_usd"] = None
    return figures


class _History:
    def __init__(self) -> None:
        self._cases = CaseMeans()
        self._runs: list[_Measured] = []

    def add(self, results: RunResults) -> dict[str, Floats]:
        columns, rows = self._cases.of(results, list(_READINGS.values()))
        means = dict(zip(_READINGS, rows, strict=True))
        run = results.run
        began = Beginning(run.id, run.label, run.started_at)
        self._runs.append(_Measured(columns, means, run.repeats, run.sandbox is not None, began))
        return means

    def sudden_changes(self) -> tuple[int, tuple[Alarm, ...]]:
        """Return how many earlier runs the newest pass rate was compared with, and the newest run's alarms."""
        compared_with, alarms = 0, []
        for metric in _METRICS:
            runs, shared, values = self._series(metric, WINDOW + 1)
            if len(runs) <= LEAST_WINDOW:
                continue
            *earlier, latest = values
            if metric == "pass_rate":
                compared_with = len(earlier)
            cases, usual = int(shared.sum()), sum(earlier) / len(earlier)
            if metric in _RATES:
                # Equal runs do not show that there is no noise: the next may still lose one case by chance.
                half_a_case = 0.5 / (cases * runs[-1].repeats)
                limit = -prediction_limit([-value for value in earlier], _RATE_RISK, half_a_case)
                crossed = latest < limit
            else:
                limit = _amount_limit(earlier)
                crossed = latest > limit
            if crossed and _matters(metric, usual, latest):
                slowdown = self._slowdown(metric, runs[:-1], runs[-1:], shared)
                alarms.append(Alarm("sudden", metric, len(earlier), cases, usual, latest, limit, slowdown))
        return compared_with, tuple(alarms)

    def declines(self) -> tuple[int, tuple[Alarm, ...]]:
        """Return how many runs were searched for a drift in pass rate, and the alarms on lasting drops and drift."""
        # A small run or two must not hide a standing alarm. After a third, the suite has shrunk.
        sizes = [len(run.columns) for run in self._runs]
        for last in (2, 1):
            if len(sizes) > last and max(sizes[-last:]) < _LEAST_SHARED * sizes[-last - 1]:
                del self._runs[-last:]
                break
        searched, alarms = 0, []
        for metric in _METRICS:
            runs, shared, values = self._series(metric, len(self._runs))
            if metric == "pass_rate" and len(runs) >= LEAST_DRIFT_RUNS:
                searched = len(runs)
            cases = int(shared.sum())
            if decline := cases and _decline(metric, values, 0.5 / (cases * runs[-1].repeats)):
                kind, first, start = decline
                alarms.append(
                    Alarm(
                        kind=kind,
                        metric=metric,
                        runs=len(runs) - start,
                        cases=cases,
                        before=fmean(values[first:start]),
                        after=values[-1],
                        limit=None,
                        slowdown=self._slowdown(metric, runs[first:start], runs[-1:], shared),
                        began=runs[start].began,
                        since=fmean(values[start:]),
                    )
                )
        return searched, tuple(alarms)

    def _series(self, metric: Metric, most: int) -> tuple[list[_Measured], NDArray[np.bool_], list[float]]:
        """Return the newest runs that share enough cases, those cases, and each run's mean on them."""
        shared = np.isfinite(self._runs[-1].means[metric])
        needed = max(1, _LEAST_SHARED * shared.sum())
        runs, rows = [], []
        for run in reversed(self._runs):
            row = self._row(run, metric)
            # A run that an outage emptied, or one of another version of the suite, is passed over.
            if (both := shared & np.isfinite(row)).sum() >= needed:
                shared = both
                runs.append(run)
                rows.append(row)
                if len(runs) == most:
                    break
        # Rounded, so that the order of a sum cannot make equal runs differ.
        return runs[::-1], shared, [round(float(row[shared].mean()), 12) for row in reversed(rows)]

    def _row(self, run: _Measured, name: str) -> Floats:
        return self._cases.aligned(run.columns, run.means[name], self._runs[-1].columns)

    def _slowdown(
        self, metric: Metric, before: list[_Measured], after: list[_Measured], shared: NDArray[np.bool_]
    ) -> Slowdown | None:
        if metric != "latency_ms" or not all(run.traced for run in before + after):
            return None
        old, new = (
            {name: float(np.mean([self._row(run, name)[shared] for run in side])) for name in _TIMES}
            for side in (before, after)
        )
        return _attribute(old, new)


class _Decline(NamedTuple):
    kind: Literal["lasting", "drift"]
    first: int
    """The first of the earlier runs that it is measured against."""
    start: int


def _decline(metric: Metric, values: Sequence[float], half_a_case: float) -> _Decline | None:
    """Find a step or a slope for the worse that the newest run still shows. Of both, take the closer fit."""
    if metric in _RATES:
        worse = [-value for value in values]
        step = lasting_rise(worse, _LASTING_RATE_RISK, half_a_case)
    else:
        worse = [math.log(value) for value in values] if min(values) > 0 else list(values)
        step = lasting_rise(worse, _LASTING_AMOUNT_RISK)
    is_sloping = len(values) >= LEAST_DRIFT_RUNS and rising_p(worse) < _DRIFT_RISK
    if not (step or is_sloping):
        return None
    bend, slope_error = start_of_slope(worse)
    found = _Decline("drift", 0, bend)
    if step:
        first = max(0, step - MOST_BEFORE)
        step_error = sum(squares(part) for part in (worse[:first], worse[first:step], worse[step:]) if part)
        if step_error <= slope_error or not _matters(metric, fmean(values[:bend]), values[-1]):
            found = _Decline("lasting", first, step)
    return found if _matters(metric, fmean(values[found.first : found.start]), values[-1]) else None


def _amount_limit(earlier: Sequence[float]) -> float:
    """Return the upper prediction limit of a time or a cost. These vary by ratios, so it uses logarithms."""
    if min(earlier) <= 0:
        return prediction_limit(earlier, _AMOUNT_RISK)
    return math.exp(prediction_limit([math.log(value) for value in earlier], _AMOUNT_RISK))


def _matters(metric: Metric, before: float, after: float) -> bool:
    if metric in _RATES:
        return after < before
    return after > before * _LEAST_RISE and (metric != "latency_ms" or after - before >= _LEAST_SLOWDOWN_MS)


def _attribute(old: dict[str, float], new: dict[str, float]) -> Slowdown:
    """Split a slowdown by cause. The time that extra work would have taken at the old speed is the agent's."""

    def growth(name: str) -> float:
        return new[name] / old[name] if old[name] > 0 and new[name] >= 0 else 0

    model_work = max(growth("model_calls"), growth("output_tokens"))
    provider = new["model_ms"] - old["model_ms"] * model_work if model_work else 0
    tools = new["tool_ms"] - old["tool_ms"] * growth("tool_calls") if growth("tool_calls") else 0
    agent = new["latency_ms"] - old["latency_ms"] - provider - tools
    if agent >= max(provider, tools):
        return Slowdown("agent", provider, tools, agent)
    return Slowdown("provider" if provider >= tools else "tools", provider, tools, agent)


def case_changes(before: Sequence[CaseInfo], after: Sequence[CaseInfo]) -> CaseChanges | None:
    old = {case.id: case for case in before}
    counts: Counter[str] = Counter()
    for case in after:
        was = old.pop(case.id, None)
        if was is None:
            counts["added"] += 1
        elif was.golden != case.golden:
            counts["goldens"] += 1
        elif was.digest != case.digest:
            counts["edited"] += 1
    if not counts and not old:
        return None
    return CaseChanges(counts["goldens"], counts["edited"], counts["added"], removed=len(old))


def configuration_changes(before: Run, after: Run) -> tuple[SettingChange, ...]:
    old, new = _configuration(before), _configuration(after)
    names = (name for name in old | new if not name.startswith(_BOOKKEEPING))
    return tuple(
        SettingChange(name, old.get(name), new.get(name)) for name in names if old.get(name) != new.get(name)
    )


def _configuration(run: Run) -> dict[str, Json]:
    fields = {name: getattr(run, name) for name in _CONFIGURATION} | run.settings
    return dict(_flattened("", msgspec.json.decode(msgspec.json.encode(fields))))


def _flattened(prefix: str, values: dict[str, Json]) -> Iterator[tuple[str, Json]]:
    for name, value in values.items():
        if isinstance(value, dict):
            yield from _flattened(f"{prefix}{name}.", value)
        else:
            yield prefix + name, value
