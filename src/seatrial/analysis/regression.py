"""Test whether a gated metric dropped, and whether a drop of `max_drop` is ruled out."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal

import msgspec

from seatrial.analysis.alpha_spending import (
    EARLY_STOP_RISK,
    RERUN_RISK,
    random_order,
    reruns_allowed,
    risks,
    stops_early,
)
from seatrial.analysis.metrics import (
    ACCURACY,
    COST,
    LATENCY,
    PASS_RATE,
    ROUNDING,
    SCORE,
    block,
    is_pooled,
    metric_label,
    points,
    review,
    trial_values,
)
from seatrial.analysis.pairing import Pair, Pairing
from seatrial.analysis.policy import ResolvedPolicy
from seatrial.analysis.thresholds import unmeasured_metric
from seatrial.analysis.trials import Trials
from seatrial.core.score import Result
from seatrial.core.text import counted
from seatrial.core.verdict import Reason
from seatrial.stats.sequential import first_sure_drop

UNDECIDED = "drop_not_ruled_out"


# A stored baseline may have passed a case by luck. One that passes a fifth of the time fails 16
# reruns 3% of the time, which is what keeps false blocks within their share on real agents.
ROUNDS = (5, 16)
_AS_GOOD = 13 / 16
"""The share of the baseline's good trials that clears a case."""


class Finding(msgspec.Struct, frozen=True):
    state: Literal["pending", "cleared", "confirmed", "unclear"]
    loss: float = 0
    """How far a confirmed case fell."""
    reruns: int = 0
    """How many a pending case needs in all."""


class RegressionTest:
    """The reasons that the gated metrics give, and what reruns have shown or have yet to show."""

    def __init__(self, pairing: Pairing, rules: ResolvedPolicy) -> None:
        self._pairing = pairing
        self._rules = rules
        self.cleared: set[str] = set()
        self.wanted_reruns: dict[str, int] = {}
        candidate = pairing.candidate
        early = stops_early(candidate.run) and candidate.missing
        self.reasons = list(self._early() if early else self._at_a_look())

    def _early(self) -> Iterator[Reason]:
        pair = self._pairing.pair(PASS_RATE)
        if pair is None:
            return
        changes = dict(zip(pair.cases, pair.diff.values.tolist(), strict=True))
        compared = ([case for case in group if case in changes] for group in self._groups_so_far())
        groups = list(filter(None, compared))
        means = [sum(changes[case] for case in group) / len(group) for group in groups]
        if seen := first_sure_drop(means, EARLY_STOP_RISK, self._rules.max_drop):
            first = counted(sum(map(len, groups[:seen])), "case")
            found = f"The pass rate dropped {points(sum(means[:seen]) / seen)} over the first {first}"
            yield block(
                "significant_drop", f"{found} of a random order, which chance does not explain.", pair.worse
            )

    def _groups_so_far(self) -> Iterator[list[str]]:
        """In the planned order up to the first gap: quick trials finish first and are no fair sample."""
        baseline, candidate = self._pairing.baseline, self._pairing.candidate
        sides = (
            (candidate, baseline) if candidate.run.plan and candidate.run.plan.both_sides else (candidate,)
        )
        for group in random_order(candidate):
            if any(side.counts[case] < candidate.run.repeats for side in sides for case in group):
                return
            yield group

    def _at_a_look(self) -> Iterator[Reason]:
        pairs = {}
        for metric in self._rules.metrics:
            if metric not in (LATENCY, COST) and (pair := self._pairing.pair(metric)):
                pairs[metric] = pair
            elif metric in self._rules.written:
                yield unmeasured_metric(self._pairing.candidate, metric)
        # Any one metric can block, so they share that risk. Shipping needs them all, so each has the whole.
        tests = len({pair.identity for pair in pairs.values() if pair.diff.values.any()})
        allowed = risks(self._pairing.candidate)
        for metric, pair in pairs.items():
            if pair.worse and not (metric == SCORE and self._only_repeats_the_pass_rate(pair)):
                yield from self._judge(metric, pair, allowed.block / tests, allowed.ship)

    def _only_repeats_the_pass_rate(self, scores: Pair) -> bool:
        """As scores of 0 and 1 do. Reruns could still tell the two apart."""
        passes = self._pairing.pair(PASS_RATE)
        return bool(
            passes and passes.identity == scores.identity and not reruns_allowed(self._pairing.candidate)
        )

    def _judge(self, metric: str, pair: Pair, block_risk: float, ship_risk: float) -> Iterator[Reason]:
        diff, max_drop = pair.diff, self._rules.max_drop
        worst = max(-1.0, diff.lower(ship_risk))
        if worst > -max_drop:
            return
        levels = f"{pair.baseline.mean():.1%} to {pair.candidate.mean():.1%}"
        moved = f"from {levels} over {counted(len(pair.cases), 'case')}"
        if diff.mean < 0 and diff.p_value / 2 <= block_risk and diff.upper(block_risk) < 0:
            found = f"The {metric_label(metric)} dropped {points(diff.mean)}, {moved}"
            yield block("significant_drop", f"{found} (one-sided p = {diff.p_value / 2:.2g}).", pair.worse)
            return
        findings = self._rerun(metric, pair)
        lost = {case: found.loss for case, found in findings.items() if found.state == "confirmed"}
        loss = sum(lost.values()) / len(pair.cases)
        if lost and self._baseline_may_be_lucky(pair):
            lost = {}
        if lost and loss >= max_drop - ROUNDING:
            found = f"Reruns confirmed that {len(lost):,} of {counted(len(pair.cases), 'case')} got worse"
            cost = f"a loss of {points(loss)} of {metric_label(metric)}, and max_drop is {max_drop * 100:g} points"
            yield block("confirmed_loss", f"{found}: {cost}.", lost)
        elif worse := [case for case, found in findings.items() if found.state != "cleared"]:
            yield review(
                UNDECIDED,
                f"{counted(len(worse), 'case')} got worse, and the {metric_label(metric)} went {moved}."
                f" A drop of up to {points(worst)} cannot be ruled out, and max_drop is {max_drop * 100:g} points.",
                self._what_would_settle(len(lost) == len(worse)),
                worse,
            )

    def _rerun(self, metric: str, pair: Pair) -> dict[str, Finding]:
        baseline, candidate = self._pairing.baseline, self._pairing.candidate
        if not reruns_allowed(candidate):
            return dict.fromkeys(pair.worse, Finding("unclear"))
        own = ACCURACY if is_pooled(metric) else metric
        findings = {case: settle_case(case, own, baseline, candidate) for case in pair.worse}
        for case, found in findings.items():
            if found.state == "pending":
                self.wanted_reruns[case] = max(found.reruns, self.wanted_reruns.get(case, 0))
            elif found.state == "cleared":
                self.cleared.add(case)
        return findings

    def _baseline_may_be_lucky(self, pair: Pair) -> bool:
        """Where most cases fail and others swing the other way, one stored pass proves little."""
        baseline, plan = self._pairing.baseline, self._pairing.candidate.run.plan
        if (plan and plan.both_sides) or len(baseline.regular) > len(baseline.counts):
            return False
        return bool(pair.baseline.mean() < 0.5 and (pair.diff.values > 0).any())

    def _what_would_settle(self, all_confirmed: bool) -> str:
        plan = self._pairing.candidate.run.plan
        if all_confirmed:
            return "Reruns confirmed the loss. Fix these cases, or accept it by promoting this run."
        if plan is None:
            return "Add cases or repeats. `run --baseline` reruns the worse cases of a small suite."
        if plan.max_repeats > self._pairing.candidate.run.repeats:
            return "Add cases, or repeats on both sides."
        return "Run with --until-decided, give the baseline more repeats, or add cases."


