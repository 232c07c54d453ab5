"""Pair two runs case by case, leaving out the cases that are not comparable."""

from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import compress
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from seatrial.analysis.classification import label_values, linearise
from seatrial.analysis.metrics import (
    ACCURACY,
    COST,
    LATENCY,
    PASS_RATE,
    ROUNDING,
    by_case,
    is_pooled,
    trial_values,
)
from seatrial.analysis.trials import Trials, judged_unequally
from seatrial.core.comparison import Incomparable
from seatrial.core.run import TrialKey
from seatrial.core.score import SAFETY, Result
from seatrial.stats.paired import Differences, Values

_CLEAR_CHANGE = 3.3
"""Standard errors, which chance exceeds one time in a thousand. Six passes against six failures are enough."""


class Pair:
    """One metric over the comparable cases that measured it in both runs."""

    def __init__(self, cases: list[str], baseline: Values, candidate: Values, diff: Differences) -> None:
        self.limit = diff.limit or 1.0
        """The most that one trial can move a case's value."""
        self.cases = cases
        self.baseline = baseline
        self.candidate = candidate
        self.diff = diff

    @cached_property
    def worse(self) -> list[str]:
        """The cases that got worse, worst first."""
        places = np.flatnonzero(self.diff.values < -ROUNDING)
        return [
            self.cases[index] for index in places[self.diff.values[places].argsort(kind="stable")].tolist()
        ]

    @cached_property
    def identity(self) -> bytes:
        """Metrics that moved alike in every case are one test, not several."""
        return self.diff.values.tobytes()


def means_by_place(places: NDArray[np.intp], values: Sequence[float | None], size: int) -> Values:
    """The mean of the known values at each place, or NaN. A place of -1 leaves its value out."""
    column = np.array(values, dtype=float)
    known = ~np.isnan(column) & (places >= 0)
    with np.errstate(invalid="ignore"):
        return np.bincount(places[known], column[known], size) / np.bincount(places[known], minlength=size)


def _judged_cases(*runs: Trials) -> set[str]:
    judged = {case.id for trials in runs for case in trials.results.cases if case.judge}
    return judged | {each.case for trials in runs for each in trials.all if each.judge_calls}


