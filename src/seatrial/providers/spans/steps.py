"""Build a trace's steps from model and tool spans, and note each sign of a call that cannot be read."""

import math
import re
from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from seatrial.core.base import Json, as_text, digest
from seatrial.core.matching.names import gives_the_answer
from seatrial.core.trace import ModelCall, RequestedCall, Step, ToolCall, Usage
from seatrial.providers.api import CALL_STOPS, Body, if_counted
from seatrial.providers.decoding import count, is_count, parse_if_json
from seatrial.providers.spans.messages import (
    calls_in,
    input_messages,
    output_messages,
    parts_of,
    since_question,
    stop_reasons,
    text_in,
    tool_arguments,
)
from seatrial.providers.spans.otlp import Span

_NAMES_A_TOOL = re.compile(r"(?:^|\.)tool[._]?(?:call[._])?name$", re.IGNORECASE)
_SPAN_TYPES = ("langsmith.span.kind", "langfuse.observation.type", "mlflow.spanType", "mcp.method.name")


class StepBuilder:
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
        self._unread: list[str] = []
        self._known: Counter[tuple[str, str]] = Counter()
        """How many calls have been met, by name and id, and by name and arguments."""
        self._unrequested: Counter[str] = Counter()
        """The tool spans that no model's message has shown yet, by name."""
        self._unanswered: str | None = None
        """The model span that stopped for a tool call which has not been found yet."""
        self._has_replied = False

    def add(self, span: Span) -> None:
        if span.kind == "model":
            self._add_model(span)
        else:
            self._add_tool(span)

    def add_repeated(self, span: Span) -> None:
        """Add the calls that only this span's output shows. It repeats or sums up others."""
        self._add_calls(self._unknown(calls_in(output_messages(span))), span)

    def mark_shown(self, texts: Iterable[str], first_step: int) -> None:
        """Mark texts that the user may have seen. One that no model span has stands for a missing call."""
        places = {
            step.text: at
            for at, step in enumerate(self.steps)
            if isinstance(step, ModelCall) and at >= first_step
        }
        for text in dict.fromkeys(texts):
            if text in places:
                self.steps[places[text]] = replace(self.steps[places[text]], maybe_shown=True)
            else:
                self.steps.append(ModelCall(max(self._turn, 0), text=text, maybe_shown=True))

    def unread_calls(self, others: Iterable[Span]) -> list[str]:
        """Describe each sign of a call that the steps lack. `others` are the spans of no known kind."""
        self._close_request()
        read = {step.name for step in self.steps if isinstance(step, ToolCall)}
        for span in others:
            names = {as_text(value) for key, value in span.attributes.items() if _NAMES_A_TOOL.search(key)}
            if not names and as_text(span.get(*_SPAN_TYPES)).strip('"').lower() in ("tool", "tools/call"):
                names = {span.name.removeprefix("tools/call ")}
            if names - read - {""}:
                self._unread.append(
                    f"span {span.name!r} looks like a tool call, in attributes that are not read"
                )
        return self._unread

    def _add_model(self, span: Span) -> None:
        said = output_messages(span)
        text, requested = text_in(said), self._named(calls_in(said), span)
        if text is None and span.error is None and not span.embeds:
            self.missing_content = self.missing_content or span.name
        if heard := input_messages(span):
            self._add_calls_in_prompt(heard, span)
            self._note_results(heard)
        self._has_replied |= not span.embeds
        turn, reasons, usage = self._turn_of(span), stop_reasons(span), _usage(span)
        cost = amount(span.get("seatrial.cost_usd", "operation.cost", "gen_ai.usage.cost"))
        self.steps.append(
            ModelCall(
                turn,
                at_ms=self._at_ms(span),
                duration_ms=span.duration_ms,
                api=as_text(span.get("gen_ai.provider.name", "gen_ai.system")),
                model=as_text(span.get("gen_ai.response.model", "gen_ai.request.model")),
                text=text or "",
                requested=tuple(requested),
                stop_reason=reasons[0] if reasons else None,
                usage=usage,
                # A library that found no usage writes a cost of zero.
                cost_usd=cost if usage else cost or None,
                error=span.error,
            )
        )
        if not requested and any(reason.lower() in CALL_STOPS for reason in reasons):
            self._close_request()
            self._unanswered = span.name
        self._add_calls(requested, span)
        for other in span.repeats:
            self.add_repeated(other)

    def _close_request(self) -> None:
        if self._unanswered is not None:
            self._unread.append(f"span {self._unanswered!r} ends with a tool call that no span shows")
        self._unanswered = None

    def _named(self, calls: list[RequestedCall], span: Span) -> list[RequestedCall]:
        if not all(call.name for call in calls):
            self._unread.append(f"span {span.name!r} has a part that may be a tool call, and names no tool")
        return [call for call in calls if call.name]

    def _add_calls(self, calls: list[RequestedCall], span: Span) -> None:
        for call in self._named(calls, span):
            self._known.update(_identities(call))
            self._waiting.append((call, len(self.steps)))
            self._places[call.id] = len(self.steps)
            self.steps.append(
                ToolCall(max(self._turn, 0), call.name, call.args, self._at_ms(span), served=False)
            )

    def _unknown(self, calls: list[RequestedCall]) -> list[RequestedCall]:
        """Return the calls that have not been met. A call that is listed twice must have been met twice."""
        listed: Counter[tuple[str, str]] = Counter()
        unknown = []
        for call in calls:
            identities = _identities(call)
            listed.update(identities)
            if any(listed[each] <= self._known[each] for each in identities):
                continue
            if self._unrequested[call.name]:  # Its tool span has other arguments, such as defaults.
                self._unrequested[call.name] -= 1
                self._known.update(identities)
            else:
                unknown.append(call)
        if unknown:
            self._unanswered = None
        return unknown

    def _add_calls_in_prompt(self, heard: list[Body], span: Span) -> None:
        """Add the calls that only a later prompt shows. Those before the first question are given history."""
        latest = since_question(heard)
        unknown, since = self._unknown(calls_in(heard)), calls_in(latest)
        made = [call for call in unknown if call in since and self._has_replied]
        self._add_calls(made, span)
        for call in unknown:
            if call not in made:
                self._known.update(_identities(call))
                if self._has_replied or call in since:
                    self._unread.append(
                        f"the prompt of span {span.name!r} has a call that no other span shows"
                    )
        results = parts_of(latest, "tool_call_response")
        if len(results) > max(len(since), sum(isinstance(step, ToolCall) for step in self.steps)):
            self._unread.append(f"the prompt of span {span.name!r} has a tool result that answers no call")

    def _note_results(self, heard: list[Body]) -> None:
        """Take tool results from the next model request, for tools whose spans are missing or have no result."""
        for part in reversed(parts_of(heard, "tool_call_response")):
            place = self._places.pop(as_text(part.get("id")), None)
            if place is not None and isinstance(call := self.steps[place], ToolCall):
                self._waiting = [each for each in self._waiting if each[1] != place]
                if call.result is None and call.error is None:
                    self.steps[place] = replace(
                        call, result=parse_if_json(part.get("response", part.get("result")))
                    )

    def _add_tool(self, span: Span) -> None:
        name = as_text(span.get("gen_ai.tool.name"))
        if not name:
            self._unread.append(f"the tool span {span.name!r} has no gen_ai.tool.name")
            return
        args, id = tool_arguments(span), as_text(span.get("gen_ai.tool.call.id"))
        asked, place = self._request_of(name, args, id)
        if asked is None:
            self._known.update(_identities(RequestedCall(id, name, args)))
            self._unrequested[name] += not id
            self._unanswered = None
        if args is None and asked is None:
            self.missing_content = self.missing_content or span.name
        call = ToolCall(
            self.steps[place].turn if asked else self._turn_of(span),
            name,
            asked.args if asked and not isinstance(args, dict) else args,
            at_ms=self._at_ms(span),
            duration_ms=span.duration_ms,
            result=parse_if_json(span.get("gen_ai.tool.call.result", "tool_response")),
            error=span.error,
            declared=not gives_the_answer(name),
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


def _identities(call: RequestedCall) -> list[tuple[str, str]]:
    by_arguments = (call.name, digest(call.args))
    return [(call.name, f"id {call.id}"), by_arguments] if call.id else [by_arguments]


def amount(value: Json) -> float | None:
    """Return a finite number that is not negative as a float, and None for any other value."""
    return float(value) if type(value) in (int, float) and 0 <= value < math.inf else None


def _usage(span: Span) -> Usage | None:
    def tokens(*names: str) -> Json:
        return span.get(*(f"gen_ai.usage.{name}" for name in names))

    given, made = tokens("input_tokens", "prompt_tokens"), tokens("output_tokens", "completion_tokens")
    if span.embeds:
        made = made or 0
    if not (is_count(given) and is_count(made)):
        return None
    read = count(tokens("cache_read.input_tokens", "cache_read_input_tokens"))
    written = count(
        tokens("cache_creation.input_tokens", "cache_write.input_tokens", "cache_creation_input_tokens")
    )
    reasoning = min(count(tokens("reasoning.output_tokens")), made)
    usage = Usage(max(given - read - written, 0), read, written, made - reasoning, reasoning)
    if "seatrial.cost_usd" in span.attributes:  # Seatrial's own zeros are real, as of a refused request.
        return usage
    return if_counted(usage, answered=bool(output_messages(span)))