def settle_case(case: str, metric: str, baseline: Trials, candidate: Trials) -> Finding:
    """A trial is good if it reaches the baseline's mean; for the pass rate, if it passes."""
    plan = candidate.run.plan
    level = baseline.means(metric).get(case)
    if plan is None or level is None:
        return Finding("unclear")
    fresh = baseline.reruns if plan.both_sides else None
    stored = _values(baseline.regular, case, metric)
    for wanted in ROUNDS:
        end = plan.max_repeats + wanted
        after = _values(candidate.reruns, case, metric, end)
        before = stored if fresh is None else _values(fresh, case, metric, end)
        if len(after) < wanted or (fresh is not None and len(before) < wanted):
            return Finding("pending", reruns=wanted)
        # Errors never help a case: they count against the candidate, and not against the baseline.
        known = _known(before) or _known(stored)
        if _good(after, level) / wanted >= _AS_GOOD * _good(known, level) / len(known):
            return Finding("cleared")
    measured = _known(after)
    if len(measured) < len(after):
        return Finding("unclear")
    everything = _known(_values(candidate.regular, case, metric)) + measured
    if _good(measured, level) and _fisher(known, everything, level) > RERUN_RISK / len(candidate.cases):
        return Finding("unclear")
    return Finding("confirmed", loss=sum(known) / len(known) - sum(measured) / len(measured))


def _values(results: Sequence[Result], case: str, metric: str, end: float = math.inf) -> list[float | None]:
    return trial_values([each for each in results if each.case == case and each.repeat < end], metric)


def _known(values: Sequence[float | None]) -> list[float]:
    return [value for value in values if value is not None]


def _good(values: Sequence[float | None], level: float) -> int:
    return sum(value >= level - ROUNDING for value in _known(values))


def _fisher(before: Sequence[float], after: Sequence[float], level: float) -> float:
    """The chance of so few good trials falling to `after`, were both sides alike."""
    seen = _good(after, level)
    good = _good(before, level) + seen
    ways = sum(math.comb(len(after), k) * math.comb(len(before), good - k) for k in range(seen + 1))
    return ways / math.comb(len(before) + len(after), good)
