"""The model and tool spans of one trial as its steps, with each tool call once."""

import math

from msgspec.structs import replace

from seatrial.core.base import Json, as_text
from seatrial.core.trace import ModelCall, RequestedCall, Step, ToolCall, Usage
from seatrial.interop.otel.content import calls_in, heard_in, parts_of, said_in, text_in
from seatrial.interop.otel.otlp import Span
from seatrial.interop.result_import.rows import data_of
from seatrial.providers.decoding import count, is_count


class Steps:
    def __init__(self, start_ns: int) -> None:
        self.steps: list[Step] = []
        self.gap: str | None = None
        """The first span whose content was not recorded."""
        self._start_ns = start_ns
        self._turn = -1
        self._turn_ends_ns = 0
        self._waiting: list[tuple[RequestedCall, int]] = []
        """Each call that a model asked for and no span has run yet, with its place."""
        self._places: dict[str, int] = {}

    def add(self, span: Span) -> None:
        if span.kind == "model":
            self._add_model(span)
        else:
            self._add_tool(span)

    def _add_model(self, span: Span) -> None:
        said = said_in(span)
        text, requested = text_in(said), calls_in(said)
        if text is None and span.error is None and span.get("gen_ai.operation.name") != "embeddings":
            self.gap = self.gap or span.name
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
                cost_usd=amount(span.get("seatrial.cost_usd", "operation.cost", "gen_ai.usage.cost")),
                error=span.error,
            )
        )
        for call in requested:
            self._waiting.append((call, len(self.steps)))
            self._places[call.id] = len(self.steps)
            self.steps.append(ToolCall(turn, call.name, call.args, self._at_ms(span), served=False))

    def _note_results(self, span: Span) -> None:
        """Where tools have no spans, or spans with no result, the next request shows what they gave."""
        for part in reversed(parts_of(heard_in(span), "tool_call_response")):
            place = self._places.pop(as_text(part.get("id")), None)
            if place is not None and isinstance(call := self.steps[place], ToolCall):
                self._waiting = [each for each in self._waiting if each[1] != place]
                if call.result is None and call.error is None:
                    self.steps[place] = replace(
                        call, result=data_of(part.get("response", part.get("result")))
                    )

    def _add_tool(self, span: Span) -> None:
        name = as_text(span.get("gen_ai.tool.name", "traceloop.entity.name"))
        if not name:
            raise ValueError(f"The tool span {span.name!r} has no gen_ai.tool.name.")
        args = data_of(span.get("gen_ai.tool.call.arguments", "tool_arguments"))
        asked, place = self._request_of(name, args, span.get("gen_ai.tool.call.id"))
        if args is None and asked is None:
            self.gap = self.gap or span.name
        call = ToolCall(
            self.steps[place].turn if asked else self._turn_of(span),
            name,
            asked.args if asked and args is None else args,
            at_ms=self._at_ms(span),
            duration_ms=span.duration_ms,
            result=data_of(span.get("gen_ai.tool.call.result", "tool_response")),
            error=span.error,
            rejected=span.get("seatrial.tool.rejected") is True,
            fault=as_text(span.get("seatrial.tool.fault")) or None,
        )
        self.steps[place : place + 1] = [call]

    def _request_of(self, name: str, args: Json, id: Json) -> tuple[RequestedCall | None, int]:
        """The request that a tool span answers, and the call's place among the steps."""
        named = [each for each in self._waiting if each[0].name == name]
        if not named:
            return None, len(self.steps)
        found = max(
            named, key=lambda each: (each[0].id == id, each[0].args == args, self.steps[each[1]].turn)
        )
        self._waiting.remove(found)
        return found

    def _turn_of(self, span: Span) -> int:
        """Spans that overlap were made in parallel, and share a turn."""
        if self._turn >= 0 and span.start_ns < self._turn_ends_ns and span.kind == "tool":
            self._turn_ends_ns = min(self._turn_ends_ns, span.end_ns)
        else:
            self._turn += 1
            self._turn_ends_ns = span.end_ns if span.kind == "tool" else 0
        return self._turn

    def _at_ms(self, span: Span) -> float:
        return (span.start_ns - self._start_ns) / 1e6


def amount(value: Json) -> float | None:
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
