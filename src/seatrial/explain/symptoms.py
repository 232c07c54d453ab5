"""Choose the cases of a run to try again, and tell their failure from any other."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import zip_longest
from statistics import fmean

from seatrial.core.evaluation import Evaluation
from seatrial.core.held_out import is_held_out
from seatrial.core.run import RunResults
from seatrial.core.score import Result, Trial
from seatrial.core.trace import Trace
from seatrial.explain.search import Outcome
from seatrial.store.store import Store

MOST_CASES = 30
_LEAST_DROP = 0.25
_EXCEPTION = re.compile(r"\b(\w*(?:Error|Exception))\b(?:: ([^\n(]*))?")
_OF_MISSING_CODE = (
    *("NameError", "UnboundLocalError", "AttributeError", "ImportError", "ModuleNotFoundError"),
    "ReferenceError",
)


class Symptoms:
    """What got worse in a run. Held-out cases are left out, since trying one would show whether it failed."""

    def __init__(self, store: Store, evaluation: Evaluation, baseline: RunResults) -> None:
        assert evaluation.comparison
        comparison, now, then = (
            evaluation.comparison,
            _by_case(evaluation.results),
            _by_case(baseline.results),
        )
        left_out = {*comparison.incomparable.changed, *comparison.incomparable.quarantined}
        compared = [case for case in now if case in then and not is_held_out(case) and case not in left_out]
        self._violations = {case: _violations(now[case]) - _violations(then[case]) for case in compared}
        self._least_score = {
            each.case: (each.baseline + each.candidate) / 2
            for each in comparison.regressed
            if each.metric == "score"
        }
        drops = {case: _failure_rate(now[case]) - _failure_rate(then[case]) for case in compared}
        worse = {each.case for each in comparison.regressed} | {
            case for case in compared if self._violations[case]
        }
        if evaluation.verdict.decision != "ship":
            worse |= {case for case in compared if drops[case] >= _LEAST_DROP}
            worse = worse or {case for case in compared if drops[case] > 0}
        self.regressed = sorted(worse & drops.keys(), key=lambda case: (-drops[case], case))
        self.cases = self._varied(now)
        """Those to try: the worst first, with each kind of failure in turn."""
        self._store, self._run = store, evaluation.run.id

    @cached_property
    def _crashes(self) -> set[tuple[str, ...]]:
        failed = (trial for case in self.cases for trial in self._store.trials(self._run, case, "failed"))
        return {_crash(trial.trace) for trial in failed}

    def outcome(self, trial: Trial) -> Outcome:
        result = trial.result
        violations = self._violations[result.case]
        if not violations.isdisjoint(result.violations):
            return "failed"
        if result.status == "errored" or (
            result.unanswered and result.status == "failed" and not result.crashed
        ):
            return "errored"
        if trial.trace.ending != "completed" and _crash(trial.trace) not in self._crashes:
            return "broken"
        if violations:
            return "passed"
        if result.case in self._least_score and result.score is not None:
            return "failed" if result.score < self._least_score[result.case] else "passed"
        return result.status

    def _varied(self, results: dict[str, list[Result]]) -> list[str]:
        alike = defaultdict(list)
        for case in self.regressed:
            reason = next((each.reason for each in results[case] if each.status == "failed"), "")
            alike[re.sub(r"""\d+|".*"|'.*'""", "", reason)[:60]].append(case)
        chosen = [case for turn in zip_longest(*alike.values()) for case in turn if case][:MOST_CASES]
        return [case for case in self.regressed if case in chosen]


def _by_case(results: Iterable[Result]) -> dict[str, list[Result]]:
    grouped = defaultdict(list)
    for each in results:
        if each.status != "errored":
            grouped[each.case].append(each)
    return dict(grouped)


def _violations(results: list[Result]) -> set[str]:
    return {check for each in results for check in each.violations}


def _failure_rate(results: list[Result]) -> float:
    return fmean(each.status == "failed" for each in results)


def _crash(trace: Trace) -> tuple[str, ...]:
    """Identify a way to end. A message counts only where it names missing code, as others quote the case."""
    if not (found := _EXCEPTION.search(trace.detail)):
        return (trace.ending,)
    return trace.ending, found[1], (found[2] or "").strip() if found[1] in _OF_MISSING_CODE else ""
