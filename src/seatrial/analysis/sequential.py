"""Test one metric of a run that adds trials until a drop of `max_drop` is ruled out or a drop is shown.

The cases are fixed and the noise is the agent's, so every trial is evidence about the suite's own true rate.
The test reads the suite's passes, and then batches of cases that the run's id picks at random. It stops at
the first batch that lacks a trial, and that batch is what the planner runs next. So the result depends only on
what is stored: not on concurrency, on the order in which trials ended, or on a resume.
"""

import math
import random
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import count
from statistics import fmean
from typing import Literal, NamedTuple

from seatrial.analysis.metrics import by_case
from seatrial.analysis.pairing import Pair, Pairing
from seatrial.core.run import Step
from seatrial.core.score import SAFETY
from seatrial.stats.sequential import BettingTest, supported_drop

SHIP_RISK = 0.05
"""The chance of ruling out a drop of `max_drop` that is there."""

_BATCH_CASES = 16
_PASSES_TO_KNOW_NOISE = 2
_ENOUGH_REPEATS = 30
_Z = 1.645

Batch = list[tuple[str, range]]
"""Cases, each with the repeats whose mean difference is one observation."""


class Noise(NamedTuple):
    """How much the trials of one case differ from each other, pooled over the cases."""

    squares: float
    repeats: int
    """The degrees of freedom."""

    @property
    def variance(self) -> float:
        return self.squares / self.repeats if self.repeats else 0

    @property
    def cautious_variance(self) -> float:
        """As if one more trial had gone the other way, since a few steady repeats prove little."""
        return min(0.25, (self.squares + 0.5) / self.repeats) if self.repeats else 0.25


def noise_of(*sides: Mapping[str, list[float]]) -> Noise:
    repeated = [values for side in sides for values in side.values() if len(values) > 1]
    squares = sum(sum(each * each for each in values) - sum(values) ** 2 / len(values) for values in repeated)
    return Noise(max(0.0, round(squares, 9)), sum(len(values) - 1 for values in repeated))


