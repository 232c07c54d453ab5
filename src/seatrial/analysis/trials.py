"""Split a run's results into the groups that the gate rules read."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from functools import cached_property
from typing import Literal, NamedTuple

from seatrial.analysis.metrics import Means, case_means
from seatrial.core.case import CaseInfo
from seatrial.core.held_out import is_held_out
from seatrial.core.run import ExtraTrials, RunResults
from seatrial.core.score import SAFETY, Result


def split_extra(results: RunResults) -> tuple[list[Result], list[Result]]:
    """Return the suite's own trials and the extra ones, which are spread unevenly over the cases."""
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


def judged_unequally(baseline: "Trials", candidate: "Trials") -> set[str]:
    """Return the cases with trials that were judged before judges read prompts and images, beside later trials.

    A case is left out if that cannot have mattered: there was nothing more to read, or all its trials passed alike.
    """
    trials: dict[str, list[Result]] = defaultdict(list)
    for side in (baseline, candidate):
        judged = {case.id for case in side.results.cases if case.judge}
        for each in side.all if judged else ():
            if each.case in judged:
                trials[each.case].append(each)
    return {
        case
        for case, found in trials.items()
        if len({each.judged_on is None for each in found}) > 1
        and any(each.judged_on == "prompts" if each.judged_on else each.model_calls for each in found)
        and any(each.status != "passed" or each.dimensions != found[0].dimensions for each in found)
    }


class Trials:
    """One run's results. Thresholds and headline counts read the `regular` ones, and comparisons read `all`."""

    def __init__(self, results: RunResults, quarantined: Collection[str] = ()) -> None:
        self.results = results
        self.run = results.run
        self.all = results.results
        self.regular, self.extra = split_extra(results)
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

    @property
    def stops_early(self) -> bool:
        return self.run.plan is not None and self.run.plan.early_stop

    def random_order(self) -> list[list[str]]:
        """Return the groups of cases in an order that the run's id fixes, on any machine and Python."""
        groups: dict[str, list[str]] = defaultdict(list)
        for case in self.results.cases:
            groups[f"case {case.id}" if case.group is None else f"group {case.group}"].append(case.id)

        def place(name: str) -> bytes:
            return hashlib.sha256(f"{self.run.id} {name}".encode(errors="replace")).digest()

        return [groups[name] for name in sorted(groups, key=place)]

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


def as_baseline(results: RunResults) -> Trials:
    """Return a baseline's trials, without those that must not excuse a later run's failures."""
    if not (unexcused := set(results.run.unexcused)):
        return Trials(results)
    kept = [each for each in results.results if (each.case, each.repeat) not in unexcused]
    return Trials(RunResults(results.run, results.cases, kept))


class ExtraBudget(NamedTuple):
    trials: int
    """How many more fit."""
    cap: str
    """What to do about the cap that is nearest, in words."""


_LARGEST_BATCH = 64


def extra_budget(candidate: Trials, baseline: Trials | None, caps: ExtraTrials | None = None) -> ExtraBudget:
    """Return what is left of a run's caps on extra trials. Unknown costs count at an assumed price."""
    plan = candidate.run.plan
    caps = caps or (plan.extra if plan else None)
    assert caps
    sides = [candidate, baseline] if baseline and plan and plan.both_sides else [candidate]
    left = {
        caps.trials
        - sum(len(side.extra) for side in sides): f"raise budget.extra_trials from {caps.trials:,}"
    }
    if each := sum(_paid(side.all) for side in sides) / max(1, sum(len(side.all) for side in sides)):
        money = caps.usd - sum(_paid(side.extra) for side in sides)
        unpriced = any(result.assumed_usd for side in sides for result in side.all)
        also = ", or add the models of unknown cost to `prices`" if unpriced else ""
        left[int(money / each)] = f"raise budget.extra_usd from {caps.usd:g}{also}"
    trials = min(left)
    if caps.repeats and min(Counter(each.case for each in candidate.all).values(), default=0) >= caps.repeats:
        return ExtraBudget(max(0, trials), f"raise --max-repeats from {caps.repeats}")
    if trials >= (len(candidate.cases) * len(sides) if caps.repeats else _LARGEST_BATCH):
        return ExtraBudget(trials, f"go on with --resume {candidate.run.id}, or raise budget.extra_seconds")
    return ExtraBudget(max(0, trials), left[trials])


def _paid(results: list[Result]) -> float:
    return sum(
        (each.cost_usd or 0)
        + (each.judge_cost_usd or 0)
        + (each.user_cost_usd or 0)
        + each.assumed_usd
        - each.shared_usd
        for each in results
    )
