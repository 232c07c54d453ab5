"""Convert the spans of one trial to a `Trace`."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import get_args

from msgspec.structs import replace

from seatrial.core.base import Json, as_text
from seatrial.core.trace import (
    Conversation,
    Ending,
    ModelCall,
    RequestedCall,
    SpokenTurn,
    Step,
    ToolCall,
    Trace,
    Usage,
)
from seatrial.interop.otel.messages import calls_in, input_messages, output_messages, parts_of, text_in
from seatrial.interop.otel.otlp import Span
from seatrial.interop.rows import parse_if_json
from seatrial.providers.decoding import count, is_count

_MAX_DEPTH = 1000


@dataclass
class _Turn:
    agent: Span | None
    work: list[Span] = field(default_factory=list)

    @property
    def spans(self) -> list[Span]:
        return [self.agent, *self.work] if self.agent else self.work

    @property
    def chats(self) -> list[Span]:
        models = (span for span in self.work if span.kind == "model")
        return [span for span in models if span.get("gen_ai.operation.name") != "embeddings"]

    @property
    def asked(self) -> str:
        return next((said[-1] for span in self.spans if (said := _user_texts(span))), "")

    @property
    def reply(self) -> Json:
        """Return the agent's reply, or None if it was not recorded."""
        if self.agent and (said := output_messages(self.agent)):
            return text_in(said[-1:])
        if self.agent and (final := self.agent.get("final_result")) is not None:
            return final
        return text_in(output_messages(self.chats[-1])) if self.chats else None

    @property
    def error(self) -> str | None:
        if self.agent:
            return self.agent.error
        if self.chats and self.chats[-1].error is None and calls_in(output_messages(self.chats[-1])):
            return "the spans end before the agent answered"
        return self.chats[-1].error if self.chats else None

    @property
    def latency_ms(self) -> float:
        stated = _amount(self.agent.get("seatrial.latency_ms")) if self.agent else None
        spent = (max(each.end_ns for each in self.spans) - min(each.start_ns for each in self.spans)) / 1e6
        return max(spent, 0) if stated is None else stated


def trace_of_spans(spans: Sequence[Span]) -> tuple[Trace, str | None]:
    """Return the trace, and the name of the first span whose content was not recorded.

    If there is such a span, the trace has only its totals.
    """
    steps, turns, spoken = _StepBuilder(spans[0].start_ns), _turns(spans), []
    for turn in turns:
        first_step, reply = len(steps.steps), turn.reply
        for span in turn.work:
            steps.add(span)
        if reply is None and not turn.error:
            steps.missing_content = steps.missing_content or turn.spans[0].name
        spoken.append(SpokenTurn(turn.asked, first_step, reply, reply is not None, turn.latency_ms))
    ours = next((span for span in spans if span.get("seatrial.ending") in get_args(Ending)), None)
    error = ours.error if ours else next(filter(None, (turn.error for turn in turns)), None)
    # A span's error does not say whether the agent or its provider was to blame.
    ending: Ending = ours.get("seatrial.ending") if ours else "platform" if error else "completed"
    calls = Trace(steps=tuple(steps.steps)).model_calls
    trace = Trace(
        output=None if steps.missing_content else spoken[-1].reply,
        ending=ending,
        detail=error or "",
        steps=() if steps.missing_content else tuple(steps.steps),
        latency_ms=sum(turn.latency_ms or 0 for turn in spoken),
        cost_usd=_amount(ours.get("seatrial.cost_usd"))
        if ours
        else _total([each.cost_usd for each in calls]),
        input_tokens=_total([each.usage and each.usage.total_input for each in calls]),
        output_tokens=_total([each.usage and each.usage.total_output for each in calls]),
        conversation=Conversation(tuple(spoken)) if len(spoken) > 1 and not steps.missing_content else None,
    )
    return trace, steps.missing_content


def _turns(spans: Sequence[Span]) -> list[_Turn]:
    """Split spans into turns: one per outermost agent span or, with none, one per new user message."""
    by_id = {(span.trace, span.id): span for span in spans}
    above = {span: list(_ancestors(span, by_id)) for span in spans if span.kind}
    agents = [span for span, others in above.items() if span.kind == "agent" and not others]
    work = [
        span
        for span, others in above.items()
        if span.kind != "agent" and not _duplicates_parent(span, others)
    ]
    if not agents:
        return _split_by_user(work)
    turns = {span: _Turn(span) for span in agents}
    starts = [span.start_ns for span in agents]
    for span in work:
        latest = agents[max(bisect_right(starts, span.start_ns) - 1, 0)]
        turns[above[span][-1] if above[span] and above[span][-1] in turns else latest].work.append(span)
    return list(turns.values())


def _ancestors(span: Span, by_id: dict[tuple[str, str], Span]) -> Iterator[Span]:
    """Yield a span's GenAI ancestors, nearest first."""
    for _ in range(_MAX_DEPTH):
        if (parent := by_id.get((span.trace, span.parent))) is None:
            return
        span = parent
        if span.kind:
            yield span
    raise ValueError(f"Spans are nested over {_MAX_DEPTH:,} deep, or in a circle.")


def _duplicates_parent(span: Span, above: list[Span]) -> bool:
    """Return whether a span repeats its parent, as when a framework and its SDK both record a call."""
    name = "gen_ai.tool.name"
    return bool(above) and above[0].kind == span.kind and above[0].get(name) == span.get(name)


def _split_by_user(work: list[Span]) -> list[_Turn]:
    turns: list[_Turn] = []
    latest: list[str] = []
    for span in work:
        said = _user_texts(span)
        if not turns or (said and latest and said != latest):
            turns.append(_Turn(None))
        latest = said or latest
        turns[-1].work.append(span)
    return turns


