"""Find a stored run's causes of failure, reading traces only where the baseline's can explain a failure."""

from contextlib import suppress

from seatrial.analysis.causes import group_failures
from seatrial.analysis.departure import first_departure
from seatrial.core.cause import Cause
from seatrial.core.diagnosis import Diagnosis
from seatrial.core.errors import NotFound, PlatformError
from seatrial.core.run import RunResults, TrialKey
from seatrial.core.trace import Trace
from seatrial.store.store import Store

_MOST_COMPARED = 2000
"""Cases. With more regressions than this, reading both runs' traces would hold up the verdict."""


def causes_of(store: Store, candidate: RunResults, baseline: RunResults | None) -> tuple[Cause, ...]:
    failed = [each for each in candidate.results if each.status != "passed"]
    if not failed or baseline is None:
        return tuple(group_failures(failed))
    calls_before = {each.case: each.tool_calls for each in baseline.results if each.status == "passed"}
    unexplained = {
        (each.case, each.repeat)
        for each in failed
        if each.diagnosis and each.diagnosis.is_symptom and each.case in calls_before
        if each.tool_calls or calls_before[each.case]
    }
    departures = _departures(store, candidate, baseline, unexplained)
    return tuple(group_failures(failed, baseline.results, departures))


def _departures(
    store: Store, candidate: RunResults, baseline: RunResults, trials: set[TrialKey]
) -> dict[TrialKey, Diagnosis]:
    cases, found = {case for case, _ in trials}, {}
    # A baseline from a file has no traces, and a pruned run may have lost them.
    if 0 < len(cases) <= _MOST_COMPARED and "baseline_copy" not in candidate.run.settings:
        with suppress(NotFound, PlatformError):
            good: dict[str, Trace] = {}
            for each in store.trials(baseline.run.id, status="passed", among=cases):
                good.setdefault(each.result.case, Trace(steps=tuple(each.trace.tool_calls)))
            for each in store.trials(candidate.run.id, status="failed", among=good):
                key = (each.result.case, each.result.repeat)
                if key in trials and (departure := first_departure(good[key[0]], each.trace)):
                    found[key] = departure
    return found
