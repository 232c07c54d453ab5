"""Choose the next trials from the stored results. It keeps no state, so a resumed run continues alike."""

from collections.abc import Callable, Collection, Iterable, Sequence

from seatrial.analysis.alpha_spending import current_look, random_order, repeat_levels
from seatrial.analysis.gate import GateEvaluation, evaluate_gate
from seatrial.analysis.regression import UNDECIDED
from seatrial.analysis.trials import Trials
from seatrial.core.policy import Policy
from seatrial.core.run import Plan, RunResults, Step


def next_step(
    candidate: RunResults,
    baseline: RunResults,
    floors: Policy | None = None,
    quarantined: Collection[str] = (),
    at_once: int = 10,
) -> Step:
    """Empty when the verdict stands. With early stop, a step has at least `at_once` cases."""
    planner = _Planner(Trials(candidate), Trials(baseline))
    return planner.next_step(lambda: evaluate_gate(candidate, baseline, floors, quarantined), at_once)


class _Planner:
    def __init__(self, candidate: Trials, baseline: Trials) -> None:
        self._plan = candidate.run.plan or Plan(candidate.run.repeats)
        self._levels = repeat_levels(candidate.run)
        self._sides = [candidate, baseline] if self._plan.both_sides else [candidate]
        self._done = [{(each.case, each.repeat) for each in side.all} for side in self._sides]

    def next_step(self, rule: Callable[[], GateEvaluation], at_once: int) -> Step:
        cases = list(self._sides[0].cases)
        look = max(map(current_look, self._sides))
        if rest := self._lacking(cases, range(self._levels[look])):
            return self._next_batch(rule, at_once) if self._plan.early_stop and not look else rest
        evaluation = rule()
        if evaluation.blocked or not evaluation.drops:
            return Step()
        if reruns := self._reruns(evaluation.drops.wanted_reruns):
            return reruns
        if look + 1 < len(self._levels) and any(
            reason.code == UNDECIDED for reason in evaluation.drops.reasons
        ):
            return self._lacking(cases, range(self._levels[look + 1]))
        return Step()

    def _next_batch(self, rule: Callable[[], GateEvaluation], at_once: int) -> Step:
        order = [case for group in random_order(self._sides[0]) for case in group]
        repeats = range(self._levels[0])
        begun = {case for done in self._done for case, _ in done}
        reached = max((place for place, case in enumerate(order, 1) if case in begun), default=0)
        if holes := self._lacking(order[:reached], repeats):
            return holes
        if reached and rule().blocked:
            return Step(stopped_early=True)
        # Each step reads the whole run, so steps grow with the suite and with what is done.
        size = max(at_once, len(order) // 200, reached // (8 if reached < 200 else 2))
        return self._lacking(order[reached : reached + size], repeats)

    def _reruns(self, wanted: dict[str, int]) -> Step:
        first = self._plan.max_repeats
        return self._step([(case, first + n) for case, count in wanted.items() for n in range(count)])

    def _lacking(self, cases: Sequence[str], repeats: Iterable[int]) -> Step:
        return self._step([(case, repeat) for repeat in repeats for case in cases])

    def _step(self, trials: list[tuple[str, int]]) -> Step:
        lacking = ([each for each in trials if each not in done] for done in self._done)
        return Step(next(lacking), next(lacking, []))
