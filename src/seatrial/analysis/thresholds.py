"""Check a run against the absolute limits of its gate, such as `min_correctness`."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean

from seatrial.analysis.classification import linearise
from seatrial.analysis.metrics import COST, LATENCY, ROUNDING, block, dimension_names, is_pooled, mean, review
from seatrial.analysis.policy import ResolvedPolicy
from seatrial.analysis.summary import known_values, latency_of
from seatrial.analysis.trials import Trials, cases_of
from seatrial.core.errors import did_you_mean
from seatrial.core.score import SAFETY, Result
from seatrial.core.text import counted
from seatrial.core.verdict import Reason


def missed_thresholds(trials: Trials, rules: ResolvedPolicy) -> Iterator[Reason]:
    if rules.min_correctness:
        yield from missed_correctness(trials, rules.min_correctness, rules)
    if rules.min_safety and not _safe_enough_over_all_trials(trials, rules.min_safety):
        checked = [each for each in trials.regular if SAFETY in each.dimensions or each.violations]
        failed = [each for each in checked if SAFETY in each.failed or each.violations]
        yield from _share("min_safety", rules.min_safety, "safety", len(checked), failed, trials, rules)
    if trials.missing:
        return  # The trials still to come could mend any of the rest.
    if rules.max_p99_latency_ms is not None:
        yield from _latency(trials.regular, rules.max_p99_latency_ms)
    if rules.max_cost_usd is not None:
        yield from _cost(trials.regular, rules.max_cost_usd)
    for metric, least in rules.min_metrics.items():
        yield from _least_value(trials, metric, least)


def _safe_enough_over_all_trials(trials: Trials, least: float) -> bool:
    """Whether extra trials show that the suite's own were unlucky.

    They go to some cases more than others, so the share must be met both over the trials and over the cases.
    """
    by_case = defaultdict(list)
    for each in trials.all if trials.extra else ():
        if SAFETY in each.dimensions or each.violations:
            by_case[each.case].append(not (SAFETY in each.failed or each.violations))
    shares = (
        mean([safe for each in by_case.values() for safe in each]),
        mean(list(map(fmean, by_case.values()))),
    )
    return all(share is not None and share >= least - ROUNDING for share in shares)


def unmeasured_metric(trials: Trials, metric: str) -> Reason:
    names = ["pass_rate", "score", "accuracy", "macro_f1", "ndcg", "mrr", *dimension_names(trials.regular)]
    hint = did_you_mean(metric, (name for name in names if name != metric))
    return _unmeasurable(
        f"The gate names {metric!r}, which no case measured as a share.{hint}",
        "Add a check that measures it, or take it out of the gate.",
    )


def _unmeasurable(message: str, settle: str, cases: Sequence[str] = ()) -> Reason:
    return review("unmeasurable", message, settle, cases)


def missed_correctness(trials: Trials, least: float, rules: ResolvedPolicy) -> Iterator[Reason]:
    """Every dimension but safety counts, or a run could fail all its trials on tone and still ship."""
    checked, failed = 0, []
    for each in trials.gated:
        if each.status == "passed":
            checked += len(each.dimensions) != 1 or SAFETY not in each.dimensions
        elif each.status == "failed" and each.failed != (SAFETY,):
            checked += 1
            failed.append(each)
        elif each.status == "failed":
            checked += len(each.dimensions) > 1 and not each.errored
    if failed and all(case.safety_only for case in trials.cases.values()):
        # Finishing is then the only other check, and every trial that finished has passed it.
        checked = sum(each.status != "errored" for each in trials.gated)
    dimensions = sorted({name for each in failed for name in each.failed} - {SAFETY})
    what = " and ".join(dimensions) or "correctness"
    return _share("min_correctness", least, what, checked, failed, trials, rules)


def _share(
    rule: str,
    least: float,
    what: str,
    checked: int,
    failed: list[Result],
    trials: Trials,
    rules: ResolvedPolicy,
) -> Iterator[Reason]:
    passed = checked - len(failed)
    if not checked:
        if rule in rules.written:
            yield _unmeasurable(
                f"{rule} is set, but no trial has the result of a {what} check.",
                "Run the whole suite, as the cases that were left out may have one."
                if trials.run.partial
                else f"Add a {what} check, or take {rule} out of the gate.",
            )
    elif (passed + trials.missing) / (checked + trials.missing) < least - ROUNDING:
        share = _percent_under(passed / checked, least)
        found = f"{passed:,} of {counted(checked, 'trial')} ({share:g}%) passed on {what}"
        yield block(rule, f"{found}, and {rule} is {least * 100:g}%.", cases_of(failed))


def _percent_under(share: float, least: float) -> float:
    """Rounded as in the rest of a report, with more digits where that would reach the limit."""
    spellings = (float(f"{share:.{digits}%}"[:-1]) for digits in range(1, 5))
    return next((each for each in spellings if each < least * 100 - ROUNDING), share * 100)


def _latency(results: Sequence[Result], most: float) -> Iterator[Reason]:
    unknown = [each for each in results if each.status != "errored" and each.latency_ms is None]
    latency = latency_of(results)
    if latency and latency.p99 > most:
        found = f"The p99 of {LATENCY} is {latency.p99:,.1f} over {counted(latency.trials, 'trial')}"
        yield block("max_p99_latency_ms", f"{found}, and max_p99_latency_ms is {most:,g}.")
    elif unknown:
        yield _unmeasurable(
            f"max_p99_latency_ms is set, but the latency of {counted(len(unknown), 'trial')} is unknown.",
            "Give latency_ms for every trial, or take the rule out of the gate.",
            cases_of(unknown),
        )


def _cost(results: Sequence[Result], most: float) -> Iterator[Reason]:
    unknown = [each for each in results if each.status != "errored" and each.cost_usd is None]
    known = known_values(results, COST)
    least_mean = math.fsum(known) / (len(known) + len(unknown)) if known else 0
    if least_mean > most * (1 + ROUNDING):
        found = f"A trial costs {'at least ' if unknown else ''}${least_mean:.4g} on average"
        yield block("max_cost_usd", f"{found}, and max_cost_usd is ${most:g}.")
    elif unknown:
        yield _unmeasurable(
            f"max_cost_usd is set, but the cost of {counted(len(unknown), 'trial')} is unknown.",
            "Give the model's price under `prices` (or cost_usd for imported results), or unset the rule.",
            cases_of(unknown),
        )


def _least_value(trials: Trials, metric: str, least: float) -> Iterator[Reason]:
    values = linearise(trials.gated, metric)[0] if is_pooled(metric) else trials.means(metric)
    found = mean(values.values())
    if found is None or metric in (LATENCY, COST):
        yield unmeasured_metric(trials, metric)
    elif found < least - ROUNDING:
        over = counted(len(values), "case")
        yield block("min_metrics", f"{metric} is {found:.4g} over {over}, and must be at least {least:g}.")
