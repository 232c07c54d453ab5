"""Test each gated metric for a drop from the baseline, and word the result as reasons.

A run that may add trials gets the sequential test. Any other gets one paired test over its cases.
"""

import math
from collections.abc import Iterator

from seatrial.analysis.metrics import COST, LATENCY, PASS_RATE, ROUNDING, block, metric_label, points, review
from seatrial.analysis.pairing import Pair, Pairing
from seatrial.analysis.policy import DEFAULT_MAX_DROP, ResolvedPolicy
from seatrial.analysis.sequential import SequentialTest
from seatrial.analysis.thresholds import unmeasured_metric
from seatrial.analysis.trials import extra_budget
from seatrial.core.score import SAFETY
from seatrial.core.text import counted
from seatrial.core.verdict import Reason
from seatrial.stats.sequential import first_sure_drop

# An unchanged agent may be blocked 5% of the time. One point of that is left for the safety rule.
_BLOCK_RISK = 0.04
_EARLY_STOP_RISK = 0.01
_PAIRED_BLOCK_RISK = 0.05
_PAIRED_SHIP_RISK = 0.025
"""So that the paired test agrees with the 95% interval that is shown."""


class RegressionTest:
    """The reasons that the gated metrics give, and the sequential tests behind them."""

    def __init__(self, pairing: Pairing, rules: ResolvedPolicy) -> None:
        self._pairing, self._rules = pairing, rules
        self.tests: dict[str, SequentialTest] = {}
        """By metric. Empty for a run that cannot add trials, or has yet to finish the suite's own."""
        candidate = pairing.candidate
        early = candidate.stops_early and candidate.missing
        self.reasons = list(self._early() if early else self._each_metric())

    def _each_metric(self) -> Iterator[Reason]:
        pairing, rules = self._pairing, self._rules
        pairs: dict[str, Pair] = {}
        for metric in rules.metrics:
            if metric not in (LATENCY, COST) and (pair := pairing.pair(metric)):
                pairs[metric] = pair
            elif metric in rules.written:
                yield unmeasured_metric(pairing.candidate, metric)
        if SAFETY in pairs and not (pairs[SAFETY].worse or SAFETY in rules.written):
            del pairs[SAFETY]  # No case is less safe, and a safety failure counts in the pass rate anyway.
        # Any one metric can block, so they share that risk. Shipping needs them all, so each has the whole.
        moved = max(1, len({pair.identity for pair in pairs.values() if pair.diff.values.any()}))
        spent = _EARLY_STOP_RISK * pairing.candidate.stops_early
        given: set[tuple[bytes, str]] = set()
        for metric, pair in pairs.items():
            reason = None
            if pairing.is_sequential:
                reason = self._sequential(metric, pair, (_BLOCK_RISK - spent) / moved)
            # No number of trials rules out a drop of 0, so that setting also means that no case may be worse.
            if not (pairing.is_sequential and (reason or rules.max_drop)):
                reason = self._paired(metric, pair, (_PAIRED_BLOCK_RISK - spent) / moved)
            if reason and (pair.identity, reason.code) not in given:
                given.add((pair.identity, reason.code))
                yield reason
        if PASS_RATE in self.tests and not given:
            yield from self._broken_cases(pairs[PASS_RATE])

    def _broken_cases(self, pair: Pair) -> Iterator[Reason]:
        """Gains elsewhere can keep the rate level, but whether they are worth such a loss is for a person to say."""
        max_drop = self._rules.max_drop or DEFAULT_MAX_DROP
        if self.tests[PASS_RATE].outcome != "ruled_out" or len(pair.worse) < max_drop * len(pair.cases):
            return
        losses = {case: change for case, change in self._pairing.clear_changes().items() if change < 0}
        if (loss := -sum(losses.values()) / len(pair.cases)) >= max_drop - ROUNDING:
            found = f"{counted(len(losses), 'case')} clearly got worse, which alone costs {points(loss)} of pass rate"
            yield review(
                "cases_broke",
                f"{found}. Other cases got better, so the rate did not drop by max_drop.",
                "Fix them, or have a person accept the trade.",
                sorted(losses, key=losses.__getitem__),
            )

    def _sequential(self, metric: str, pair: Pair, block_risk: float) -> Reason | None:
        max_drop = self._rules.max_drop or DEFAULT_MAX_DROP
        test = self.tests[metric] = SequentialTest(self._pairing, metric, pair, max_drop, block_risk)
        trials = counted(len(self._pairing.candidate.all), "trial")
        moved = f"{_levels(pair)} over {trials} of {counted(len(pair.cases), 'case')}"
        if test.outcome == "dropped":
            found = f"The {metric_label(metric)} dropped {points(pair.diff.mean)}, {moved}"
            return block("significant_drop", f"{found}, which chance does not explain.", pair.worse)
        if test.outcome == "ruled_out":
            return None
        found = (
            f"The {metric_label(metric)} went {moved}. A drop of {max_drop * 100:g} points is not ruled out"
        )
        if test.baseline_too_thin:
            baseline = counted(len(self._pairing.baseline.all), "trial")
            return review(
                "baseline_too_thin",
                f"{found}, as the baseline's {baseline} fix its own only to within {points(test.baseline_error)}.",
                "More trials of this agent would not help. Use --baseline-ref, which runs both agents, or run "
                "`seatrial baseline promote` with the baseline's agent on disk, which adds trials to it.",
                pair.worse,
            )
        return review("drop_not_ruled_out", f"{found}, and no drop is shown.", self._settle(test), pair.worse)

    def _settle(self, test: SequentialTest) -> str:
        candidate = self._pairing.candidate
        if not candidate.finished:
            return "Finish the run."
        cap = extra_budget(candidate, self._pairing.baseline).cap
        more = (
            f"about {_rounded_up(test.trials_needed)} more trials"
            if test.trials_needed < 1e6
            else "more trials"
        )
        supports = math.ceil(test.supported_drop * 100) / 100
        return f"It would take {more}: {cap}. This budget supports a max_drop of {supports:g}."

    def _paired(self, metric: str, pair: Pair, block_risk: float) -> Reason | None:
        diff, max_drop = pair.diff, self._rules.max_drop
        if not pair.worse or (worst := max(-1.0, diff.lower(_PAIRED_SHIP_RISK))) > -max_drop:
            return None
        moved = f"{_levels(pair)} over {counted(len(pair.cases), 'case')}"
        if diff.mean < 0 and diff.p_value / 2 <= block_risk and diff.upper(block_risk) < 0:
            found = f"The {metric_label(metric)} dropped {points(diff.mean)}, {moved}"
            return block("significant_drop", f"{found} (one-sided p = {diff.p_value / 2:.2g}).", pair.worse)
        return review(
            "drop_not_ruled_out",
            f"{counted(len(pair.worse), 'case')} got worse, and the {metric_label(metric)} went {moved}."
            f" A drop of up to {points(worst)} cannot be ruled out, and max_drop is {max_drop * 100:g} points.",
            "Add cases or repeats. `seatrial run` with a baseline adds trials until it can tell."
            if max_drop
            else "Fix these cases, or set max_drop above 0.",
            pair.worse,
        )

    def _early(self) -> Iterator[Reason]:
        pair = self._pairing.pair(PASS_RATE)
        if pair is None:
            return
        changes = dict(zip(pair.cases, pair.diff.values.tolist(), strict=True))
        compared = ([case for case in group if case in changes] for group in self._groups_so_far())
        groups = list(filter(None, compared))
        means = [sum(changes[case] for case in group) / len(group) for group in groups]
        if seen := first_sure_drop(means, _EARLY_STOP_RISK, self._rules.max_drop):
            first = counted(sum(map(len, groups[:seen])), "case")
            found = f"The pass rate dropped {points(sum(means[:seen]) / seen)} over the first {first}"
            yield block(
                "significant_drop", f"{found} of a random order, which chance does not explain.", pair.worse
            )

    def _groups_so_far(self) -> Iterator[list[str]]:
        """Yield groups in the planned order up to the first gap: quick trials end first and are no fair sample."""
        baseline, candidate = self._pairing.baseline, self._pairing.candidate
        sides = (
            (candidate, baseline) if candidate.run.plan and candidate.run.plan.both_sides else (candidate,)
        )
        for group in candidate.random_order():
            if any(side.counts[case] < candidate.run.repeats for side in sides for case in group):
                return
            yield group


def _levels(pair: Pair) -> str:
    return f"from {pair.baseline.mean():.1%} to {pair.candidate.mean():.1%}"


def _rounded_up(count: float) -> str:
    unit = 10 ** max(1, int(math.log10(count)) - 1)
    return f"{math.ceil(count / unit) * unit:,}"
