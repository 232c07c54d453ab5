"""Summarize one run: pass rate, dimensions, latency, cost and tokens."""

import math
from collections import Counter
from collections.abc import Sequence

from seatrial.analysis.attacks import count_attacks
from seatrial.analysis.classification import classify
from seatrial.analysis.metrics import (
    COST,
    LATENCY,
    PASS_RATE,
    RANKING_METRICS,
    SCORE,
    Means,
    case_means,
    mean,
    trial_values,
)
from seatrial.analysis.trials import Trials
from seatrial.core.run import RunResults
from seatrial.core.score import Result
from seatrial.core.summary import DimensionSummary, Latency, Summary, Tokens, TrialCounts
from seatrial.stats.intervals import mean_interval, percentile, standard_error
from seatrial.stats.measures import Tally, pass_at_k, pass_hat_k, tasks_with_k


def summarize(results: RunResults) -> Summary:
    """Quarantine plays no part: the figures cover every case."""
    trials = Trials(results)
    regular = trials.regular
    statuses = Counter([each.status for each in regular])
    rates = trials.means(PASS_RATE)
    interval, error = _uncertainty(trials)
    tally = _tally(regular, rates)
    costs = [each.cost_usd for each in trials.all if each.cost_usd is not None]
    user_costs = [each.user_cost_usd for each in trials.all]
    ranked = any(each.measures for each in regular)
    return Summary(
        trials=TrialCounts(len(regular), statuses["passed"], statuses["failed"], statuses["errored"]),
        cases=len(rates),
        pass_rate=mean(rates.values()),
        pass_rate_interval=interval,
        pass_rate_se=error,
        pass_hat_k={str(k): chance for k, chance in pass_hat_k(tally).items()},
        pass_at_k={str(k): chance for k, chance in pass_at_k(tally).items()},
        cases_with_k={str(k): cases for k, cases in tasks_with_k(tally).items()},
        score=_mean_of_cases(regular, SCORE),
        dimensions=_dimensions(regular),
        latency_ms=latency_of(regular),
        cost_usd=math.fsum(costs) if 0 < len(costs) == len(trials.all) else None,
        mean_cost_usd=mean_cost(regular),
        tokens=Tokens(
            _total([each.input_tokens for each in trials.all]),
            _total([each.output_tokens for each in trials.all]),
        ),
        reruns=len(trials.extra),
        classification=classify(regular),
        attacks=count_attacks(trials.all),
        ranking={name: _mean_of_cases(regular, name) for name in RANKING_METRICS} if ranked else {},
        satisfaction=mean([each.satisfaction for each in regular if each.satisfaction]),
        user_cost_usd=None if None in user_costs else math.fsum(filter(None, user_costs)),
    )


def known_values(results: Sequence[Result], metric: str) -> list[float]:
    return [value for value in trial_values(results, metric) if value is not None]


def latency_of(results: Sequence[Result]) -> Latency | None:
    times = sorted(known_values(results, LATENCY))
    if not times:
        return None
    p50, p95, p99 = (percentile(times, share) for share in (0.5, 0.95, 0.99))
    return Latency(len(times), math.fsum(times) / len(times), p50, p95, p99)


def _mean_of_cases(results: Sequence[Result], metric: str) -> float | None:
    return mean(case_means(results, metric).values())


def _uncertainty(trials: Trials) -> tuple[tuple[float, float] | None, float | None]:
    by_case = trials.means(PASS_RATE)
    rates, groups = list(by_case.values()), trials.groups(by_case)
    if not rates:
        return None, None
    return mean_interval(rates, groups), standard_error(rates, groups)


def _tally(results: Sequence[Result], rates: Means) -> Tally:
    tried = [each.case for each in results if each.status != "errored"]
    if len(tried) == len(rates):  # One trial a case, as in most large runs.
        return {(int(rate), 1): cases for rate, cases in Counter(rates.values()).items()}
    return Counter([(round(rates[case] * count), count) for case, count in Counter(tried).items()])


def _dimensions(results: Sequence[Result]) -> dict[str, DimensionSummary]:
    measured = Counter([name for each in results for name in each.dimensions])
    failed = Counter([name for each in results for name in each.failed])
    errored = Counter([name for each in results for name in each.errored if name not in each.failed])
    return {
        name: DimensionSummary(
            trials=measured[name],
            failed=failed[name],
            errored=errored[name],
            pass_rate=(measured[name] - failed[name]) / measured[name] if measured[name] else None,
            mean=_mean_of_cases(results, name),
        )
        for name in sorted(measured | errored)
    }


def mean_cost(results: Sequence[Result]) -> float | None:
    """Of a trial that passed or failed; None unless that of each is known."""
    unknown = any(each.cost_usd is None and each.status != "errored" for each in results)
    return None if unknown else mean(known_values(results, COST))


def _total(counts: list[int | None]) -> int | None:
    return sum(filter(None, counts)) if counts and None not in counts else None