class SequentialTest:
    """The two tests of one metric: that it did not drop by `max_drop`, and that it dropped."""

    def __init__(self, pairing: Pairing, metric: str, pair: Pair, max_drop: float, block_risk: float) -> None:
        run = pairing.candidate.run
        assert run.plan and run.plan.extra
        self._run, self._caps, self._both_sides = run, run.plan.extra, run.plan.both_sides
        self._scale = pair.limit
        self._old, self._new = pairing.trial_values(metric)
        old, new = by_case(self._old), by_case(self._new)
        self._means = {case: fmean(values) for case, values in old.items()}
        measured = old.keys() | new.keys() if self._both_sides else old.keys()
        self._cases = [case for case in pairing.unchanged if case in measured]
        # These are drawn and then skipped, so that the other cases' batches are the same with or without them.
        self._skipped = {*pairing.unchanged} - {*pairing.same}
        self._skipped.update(() if metric == SAFETY else pairing.candidate.quarantined)
        self._change = pair.diff.mean / self._scale

        # A stored baseline's mean is itself uncertain, so each test allows for it being off in its own favour.
        error, self._likely_error = (0.0, 0.0) if self._both_sides else self._baseline_errors(old, new, pair)
        level = float(pair.baseline.mean())
        self._max_drop = max_drop / self._scale
        self._above, self._below = (
            min(_Z * error, max(0, room)) / self._scale for room in (1 - level, level)
        )
        self._no_drop = BettingTest(self._max_drop - self._above, SHIP_RISK, spread=error / self._scale)
        self._drop = BettingTest(-self._below, block_risk, expected=self._max_drop)

        self._noisy: set[str] = set()
        self._observations = self._extra_trials = 0
        self._batches = self._plan_batches()
        self._waiting = self._read()
        self._max_drop_ruled_out = self._no_drop.passed and self._change > -self._max_drop

    @property
    def outcome(self) -> Literal["ruled_out", "dropped", "undecided"]:
        if self._max_drop_ruled_out:
            return "ruled_out"
        return "dropped" if self._drop.passed and self._change < 0 else "undecided"

    @property
    def progress(self) -> tuple[float, float]:
        """How near the test is to ruling the drop out, and to showing one. Each is from 0 to 1."""
        return self._no_drop.progress, self._drop.progress

    @property
    def baseline_too_thin(self) -> bool:
        """Whether the baseline's own uncertainty leaves no decision within reach of the remaining trials."""
        spare = self._above + self._below - 2 * _Z * self._likely_error / self._scale
        if not self._likely_error or self._extra_trials < _ENOUGH_REPEATS:
            return False
        # The benefit of the doubt: one standard error of the change, and the less cautious of the allowances.
        doubt = math.sqrt(self._drop.variance / self._observations) + max(0, spare) / 2
        needed = min(
            self._no_drop.values_needed(self._change + doubt), self._drop.values_needed(doubt - self._change)
        )
        return self._above + self._below > self._max_drop / 2 and needed > self._values_left

    @property
    def baseline_error(self) -> float:
        """How far a stored baseline's mean may be from its true one."""
        return max(self._above, self._below) * self._scale

    @property
    def trials_needed(self) -> float:
        """Estimate how many more trials would decide, if the change seen so far is the true one."""
        needed = min(self._no_drop.values_needed(self._change), self._drop.values_needed(-self._change))
        return max(needed, _BATCH_CASES) * self._sides

    @property
    def supported_drop(self) -> float:
        """The smallest `max_drop` at which an unchanged agent this noisy would mostly ship on as many trials."""
        reach = supported_drop(max(1, self._observations), self._no_drop.variance)
        return min(1.0, (reach + self._above) * self._scale)

    def next_batches(self) -> Iterator[Step]:
        """Yield the trials of each batch that the test would read next. It can be iterated once."""
        batch = self._waiting
        while batch:
            keys = [(case, repeat) for case, repeats in batch for repeat in repeats]
            yield Step(keys, keys)
            batch = next(self._batches, None)

    @property
    def _sides(self) -> int:
        return 2 if self._both_sides else 1

    @property
    def _values_left(self) -> float:
        cap = self._caps.trials
        if self._caps.repeats:
            cap = min(cap, (self._caps.repeats - self._run.repeats) * len(self._cases) * self._sides)
        return (cap - self._extra_trials) / self._sides

    def _read(self) -> Batch | None:
        """Feed the tests each whole batch in turn, and return the first that is not whole."""
        for batch in self._batches:
            if not batch:
                continue
            keys = [(case, repeat) for case, repeats in batch for repeat in repeats]
            if not all(key in self._new and (key in self._old or not self._both_sides) for key in keys):
                return batch
            differences = {case: self._difference(case, repeats) for case, repeats in batch}
            values = [value for value in differences.values() if value is not None]
            self._no_drop.add(values, self._values_left)
            self._drop.add([-value for value in values])
            self._noisy.update(case for case, value in differences.items() if value)
            self._observations += len(values)
            self._extra_trials += self._sides * sum(repeat >= self._run.repeats for _, repeat in keys)
        return None

    def _difference(self, case: str, repeats: range) -> float | None:
        """The mean change over these repeats, on a scale of -1 to 1. Errored trials give no evidence."""
        total, known = 0.0, 0
        for repeat in repeats:
            old = self._old[case, repeat] if self._both_sides else self._means[case]
            if old is not None and (new := self._new[case, repeat]) is not None:
                total, known = total + new - old, known + 1
        return max(-1.0, min(1.0, round(total / known / self._scale, 12))) if known else None

    def _plan_batches(self) -> Iterator[Batch]:
        """Yield the suite's passes, then random batches. An empty one means that the next depends on results.

        A case that has shown noise gets two trials for one observation, which about halves the variance where
        most cases are steady. Those cases are listed again each time the run has grown by half.
        """
        cases, first, skipped = self._cases, self._run.repeats, self._skipped
        for repeat in range(self._caps.repeats or first):
            yield [(case, range(repeat, repeat + 1)) for case in cases if case not in skipped]
        if self._caps.repeats:
            return
        chance = random.Random(self._run.id).random  # The one method whose values no Python version changes.
        made: Counter[str] = Counter()
        doubled: set[str] = set()
        size, listed_at = min(_BATCH_CASES, len(cases)), 0.0
        for number in count():
            passes = first + number * size / len(cases)
            if passes >= max(_PASSES_TO_KNOW_NOISE, 1.5 * listed_at):
                listed_at = passes
                yield []
                doubled = set(self._noisy) if len(self._noisy) <= len(cases) / 2 else set()
            picked = dict.fromkeys(cases) if size == len(cases) else {}
            while len(picked) < size:
                picked[cases[int(chance() * len(cases))]] = None
            if starts := {case: first + made[case] for case in picked if case not in skipped}:
                made.update([*starts, *(doubled & starts.keys())])
                yield [(case, range(start, first + made[case])) for case, start in starts.items()]

    def _baseline_errors(
        self, old: Mapping[str, list[float]], new: Mapping[str, list[float]], pair: Pair
    ) -> tuple[float, float]:
        """The standard error of a stored baseline's mean: a cautious estimate, and the likeliest one.

        A baseline with few repeats of its own borrows the candidate's. Neither side can be noisier than the
        two are different, so an agent that always does as its baseline did has no error.
        """
        old, new = ({case: side[case] for case in pair.cases} for side in (old, new))
        noise = noise_of(old)
        if noise.repeats < _ENOUGH_REPEATS:
            noise = noise_of(old, new)
        means = self._means
        most = fmean([(value - means[case]) ** 2 for case in pair.cases for value in new[case]])
        weight = sum(1 / len(old[case]) for case in pair.cases) / len(pair.cases) ** 2
        cautious, likely = (min(each, most) for each in (noise.cautious_variance, noise.variance))
        return math.sqrt(cautious * weight), math.sqrt(likely * weight)
