"""Checks of what a trial used.

They count as correctness: a gate reads that dimension, so an agent that breaks every limit cannot ship.
"""

from collections.abc import Iterator

from seatrial.core.score import Score
from seatrial.core.trace import Trace
from seatrial.scoring.checks import Subject, scores
from seatrial.scoring.scores import decided, errored


@scores("max_steps", order=100)
def max_steps(subject: Subject) -> Iterator[Score]:
    steps = len(subject.trace.steps) - sum(call.forwarded for call in subject.trace.model_calls)
    yield _at_most("max_steps", subject.expect.max_steps, steps, "steps")


@scores("max_latency_ms", order=110)
def max_latency_ms(subject: Subject) -> Iterator[Score]:
    yield _at_most("max_latency_ms", subject.expect.max_latency_ms, subject.trace.latency_ms, "ms")


@scores("max_cost_usd", order=120)
def max_cost_usd(subject: Subject) -> Iterator[Score]:
    trace = subject.trace
    yield _at_most("max_cost_usd", subject.expect.max_cost_usd, trace.cost_usd, "USD", _why_unpriced(trace))


def _why_unpriced(trace: Trace) -> str:
    for call in trace.model_calls:
        if call.cost_usd is None:
            why = "needs an entry under `prices`" if call.usage else "reported no usage"
            return f" ({call.model or 'a model'} {why})"
    return ""


def _at_most(check: str, limit: float | None, used: float | None, unit: str, hint: str = "") -> Score:
    assert limit is not None
    if used is None:
        return errored(check, f"{check} cannot be checked: the figure is unknown{hint}")
    # A cost is a sum of binary fractions, which can land a hair over its limit.
    within = round(used, 12) <= limit
    return decided(check, None if within else f"expected at most {limit:g} {unit}, took {used:g}")
