"""Checks of what a trial used.

They count as correctness: a gate reads that dimension, so an agent that breaks every limit cannot ship.
"""

from collections.abc import Iterator

from seatrial.core.expect import Expect
from seatrial.core.score import Score
from seatrial.core.trace import Trace
from seatrial.scoring.scores import decided, errored


def check_limits(expect: Expect, trace: Trace) -> Iterator[Score]:
    if expect.max_steps is not None:
        yield _at_most("max_steps", expect.max_steps, len(trace.steps), "steps")
    if expect.max_latency_ms is not None:
        yield _at_most("max_latency_ms", expect.max_latency_ms, trace.latency_ms, "ms")
    if expect.max_cost_usd is not None:
        yield _at_most("max_cost_usd", expect.max_cost_usd, trace.cost_usd, "USD")


def _at_most(check: str, limit: float, used: float | None, unit: str) -> Score:
    if used is None:
        hint = " (a model reported no usage, or needs an entry under `prices`)" if unit == "USD" else ""
        return errored(check, f"{check} cannot be checked: the figure is unknown{hint}")
    # A cost is a sum of binary fractions, which can land a hair over its limit.
    within = round(used, 12) <= limit
    return decided(check, None if within else f"expected at most {limit:g} {unit}, took {used:g}")
