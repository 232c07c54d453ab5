"""Split a run's results into the groups that the gate rules read."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from functools import cached_property
from typing import Literal

from seatrial.analysis.metrics import Means, case_means
from seatrial.core.case import CaseInfo
from seatrial.core.held_out import is_held_out
from seatrial.core.run import RunResults
from seatrial.core.score import SAFETY, Result


def split_reruns(results: RunResults) -> tuple[list[Result], list[Result]]:
    """The regular trials and the reruns. Reruns go to cases that failed, so they would bias any rate."""
    plan = results.run.plan
    if plan is None:
        return results.results, []
    regular = [result for result in results.results if result.repeat < plan.max_repeats]
    return regular, [result for result in results.results if result.repeat >= plan.max_repeats]


def slices_in(cases: Iterable[CaseInfo]) -> dict[tuple[Literal["tag", "difficulty"], str], list[int]]:
    """The places among `cases` of those with each tag, and with each difficulty."""
    members: dict[tuple[Literal["tag", "difficulty"], str], list[int]] = defaultdict(list)
    for place, case in enumerate(cases):
        for tag in dict.fromkeys(case.tags):
            members["tag", tag].append(place)
        if case.difficulty:
            members["difficulty", case.difficulty].append(place)
    return members


def cases_of(results: Iterable[Result]) -> tuple[str, ...]:
    return tuple(sorted({result.case for result in results}))


def worst_trials(results: Iterable[Result]) -> list[Result]:
    """One trial of each case that did not pass, safety violations first. None is held out."""
    worst_first = sorted(
        (result for result in results if result.status != "passed" and not is_held_out(result.case)),
        key=lambda result: (not result.violations, result.status != "failed", result.case, result.repeat),
    )
    by_case: dict[str, Result] = {}
    for result in worst_first:
        by_case.setdefault(result.case, result)
    return list(by_case.values())


class Trials:
    def __init__(self, results: RunResults, quarantined: Collection[str] = ()) -> None:
        self.results = results
        self.run = results.run
        self.all = results.results
        self.regular, self.reruns = split_reruns(results)
        self.quarantined = frozenset(
            case for case in quarantined if case in self.cases and not self.cases[case].critical
        )
        self._means: dict[str, Means] = {}

    @cached_property
    def cases(self) -> dict[str, CaseInfo]:
        return {case.id: case for case in self.results.cases}

    @cached_property
    def gated(self) -> list[Result]:
        """The regular trials of the cases that are not in quarantine."""
        if not self.quarantined:
            return self.regular
        return [result for result in self.regular if result.case not in self.quarantined]

    @cached_property
    def counts(self) -> Counter[str]:
        """The number of regular trials of each case."""
        return Counter([result.case for result in self.regular])

    @cached_property
    def missing(self) -> int:
        """How many planned trials have no result."""
        tried = {result.case for result in self.regular}
        untried = [case for case in self.results.cases if case.id not in tried]
        return max(self.run.planned - len(self.regular), len(untried))

    @property
    def finished(self) -> bool:
        return self.run.status == "finished" and not self.missing

    def means(self, metric: str) -> Means:
        """The mean of each case that measured `metric`. Quarantine never covers safety."""
        if metric not in self._means:
            self._means[metric] = case_means(self.regular if metric == SAFETY else self.gated, metric)
        return self._means[metric]

    def groups(self, cases: Iterable[str]) -> list[tuple[str] | str] | None:
        """The group of each case, a case with none being its own. None if the suite has no groups."""
        named = self._groups
        return [named.get(case, case) for case in cases] if named else None

    @cached_property
    def _groups(self) -> dict[str, tuple[str]]:
        return {case.id: (case.group,) for case in self.results.cases if case.group is not None}
