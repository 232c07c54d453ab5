"""One trial as the gateway sees it: the calls that it made, and what went wrong on our side."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from time import perf_counter

from seatrial.core.base import Json
from seatrial.core.case import Case
from seatrial.core.ports import Outcome, Slot, Toolbox
from seatrial.core.trace import Ending, ModelCall, Step, Trace
from seatrial.gateway.requested import Naming, with_requested_calls
from seatrial.wire.upstream import Upstream

MAX_TRACE = 64 << 20


class OverLimit(Exception):
    """The trial has been stopped, so the call gets no answer."""


@dataclass(slots=True)
class Fault:
    """A provider's failure, which a later call may get past."""

    kind: str
    at_ms: float
    detail: str
    only_delay: bool = False
    """We kept the call waiting and the agent gave up on it. That does not excuse going over a limit."""


class Visit:
    def __init__(
        self, slot: Slot, upstream: Upstream, case: Case, repeat: int, toolbox: Toolbox, step_limit: int
    ) -> None:
        self.case = case
        self.repeat = repeat
        self.toolbox = toolbox
        self.scrubber = upstream.scrubber
        self.running = True
        """False once the agent has ended, while its last calls are settled."""
        self.steps: list[Step] = []
        self.on_step: Callable[[Step], None] | None = None
        """Hears each call as it ends."""
        self.size = 0
        self.shown: dict[tuple[int, str], tuple[int, Json]] = {}
        """By a requested call's step and id: the step whose request showed its result, and the result."""
        self.awaited: dict[str, int] = {}
        """By id, the step of each requested call whose result has not been shown."""
        self.naming = Naming()
        self.faults: list[Fault] = []
        self.succeeded_at: dict[str, float] = {}
        """By kind, when the latest model call that succeeded was made."""
        self.request_bytes = 0
        self.silence_ms = 0.0
        """The longest that a provider had been silent on a call which it never finished."""
        self.skipped_ms = 0.0
        """Time that replayed calls took when they were recorded."""
        self.timeout_ms = math.inf
        """Set in a replay, where no clock can stop a trial for time that it skipped."""
        self._slot = slot
        self._step_limit = step_limit
        self._started = perf_counter()
        self._meter = upstream.meter
        self._stalled_before = upstream.meter.stalled_ms
        self._turn = -1
        self._turn_is_open = False
        self._broken = self._over_limit = ""
        self._holds = 0
        self._held_since = self._held_until = self._waited_ms = 0.0

    @property
    def now_ms(self) -> float:
        """The trial's clock, which stands still while the harness does."""
        return (perf_counter() - self._started) * 1000 - self._stalled_ms

    @property
    def _stalled_ms(self) -> float:
        return self._meter.stalled_ms - self._stalled_before

    @property
    def waited_ms(self) -> float:
        return self._waited_ms + self._stalled_ms + (self.now_ms - self._held_since if self._holds else 0)

    @property
    def doomed(self) -> bool:
        """Whether the trial cannot complete as things stand, so that no further turn should begin."""
        return bool(self._broken or self._over_limit or self._lasting_fault("completed"))

    @contextmanager
    def held(self) -> Iterator[None]:
        """Time in here is not the agent's. Calls that wait together count once."""
        if not self._holds:
            self._held_since = self.now_ms
        self._holds += 1
        try:
            yield
        finally:
            self._holds -= 1
            if not self._holds:
                self._held_until = self.now_ms
                self._waited_ms += self._held_until - self._held_since

    def excuse(self, since_ms: float) -> None:
        """Count the time since then, which the provider wasted, as waiting."""
        if not self._holds:
            now = self.now_ms
            self._waited_ms += now - max(since_ms, self._held_until)
            self._held_until = now

    def next_turn(self) -> int:
        """The turn of a call that starts now: a new one, unless it overlaps every call of the last."""
        return self._turn if self._turn_is_open else self._turn + 1

    def open_step(self, step: Step, size: int) -> int:
        """Record a call as it stands if it never ends, and give its place for `close_step`."""
        if self._over_limit:
            raise OverLimit
        self._turn = step.turn
        self.steps.append(step)
        if len(self.steps) > self._step_limit:
            self.stop(f"The agent made more than {self._step_limit} model and tool calls (limits.steps).")
        self.grow(size)
        self._turn_is_open = True
        return len(self.steps) - 1

    def close_step(self, place: int, step: Step) -> None:
        self.steps[place] = step
        if self.on_step:
            self.on_step(step)
        if step.turn == self._turn:
            self._turn_is_open = False

    def grow(self, size: int) -> None:
        """Count bytes that the trace must keep. Raises `OverLimit` once the trial is over any limit."""
        self.size += size
        if self.size > MAX_TRACE:
            self.stop(f"The agent's calls and their replies came to more than {MAX_TRACE >> 20} MB.")
        if self._over_limit:
            raise OverLimit

    def stop(self, detail: str) -> None:
        """End the trial because the agent went over a limit."""
        if not self._over_limit:
            self._over_limit = detail
            self._halt("limit", detail)

    def fail(self, detail: str) -> None:
        """End the trial because of a fault that is not the agent's, and that it cannot get past."""
        if not self._broken:
            self._broken = detail
            self._halt("platform", detail)

    def _halt(self, ending: Ending, detail: str) -> None:
        if self.running:
            self._slot.stop(ending, detail)

    def _lasting_fault(self, ending: Ending) -> str:
        for fault in reversed(self.faults):
            passed = self.succeeded_at.get(fault.kind, -1) > fault.at_ms
            if not passed and not (fault.only_delay and ending in ("timeout", "limit")):
                return fault.detail
        return ""

    def trace(self, outcome: Outcome) -> Trace:
        ending, detail, waited_ms = outcome.ending, outcome.detail, self.waited_ms
        latency_ms = max(outcome.latency_ms - waited_ms, 0) + self.skipped_ms
        if latency_ms > self.timeout_ms and ending == "completed":
            ending, detail = (
                "timeout",
                "With the recorded time of its model calls, the trial ran over its timeout.",
            )
        if outcome.ending == "timeout" and self.silence_ms > latency_ms / 2:
            ending = "platform"
            detail = (
                f"The model provider sent nothing for {self.silence_ms / 1000:.0f} s, which was most of the "
                "trial's time. If the model is only slow, raise `timeout`."
            )
        if fault := self._broken or (self.faults and self._lasting_fault(ending)):
            ending, detail = "platform", fault
        elif self._over_limit and ending != "platform":
            ending, detail = "limit", self._over_limit
        steps: tuple[Step, ...] = ()
        totals: tuple[float | None, int | None, int | None] = (0.0, 0, 0)
        if self.steps:
            calls = [step for step in self.steps if isinstance(step, ModelCall)]
            steps = tuple(self.steps)
            if calls:
                steps = with_requested_calls(steps, self.shown, self.toolbox, self.naming)
            totals = _totals(calls)
        trace: Trace = self.scrubber.data(
            Trace(
                output=outcome.output,
                ending=ending,
                detail=detail,
                steps=steps,
                latency_ms=latency_ms,
                waited_ms=waited_ms,
                cost_usd=totals[0],
                input_tokens=totals[1],
                output_tokens=totals[2],
                log=outcome.log,
            )
        )
        return trace


def _totals(calls: list[ModelCall]) -> tuple[float | None, int | None, int | None]:
    """Cost, input tokens and output tokens. One unknown part makes a total unknown."""
    costs = [call.cost_usd for call in calls if call.cost_usd is not None]
    cost = sum(costs, 0.0) if len(costs) == len(calls) else None
    usages = [call.usage for call in calls if call.usage is not None]
    if len(usages) < len(calls):
        return cost, None, None
    return cost, sum(each.total_input for each in usages), sum(each.total_output for each in usages)
