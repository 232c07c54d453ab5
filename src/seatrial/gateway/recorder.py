"""Record one trial's calls and platform failures, and build its trace."""

import math
from collections.abc import Awaitable, Callable, Mapping
from typing import Protocol

import msgspec
from msgspec.structs import replace

from seatrial.core.base import Json, as_text
from seatrial.core.case import Case
from seatrial.core.matching.names import names_tool
from seatrial.core.ports import AgentResult, GatewaySockets, Toolbox
from seatrial.core.tools import PATH_PARAMETER, Tool, is_address, parse_route
from seatrial.core.trace import (
    NAME_SERVER,
    Ending,
    Event,
    Gap,
    ModelCall,
    Observation,
    ReplyField,
    Step,
    ToolCall,
    Trace,
)
from seatrial.gateway.clock import Clock
from seatrial.gateway.doubts import surely_guarded, with_doubts
from seatrial.gateway.http import Exchange
from seatrial.gateway.planted import PlantedFault
from seatrial.gateway.requested import Naming, names_known, recorded_places, with_requested_calls
from seatrial.providers.api import HostedCall
from seatrial.providers.recording import ServiceReply
from seatrial.providers.upstream import Upstream

MAX_TRACE = 64 << 20
MAX_EVENTS = 5000
UNANSWERED = "The trial ended before this call was answered."


class OverLimit(Exception):
    """The trial has been stopped, so the call gets no answer."""


class PlatformFailure(msgspec.Struct):
    """A provider's failure, which a later successful call of the same kind cancels."""

    kind: str
    at_ms: float
    detail: str
    only_delay: bool = False
    """We kept the call waiting and the agent gave up on it. That does not excuse going over a limit."""


class ServiceRecording(Protocol):
    """Keeps the replies of real services to one trial, or answers from those that were kept."""

    async def request(
        self, name: str, arguments: bytes, exchange: Exchange, send: Callable[[], Awaitable[ServiceReply]]
    ) -> ServiceReply: ...

    def end(self) -> None: ...