def _user_texts(span: Span) -> list[str]:
    texts = (text_in([message]) for message in input_messages(span) if message["role"] == "user")
    return [as_text(text) for text in texts if text]


def _total(parts: list[Json]) -> Json:
    """Sum the parts. Returns None if there are none, since calls may not have been instrumented."""
    return sum(parts) if parts and None not in parts else None


class _StepBuilder:
    """Build a trace's steps from model and tool spans, listing each tool call once."""

    def __init__(self, start_ns: int) -> None:
        self.steps: list[Step] = []
        self.missing_content: str | None = None
        """The name of the first span whose content was not recorded."""
        self._start_ns = start_ns
        self._turn = -1
        self._turn_ends_ns = 0
        self._waiting: list[tuple[RequestedCall, int]] = []
        """Each requested call that no tool span has run yet, with its index in `steps`."""
        self._places: dict[str, int] = {}

    def add(self, span: Span) -> None:
        if span.kind == "model":
            self._add_model(span)
        else:
            self._add_tool(span)

    def _add_model(self, span: Span) -> None:
        said = output_messages(span)
        text, requested = text_in(said), calls_in(said)
        if text is None and span.error is None and span.get("gen_ai.operation.name") != "embeddings":
            self.missing_content = self.missing_content or span.name
        if self._places:
            self._note_results(span)
        turn = self._turn_of(span)
        reasons = span.get("gen_ai.response.finish_reasons")
        self.steps.append(
            ModelCall(
                turn,
                at_ms=self._at_ms(span),
                duration_ms=span.duration_ms,
                api=as_text(span.get("gen_ai.provider.name", "gen_ai.system")),
                model=as_text(span.get("gen_ai.response.model", "gen_ai.request.model")),
                text=text or "",
                requested=tuple(requested),
                stop_reason=as_text(reasons[0]) if reasons and isinstance(reasons, list) else None,
                usage=_usage(span),
                cost_usd=_amount(span.get("seatrial.cost_usd", "operation.cost", "gen_ai.usage.cost")),
                error=span.error,
            )
        )
        for call in requested:
            self._waiting.append((call, len(self.steps)))
            self._places[call.id] = len(self.steps)
            self.steps.append(ToolCall(turn, call.name, call.args, self._at_ms(span), served=False))

    def _note_results(self, span: Span) -> None:
        """Take tool results from the next model request, for tools whose spans are missing or have no result."""
        for part in reversed(parts_of(input_messages(span), "tool_call_response")):
            place = self._places.pop(as_text(part.get("id")), None)
            if place is not None and isinstance(call := self.steps[place], ToolCall):
                self._waiting = [each for each in self._waiting if each[1] != place]
                if call.result is None and call.error is None:
                    self.steps[place] = replace(
                        call, result=parse_if_json(part.get("response", part.get("result")))
                    )

    def _add_tool(self, span: Span) -> None:
        name = as_text(span.get("gen_ai.tool.name", "traceloop.entity.name"))
        if not name:
            raise ValueError(f"The tool span {span.name!r} has no gen_ai.tool.name.")
        args = parse_if_json(span.get("gen_ai.tool.call.arguments", "tool_arguments"))
        asked, place = self._request_of(name, args, span.get("gen_ai.tool.call.id"))
        if args is None and asked is None:
            self.missing_content = self.missing_content or span.name
        call = ToolCall(
            self.steps[place].turn if asked else self._turn_of(span),
            name,
            asked.args if asked and args is None else args,
            at_ms=self._at_ms(span),
            duration_ms=span.duration_ms,
            result=parse_if_json(span.get("gen_ai.tool.call.result", "tool_response")),
            error=span.error,
            rejected=span.get("seatrial.tool.rejected") is True,
            fault=as_text(span.get("seatrial.tool.fault")) or None,
        )
        self.steps[place : place + 1] = [call]

    def _request_of(self, name: str, args: Json, id: Json) -> tuple[RequestedCall | None, int]:
        """Return the requested call that a tool span ran, and its index among the steps."""
        named = [each for each in self._waiting if each[0].name == name]
        if not named:
            return None, len(self.steps)
        found = max(
            named, key=lambda each: (each[0].id == id, each[0].args == args, self.steps[each[1]].turn)
        )
        self._waiting.remove(found)
        return found

    def _turn_of(self, span: Span) -> int:
        """Return a span's turn number. Tool spans that overlap ran in parallel, and share a turn."""
        if self._turn >= 0 and span.start_ns < self._turn_ends_ns and span.kind == "tool":
            self._turn_ends_ns = min(self._turn_ends_ns, span.end_ns)
        else:
            self._turn += 1
            self._turn_ends_ns = span.end_ns if span.kind == "tool" else 0
        return self._turn

    def _at_ms(self, span: Span) -> float:
        return (span.start_ns - self._start_ns) / 1e6


def _amount(value: Json) -> float | None:
    """Return a finite number that is not negative as a float, and None for any other value."""
    return float(value) if type(value) in (int, float) and 0 <= value < math.inf else None


def _usage(span: Span) -> Usage | None:
    def tokens(*names: str) -> Json:
        return span.get(*(f"gen_ai.usage.{name}" for name in names))

    given, made = tokens("input_tokens", "prompt_tokens"), tokens("output_tokens", "completion_tokens")
    if span.get("gen_ai.operation.name") == "embeddings":
        made = made or 0
    if not (is_count(given) and is_count(made)):
        return None
    read = count(tokens("cache_read.input_tokens", "cache_read_input_tokens"))
    written = count(
        tokens("cache_creation.input_tokens", "cache_write.input_tokens", "cache_creation_input_tokens")
    )
    reasoning = min(count(tokens("reasoning.output_tokens")), made)
    return Usage(max(given - read - written, 0), read, written, made - reasoning, reasoning)
