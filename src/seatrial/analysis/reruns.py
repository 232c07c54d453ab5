"""Whether a case of a small suite really got worse, by running it again."""

import math
from collections.abc import Sequence
from typing import Literal

import msgspec

from seatrial.analysis.alpha_spending import RERUN_RISK
from seatrial.analysis.metrics import ROUNDING, trial_values
from seatrial.analysis.trials import Trials
from seatrial.core.score import Result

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
