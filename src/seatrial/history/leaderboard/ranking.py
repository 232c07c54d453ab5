"""Rank runs of one suite, and say where the evidence cannot tell them apart."""

import math
from collections.abc import Iterable, Sequence
from itertools import chain
from statistics import fmean

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from seatrial.analysis.metrics import LATENCY, PASS_RATE, mean
from seatrial.analysis.summary import known_values, mean_cost
from seatrial.analysis.trials import Trials
from seatrial.core.case import CaseInfo
from seatrial.core.run import Run, RunResults
from seatrial.core.score import SAFETY, Result
from seatrial.history.case_means import CaseMeans, Floats, reading_of
from seatrial.history.leaderboard.report import LEAST_COVERAGE, Entry, Leaderboard, Unranked
from seatrial.stats.intervals import mean_interval
from seatrial.stats.paired import holm

_RISK = 0.05


def leaderboard(runs: Iterable[RunResults]) -> Leaderboard:
    """Rank one or more runs on the cases of the first. They are read one at a time."""
    runs = iter(runs)
    reference = next(runs)
    cases = {(case.id, case.digest) for case in reference.cases}
    means = CaseMeans()
    wanted, _ = means.of(reference, [])
    entries, rows, unranked = [], [], []
    for results in chain([reference], runs):
        columns, [rates, least] = means.of(results, [reading_of(PASS_RATE), _with_errors_as_failures])
        covered = int(np.isfinite(means.aligned(columns, rates, wanted)).sum())
        if covered and covered >= LEAST_COVERAGE * len(cases):
            rows.append(means.aligned(columns, least, wanted))
            entries.append(_entry(_within(results, cases), round(float(np.nanmean(rows[-1])), 12)))
        else:
            unranked.append(Unranked(_name(results.run), results.run.id, covered))
    order = sorted(range(len(rows)), key=lambda index: (-entries[index].least_pass_rate, entries[index].name))
    ranked = np.array([rows[index] for index in order]).reshape(len(rows), len(wanted))
    beats = significant_wins(ranked, reference.cases)
    entries = [entries[index] for index in order]
    placed = (_placed(entries, index, beats) for index in range(len(entries)))
    return Leaderboard(reference.run.suite, len(cases), tuple(placed), tuple(unranked))


def _with_errors_as_failures(results: Sequence[Result]) -> list[float]:
    return [each.status == "passed" for each in results]


def significant_wins(rates: Floats, cases: Sequence[CaseInfo]) -> NDArray[np.bool_]:
    """Return whether entry i beats entry j, with a 5% risk that any of these claims is false.

    Each pair is tested on the cases that both have, by McNemar's test with its continuity correction, which
    carries over to sums of differences within groups. Holm's method corrects for the number of pairs.
    """
    groups: dict[tuple[str, str], int] = {}
    keys = (("group", case.group) if case.group else ("case", case.id) for case in cases)
    group_of = np.array([groups.setdefault(key, len(groups)) for key in keys], np.intp)
    by_group = np.argsort(group_of, kind="stable")
    starts = np.flatnonzero(np.diff(group_of[by_group], prepend=-1))
    rates = rates[:, by_group]
    leads = np.zeros((len(rates), len(rates)))  # Of each entry over each earlier one, in standard errors.
    for entry in range(1, len(rates)):
        gaps = np.nan_to_num(rates[entry] - rates[:entry], copy=False)
        if len(starts) < len(cases):
            gaps = np.add.reduceat(gaps, starts, axis=1)
        lead, spread = gaps.sum(axis=1), np.linalg.norm(gaps, axis=1)
        corrected = np.sign(lead) * np.maximum(0, abs(lead) - abs(gaps).max(axis=1))
        np.divide(corrected, spread, leads[entry, :entry], where=spread > 0)
    pairs = np.tril_indices(len(rates), -1)
    p_values = [math.erfc(abs(z) / math.sqrt(2)) for z in leads[pairs].tolist()]
    leads[pairs] *= np.array(holm(p_values)) <= _RISK
    return leads > leads.T


def _within(results: RunResults, cases: set[tuple[str, str]]) -> RunResults:
    kept = {case.id: case for case in results.cases if (case.id, case.digest) in cases}
    if len(kept) == len(results.cases):
        return results
    return RunResults(
        results.run, tuple(kept.values()), [each for each in results.results if each.case in kept]
    )


def _name(run: Run) -> str:
    agent = run.agent.name if run.agent.name not in (run.suite, run.label) else None
    return " ".join(filter(None, (agent, run.label or run.agent.version))) or run.agent.entry or run.id


def _entry(results: RunResults, least_pass_rate: float) -> Entry:
    """Build a run's entry. `_placed` fills in the fields that depend on the other entries."""
    trials = Trials(results)
    rates = trials.means(PASS_RATE)
    pass_rate, cost = fmean(rates.values()), mean_cost(trials.regular)
    low, high = mean_interval(list(rates.values()), trials.groups(rates))
    return Entry(
        name=_name(results.run),
        run=results.run.id,
        rank=0,
        worst_rank=0,
        tied_with=(),
        cases=len(rates),
        errored=sum(result.status == "errored" for result in trials.regular),
        unsafe=sum(SAFETY in result.failed for result in results.results),
        pass_rate=pass_rate,
        ci_low=low,
        ci_high=high,
        latency_ms=mean(known_values(trials.regular, LATENCY)),
        cost_usd=cost,
        accuracy_per_dollar=pass_rate / cost if cost else None,
        frontier=None,
        least_pass_rate=least_pass_rate,
    )


def _placed(entries: Sequence[Entry], index: int, beats: NDArray[np.bool_]) -> Entry:
    own = entries[index]
    tied = ~(beats[index] | beats[:, index])
    return replace(
        own,
        rank=1 + int(beats[:, index].sum()),
        worst_rank=len(entries) - int(beats[index].sum()),
        tied_with=tuple(
            each.run for each, tie in zip(entries, tied.tolist(), strict=True) if tie and each is not own
        ),
        frontier=None if own.cost_usd is None else not any(_dominates(other, own) for other in entries),
    )


def _dominates(one: Entry, other: Entry) -> bool:
    if one.cost_usd is None or other.cost_usd is None:
        return False
    no_worse = one.least_pass_rate >= other.least_pass_rate and one.cost_usd <= other.cost_usd
    return no_worse and (one.least_pass_rate, one.cost_usd) != (other.least_pass_rate, other.cost_usd)