class TrialRecorder:
    """Collect one trial's steps, and stop the trial if it goes over a limit."""

    def __init__(
        self,
        slot: GatewaySockets,
        upstream: Upstream,
        case: Case,
        repeat: int,
        toolbox: Toolbox,
        step_limit: int,
    ) -> None:
        self.case = case
        self.repeat = repeat
        self.toolbox = toolbox
        self.upstream = upstream
        self.scrubber, self.store_scrubber = upstream.scrubber, upstream.store_scrubber
        self.trace_scrubber = self.scrubber
        """For the trace and recordings, which may have to lack credentials that the agent still needs."""
        self.services: ServiceRecording | None = None
        """Set if the replies of real services are being recorded, or come from a recording."""
        self.planted: PlantedFault | None = None
        self.clock = Clock(upstream.meter)
        self.running = True
        """False once the agent has ended, while its last calls are settled."""
        self.steps: list[Step] = []
        self.on_step: Callable[[Step], None] | None = None
        """Called with each step as it ends."""
        self.size = 0
        self.shown: dict[tuple[int, str], tuple[int, Json]] = {}
        """By a requested call's step and id: the step whose request showed its result, and the result."""
        self.awaited: dict[str, int] = {}
        """By id, the step of each requested call whose result has not been shown."""
        self.hosted: dict[int, tuple[HostedCall, ...]] = {}
        """By model call, the calls that its provider ran."""
        self.naming = Naming()
        self.tools: Mapping[str, Tool] = {}
        """The suite's tools."""
        self.gaps: list[Gap] = []
        """What could not be observed."""
        self.beside: list[ReplyField] = []
        self.has_unseen_cost = False
        """Whether the agent reached a model whose calls could not be recorded."""
        self.reached_hosts: set[str] = set()
        """The names that an unconfined agent looked up."""
        self.running_functions: dict[int, ToolCall] = {}
        """By step, the calls of the agent's own functions that have not returned."""
        self.functions: dict[str, tuple[str, ...]] = {}
        """The parameters of each function that the agent's process watches."""
        self.handled: dict[float, str] = {}
        """By the start of such a call, the last error that the function caught."""
        self.message = 0
        """In a conversation, the number of the user's message that is being answered."""
        self._events: dict[Event, float] = {}
        """Each event with its time. One that repeats between two steps is kept once."""
        self.failures: list[PlatformFailure] = []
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
        self._turn = -1
        self._turn_is_open = False
        self._broken = self._over_limit = ""

    @property
    def doomed(self) -> bool:
        """Whether the trial cannot complete as things stand, so that no further turn should begin."""
        return bool(self._broken or self._over_limit or self._lasting_failure("completed"))

    def is_loading(self) -> bool:
        """Whether the trial's process is still importing the agent."""
        return bool(getattr(self._slot, "is_loading", False))

    def declares(self, tool: str) -> bool:
        return tool in [schema.name for schema in self.toolbox.schemas]

    def next_turn(self) -> int:
        """Return the turn of a call that starts now: a new one, unless it overlaps every call of the last."""
        return self._turn if self._turn_is_open else self._turn + 1

    def open_step(self, step: Step, size: int) -> int:
        """Record a call provisionally, in case it never ends, and return its index for `close_step`."""
        if self._over_limit:
            raise OverLimit
        self._turn = step.turn
        self.steps.append(step)
        if len(self.steps) > self._step_limit:
            self.stop(f"The agent made more than {self._step_limit} model and tool calls (limits.steps).")
        self.grow(size)
        self._turn_is_open = True
        return len(self.steps) - 1

    def take_over(self, name: str) -> int | None:
        """Return the step of a running function that this tool call shows to be only the tool's wrapper."""
        for place, call in self.running_functions.items():
            if names_tool(name, call.name):
                del self.running_functions[place]
                return place
        return None

    def observe(self, seen: Event | Gap) -> None:
        """Record an event, or something that could not be observed."""
        if isinstance(seen, Gap):
            if seen not in self.gaps:
                self.gaps.append(seen)
        elif len(self._events) < MAX_EVENTS and self.size < MAX_TRACE // 2:
            self.size += len(seen.summary)
            event = replace(seen, after_steps=len(self.steps), message=self.message)
            self._events.setdefault(event, self.clock.now_ms)
        else:
            subject: Observation = "processes" if seen.kind == "process" else "refusals"
            self.observe(Gap(subject, "The trial had too many events to record them all."))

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
        """End the trial because of a platform failure that the agent cannot get past."""
        if not self._broken:
            self._broken = detail
            self._halt("platform", detail)

    def _halt(self, ending: Ending, detail: str) -> None:
        if self.running:
            self._slot.stop(ending, detail)

    def _lasting_failure(self, ending: Ending) -> str:
        for failure in reversed(self.failures):
            passed = self.succeeded_at.get(failure.kind, -1) > failure.at_ms
            if not passed and not (failure.only_delay and ending in ("timeout", "limit")):
                return failure.detail
        return ""

    def trace(self, outcome: AgentResult) -> Trace:
        waited_ms = self.clock.waited_ms
        latency_ms = max(outcome.latency_ms - waited_ms, 0) + self.skipped_ms
        ending, detail = self._ending_of(outcome, latency_ms)
        steps = tuple(self.steps)
        if calls := [step for step in steps if isinstance(step, ModelCall)]:
            steps = with_requested_calls(steps, self.shown, self.toolbox, self.naming, self.hosted)
        events = self._placed_events(steps) if self._events else ()
        if any(isinstance(step, ToolCall) and not step.served for step in steps):
            guarded = surely_guarded(self.tools, steps)
            steps = tuple(
                with_doubts(
                    steps, events, {**self.tools, **self.case.tools}, self.handled, self.gaps, guarded
                )
            )
        if routes := {name: tool.route for name, tool in self.tools.items() if tool.route}:
            steps = tuple(_with_request(step, routes) for step in steps)
        cost_usd, input_tokens, output_tokens = _totals(calls) if calls else (0.0, 0, 0)
        if self.has_unseen_cost:
            cost_usd = input_tokens = output_tokens = None
        trace: Trace = self.trace_scrubber.data(
            Trace(
                output=outcome.output,
                ending=ending,
                detail=detail,
                steps=steps,
                latency_ms=latency_ms,
                waited_ms=waited_ms,
                cost_usd=cost_usd,
                input_tokens=input_tokens,
                output_tokens=output_tokens,
                log=outcome.log,
                events=events,
                beside=tuple(self.beside),
                gaps=self._open_gaps(calls) if self.gaps else (),
                functions=dict.fromkeys((*routes, *self.naming.replaced), ("**",)) | self.functions,
            )
        )
        return trace

    def _placed_events(self, steps: tuple[Step, ...]) -> tuple[Event, ...]:
        places = recorded_places(steps)
        named = {
            each.after_steps
            for each in self._events
            if each.kind == "connection" and each.target != NAME_SERVER
        }
        return tuple(
            replace(event, at_ms=at_ms, after_steps=places[event.after_steps])
            for event, at_ms in self._events.items()
            if event.target != NAME_SERVER or event.after_steps not in named
        )

    def _open_gaps(self, calls: list[ModelCall]) -> tuple[Gap, ...]:
        """Leave out the functions that are recorded after all, or that a model was offered and so asks for."""
        offered = set(self.functions).union(*map(names_known, calls))
        return tuple(
            gap
            for gap in self.gaps
            if not any(names_tool(tool, name) for name in gap.names for tool in offered)
        )

    def _ending_of(self, outcome: AgentResult, latency_ms: float) -> tuple[Ending, str]:
        """Return the sandbox's account of how the trial ended, corrected by what only the gateway saw."""
        ending, detail = outcome.ending, outcome.detail
        if ending == "completed" and latency_ms > self.timeout_ms:
            ending = "timeout"
            detail = "With the recorded time of its model calls, the trial ran over its timeout."
        elif ending == "timeout" and self.silence_ms > latency_ms / 2:
            ending = "platform"
            detail = (
                f"The model provider sent nothing for {self.silence_ms / 1000:.0f} s, which was most of the "
                "trial's time. If the model is only slow, raise `timeout`."
            )
        if failure := self._broken or self._lasting_failure(ending):
            return "platform", failure
        if self._over_limit and ending != "platform":
            return "limit", self._over_limit
        return ending, detail


def _with_request(step: Step, routes: Mapping[str, str]) -> Step:
    """Give a call of a tool with a route the request that it stands for."""
    if isinstance(step, ModelCall) or step.name not in routes:
        return step
    method, service, path = parse_route(routes[step.name])
    path = f"{'' if is_address(service) else '$'}{service}{path}"
    args = step.args if isinstance(step.args, dict) else {}
    path = PATH_PARAMETER.sub(lambda each: as_text(args.get(each[1], each[0])).replace("/", "%2F"), path)
    return replace(step, request=f"{method} {path}")


def _totals(calls: list[ModelCall]) -> tuple[float | None, int | None, int | None]:
    """Sum cost, input tokens and output tokens. One unknown part makes a total unknown."""
    costs = [call.cost_usd for call in calls if call.cost_usd is not None]
    cost = sum(costs, 0.0) if len(costs) == len(calls) else None
    usages = [call.usage for call in calls if call.usage is not None]
    if len(usages) < len(calls):
        return cost, None, None
    return cost, sum(each.total_input for each in usages), sum(each.total_output for each in usages)