class Pairing:
    """A baseline and a candidate, with their cases sorted into `same`, `changed` and `removed`."""

    def __init__(self, baseline: Trials, candidate: Trials, without: Collection[str] = ()) -> None:
        self.baseline = baseline
        self.candidate = candidate
        self.same: list[str] = []
        self.changed: list[str] = []
        self.removed: list[str] = []
        self.judged_unequally = judged_unequally(baseline, candidate)
        self._rejudged = self.judged_unequally | (
            _judged_cases(baseline, candidate) if baseline.run.judge != candidate.run.judge else set()
        )
        for old in baseline.results.cases:
            new = candidate.cases.get(old.id)
            if new is None:
                self.removed.append(old.id)
            elif new.digest == old.digest and new.judge == old.judge and old.id not in self._rejudged:
                self.same.append(old.id)
            else:
                self.changed.append(old.id)
        self.unchanged = self.same
        """`same`, and also the cases that `without` leaves out of it."""
        if without:
            self.same = [case for case in self.same if case not in without]
        self._pairs: dict[str, Pair | None] = {}

    def pair(self, metric: str) -> Pair | None:
        if metric not in self._pairs:
            self._pairs[metric] = self._pooled(metric) if is_pooled(metric) else self._averaged(metric)
        return self._pairs[metric]

    @property
    def is_sequential(self) -> bool:
        """Whether the candidate adds trials against this baseline, and both have all of the suite's own."""
        run = self.candidate.run
        adds = run.plan and run.plan.extra and run.baseline == self.baseline.run.id
        return bool(adds) and not (self.candidate.missing or self.baseline.missing)

    def clear_changes(self) -> dict[str, float]:
        """Return the change in pass rate of each case whose own trials show one that is hardly chance."""
        old, new = (by_case(each) for each in self.trial_values(PASS_RATE))
        passes, found = self.pair(PASS_RATE), {}
        for case in compress(passes.cases, passes.diff.values != 0) if passes else ():
            both, change = old[case] + new[case], fmean(new[case]) - fmean(old[case])
            variance = fmean(both) * (1 - fmean(both)) * (1 / len(old[case]) + 1 / len(new[case]))
            if change**2 > _CLEAR_CHANGE**2 * variance:
                found[case] = change
        return found

    def trial_values(self, metric: str) -> list[dict[TrialKey, float | None]]:
        """Return the value of each trial, in the baseline and in the candidate. None is no evidence."""
        found = []
        for side, trials in enumerate((self.baseline.all, self.candidate.all)):
            if is_pooled(metric):
                by_label = label_values(self._labelled[side], metric)[0]
                values = [by_label.get(each.label) if each.label else None for each in trials]
            else:
                values = trial_values(trials, metric)
            found.append(
                {(each.case, each.repeat): value for each, value in zip(trials, values, strict=True)}
            )
        return found

    @cached_property
    def incomparable(self) -> Incomparable:
        old, new = self.baseline.cases, self.candidate.cases
        before, after = self.baseline.means(PASS_RATE), self.candidate.means(PASS_RATE)
        quarantined = self.candidate.quarantined

        def differing(field: str) -> tuple[str, ...]:
            return tuple(
                case for case in self.changed if getattr(old[case], field) != getattr(new[case], field)
            )

        rejudged = self._rejudged.union(differing("judge"))
        unmeasured = [case for case in self.same if case not in before or case not in after]
        return Incomparable(
            changed=tuple(self.changed),
            golden_changed=differing("golden"),
            rubric_changed=differing("rubric"),
            judge_changed=tuple(case for case in self.changed if case in rejudged),
            removed=tuple(self.removed),
            added=tuple(case for case in new if case not in old),
            unmeasured=tuple(case for case in unmeasured if case not in quarantined),
            quarantined=tuple(sorted(quarantined)),
        )

    @cached_property
    def _places(self) -> list[NDArray[np.intp]]:
        """For each side, where the case of each trial stands in `same`, or -1."""
        place = {case: at for at, case in enumerate(self.same)}.get
        sides = self.baseline.all, self.candidate.all
        return [np.array([place(each.case, -1) for each in side], np.intp) for side in sides]

    def _averaged(self, metric: str) -> Pair | None:
        old, new = (
            means_by_place(places, trial_values(side.all, metric), len(self.same))
            for side, places in zip((self.baseline, self.candidate), self._places, strict=True)
        )
        if metric != SAFETY and (quarantined := self.candidate.quarantined):
            new[[case in quarantined for case in self.same]] = np.nan
        return self._line_up(old, new, None if metric in (LATENCY, COST) else 1.0)

    @cached_property
    def _labelled(self) -> list[list[Result]]:
        """For each side, the trials of the gated cases that have a label in both."""
        sides = self.baseline.all, self.candidate.all
        shared = set(self.same).intersection(*({each.case for each in side if each.label} for side in sides))
        shared -= self.candidate.quarantined
        return [[each for each in side if each.case in shared] for side in sides]

    def _pooled(self, metric: str) -> Pair | None:
        sides = self._labelled
        (before, old_limit), (after, new_limit) = (linearise(side, metric) for side in sides)
        was, now = (np.array([side.get(case) for case in self.same], float) for side in (before, after))
        pair = self._line_up(was, now, max(old_limit, new_limit))
        if pair:
            # Each value depends on the whole run, but a case is only worse if its own answers changed.
            old, new = ({(each.case, each.label) for each in side} for side in sides)
            answered_otherwise = {case for case, _ in old ^ new}.union(self._worse_labels())
            pair.worse = [case for case in pair.worse if case in answered_otherwise]
        return pair

    def _worse_labels(self) -> Sequence[str]:
        accuracy = self.pair(ACCURACY)
        return accuracy.worse if accuracy else ()

    def _line_up(self, old: Values, new: Values, limit: float | None) -> Pair | None:
        """Each has a value, or NaN, for each case in `same`."""
        known = ~np.isnan(old + new)
        if not known.any():
            return None
        cases = self.same if known.all() else list(compress(self.same, known.tolist()))
        old, new = old[known], new[known]
        if limit is not None:
            limit = max(limit, float(np.abs(new - old).max()))
        return Pair(cases, old, new, Differences(new - old, limit, self.candidate.groups(cases)))
