"""Choose the next trials from the stored results. It keeps no state, so a resumed run continues alike."""

import math
from collections.abc import Callable, Collection, Sequence, Set
from itertools import chain, zip_longest

from seatrial.analysis.gate import GateEvaluation, evaluate_gate
from seatrial.analysis.metrics import PASS_RATE, by_case, trial_values
from seatrial.analysis.policy import DEFAULT_MAX_DROP, resolve
from seatrial.analysis.sequential import SequentialTest, noise_of
from seatrial.analysis.trials import Trials, extra_budget
from seatrial.core.policy import Policy
from seatrial.core.run import ExtraTrials, Plan, RunResults, Step, TrialKey

_BASELINE_PRECISION = 1 / 8
"""The standard error that a promoted baseline is measured to, as a share of `max_drop`."""
_ERRORS_TO_GIVE_UP = 32
_FEW_TRIALS = 16


def next_step(
    candidate: RunResults,
    baseline: RunResults,
    floors: Policy | None = None,
    quarantined: Collection[str] = (),
    at_once: int = _FEW_TRIALS,
    given: Sequence[Set[TrialKey]] = (),
) -> Step:
    """Return the trials to run next, or an empty step when the verdict stands. Steps aim to fill `at_once` slots.

    `given` holds each side's extra trials that may still be under way. The step then only adds to them.
    """
    planner = _Planner(Trials(candidate), Trials(baseline), given)
    return planner.next_step(lambda: evaluate_gate(candidate, baseline, floors, quarantined), at_once)


def top_up_step(results: RunResults, caps: ExtraTrials) -> Step:
    """Return the next trials that make a run precise enough to be a stored baseline, within `caps`."""
    trials = Trials(results)
    rules = resolve(results.run.gate, with_baseline=True)
    wanted = ((rules.max_drop or DEFAULT_MAX_DROP) * _BASELINE_PRECISION) ** 2
    keys = [(each.case, each.repeat) for each in trials.all]
    times = 1.0
    for metric in dict.fromkeys((PASS_RATE, *(each for each in rules.metrics if each in rules.written))):
        if values := by_case(dict(zip(keys, trial_values(trials.all, metric), strict=True))):
            weight = sum(1 / len(each) for each in values.values()) / len(values) ** 2
            times = max(times, noise_of(values).cautious_variance * weight / wanted)
    room = extra_budget(trials, None, caps).trials
    if times <= 1 or not room or _mostly_errors(trials):
        return Step()
    # At most doubling the run each time lets a steady agent show that it needs few.
    count = min(room, math.ceil(len(keys) * min(1, times - 1) / len(trials.cases)) * len(trials.cases))
    order, done = [case for group in trials.random_order() for case in group], set(keys)
    repeats = range((len(keys) + count) // len(order) + 1)
    lacking = [(case, repeat) for repeat in repeats for case in order if (case, repeat) not in done]
    return Step(lacking[:count], extra=True)


def _mostly_errors(trials: Trials) -> bool:
    errored = sum(each.status == "errored" for each in trials.extra)
    return errored >= _ERRORS_TO_GIVE_UP and errored > len(trials.extra) / 2


class _Planner:
    def __init__(self, candidate: Trials, baseline: Trials, given: Sequence[Set[TrialKey]]) -> None:
        self._candidate, self._baseline = candidate, baseline
        self._plan = candidate.run.plan or Plan(candidate.run.repeats)
        self._sides = [candidate, baseline] if self._plan.both_sides else [candidate]
        self._done = [{(each.case, each.repeat) for each in side.all} for side in self._sides]
        self._under_way = 0
        for done, keys in zip(self._done, given, strict=False):
            self._under_way += len(keys - done)
            done.update(keys)

    def next_step(self, evaluate: Callable[[], GateEvaluation], at_once: int) -> Step:
        if rest := self._passes(list(self._candidate.cases)):
            return self._until_sure_block(evaluate, at_once) if self._plan.early_stop else rest
        if not self._plan.extra or any(map(_mostly_errors, self._sides)):
            return Step()
        return self._extra(evaluate(), at_once)

    def _extra(self, evaluation: GateEvaluation, at_once: int) -> Step:
        """Take whole batches from each undecided test in turn, while they fit the budget."""
        tests = evaluation.undecided_tests()
        room = extra_budget(self._candidate, self._baseline).trials - self._under_way
        # Trials past the decision are wasted, so a step is at most half of those that seem needed.
        needed = max((each.trials_needed for each in tests if isinstance(each, SequentialTest)), default=0)
        useful = min(needed / 2, sum(len(side.all) for side in self._sides) * 2)
        # Each step reads the whole run, so steps grow with what is done.
        least = sum(len(side.extra) for side in self._sides) // 16
        enough = max(min(at_once, max(_FEW_TRIALS, useful)), least) - self._under_way
        if enough <= 0:
            return Step()
        chosen: list[dict[TrialKey, None]] = [{}, {}]
        size = 0
        for turn in zip_longest(*(test.next_batches() for test in tests), fillvalue=Step()):
            for batch in turn:
                sides = zip((batch.candidate, batch.baseline), self._done, chosen, strict=False)
                new = [
                    [key for key in keys if key not in done and key not in taken]
                    for keys, done, taken in sides
                ]
                if size + sum(map(len, new)) > room:
                    enough = 0
                    continue
                for taken, keys in zip(chosen, new, strict=False):
                    taken.update(dict.fromkeys(keys))
                    size += len(keys)
            if size >= enough:
                break
        return Step(list(chosen[0]), list(chosen[1]), extra=True, nearness=evaluation.nearness)

    def _until_sure_block(self, evaluate: Callable[[], GateEvaluation], at_once: int) -> Step:
        order = list(chain.from_iterable(self._candidate.random_order()))
        begun = {case for done in self._done for case, _ in done}
        reached = max((place for place, case in enumerate(order, 1) if case in begun), default=0)
        if holes := self._passes(order[:reached]):
            return holes
        if reached and evaluate().blocked:
            return Step(stopped_early=True)
        size = max(at_once, len(order) // 200, reached // (8 if reached < 200 else 2))
        return self._passes(order[reached : reached + size])

    def _passes(self, cases: Sequence[str]) -> Step:
        trials = [(case, repeat) for repeat in range(self._candidate.run.repeats) for case in cases]
        lacking = ([each for each in trials if each not in done] for done in self._done)
        return Step(next(lacking), next(lacking, []))
