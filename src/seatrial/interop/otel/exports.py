"""Convert the exports of Jaeger, Langfuse and LangSmith, and the SDKs' own lists of spans, to spans."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

from msgspec.structs import replace

from seatrial.core.base import Json, as_text
from seatrial.files.scalars import shown
from seatrial.providers.api import Body
from seatrial.providers.decoding import mapping, objects, parse_if_json, text
from seatrial.providers.spans.dialects import exchange, python_literal, translated
from seatrial.providers.spans.otlp import Attributes, Span, kind_of, spans_in
from seatrial.providers.spans.payloads import messages_in

Records = Iterable[tuple[int | None, Body]]
"""Each object of a file, after its line."""

_OPERATION, _CONVERSATION = "gen_ai.operation.name", "gen_ai.conversation.id"
_THREADS = ("thread_id", "session_id", "conversation_id")


class SpanFormat(NamedTuple):
    name: str
    read: Callable[[Records], Iterator[Span]]


def span_format(record: Body) -> SpanFormat | None:
    """Recognise a file of spans by its first record."""
    keys = record.keys()
    if keys & {"resourceSpans", "resourceLogs", "resourceMetrics", "batches"}:
        return SpanFormat("Tempo" if "batches" in keys else "otel", _otlp)
    if {"traceID", "spans"} <= keys:
        return SpanFormat("Jaeger", _jaeger)
    if "observations" in keys or {"traceId", "type", "startTime"} <= keys:
        return SpanFormat("Langfuse", _langfuse)
    if "id" in keys and ("run_type" in keys or record.get("operation") in ("post", "patch")):
        return SpanFormat("LangSmith", _langsmith)
    if "attributes" in keys and keys & {"span_id", "spanId", "spanContext", "_spanContext", "context"}:
        return SpanFormat("spans", _listed)
    return None


def _span(
    ids: tuple[Json, Json, Json],
    name: Json,
    times: tuple[Json, Json],
    attributes: Attributes,
    error: Json,
    line: int | None,
    scope: Json = "",
) -> Span:
    trace, id, parent = map(as_text, ids)
    if not (trace and id):
        raise ValueError(f"The span {shown(name)} has no id, or none of its trace. Export it again.")
    start, end = (_nanoseconds(each) for each in (times[0], times[1] or times[0]))
    known = translated(attributes)
    failure = as_text(error or known.get("error.type")) or None
    return Span(
        trace, id, parent, as_text(name), kind_of(known), start, end, known, [], failure, line, as_text(scope)
    )


def _nanoseconds(time: Json) -> int:
    match time:
        case int():
            return time
        case float() if time.is_integer():
            return int(time)
        case [seconds, rest]:
            return _nanoseconds(seconds) * 10**9 + _nanoseconds(rest)
        case str():
            with suppress(ValueError, OverflowError):
                if time.isdecimal():
                    return int(time)
                moment = datetime.fromisoformat(time)
                return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1e6) * 1000
    raise ValueError(f"A span has the time {shown(time)}, which is no date or whole number. Export it again.")


def _otlp(records: Records) -> Iterator[Span]:
    return (span for line, request in records for span in spans_in(as_text(request), line))


def _jaeger(records: Records) -> Iterator[Span]:
    def tags(listed: Json) -> Attributes:
        return {text(each.get("key")): each.get("value") for each in objects(listed)}

    for line, trace in records:
        for span in objects(trace.get("spans")):
            process = mapping(mapping(trace.get("processes")).get(text(span.get("processID"))))
            own = tags(process.get("tags")) | tags(span.get("tags"))
            if isinstance(reasons := own.get("gen_ai.response.finish_reasons"), str):
                own["gen_ai.response.finish_reasons"] = parse_if_json(reasons)  # Jaeger has no lists.
            parent = next((each.get("spanID") for each in objects(span.get("references"))), "")
            start = _nanoseconds(span.get("startTime")) * 1000
            times = (start, start + _nanoseconds(span.get("duration", 0)) * 1000)
            failed = own.get("error") in (True, "true") or own.get("otel.status_code") == "ERROR"
            error = failed and (own.get("otel.status_description") or "it failed")
            ids = (span.get("traceID"), span.get("spanID"), parent)
            made = _span(ids, span.get("operationName"), times, own, error, line, own.get("otel.scope.name"))
            logged = (tags(each.get("fields")) for each in objects(span.get("logs")))
            yield replace(made, events=[(text(each.get("event")), each) for each in logged])


def _listed(records: Records) -> Iterator[Span]:
    """Vercel's inner spans may come with no parent. Each goes to the outer span that ends next and covers it."""
    orphans: list[Span] = []
    for line, record in records:
        span = _listed_span(record, line)
        operation = text(span.get("ai.operationId"))
        if not span.parent and (operation.count(".") > 1 or operation == "ai.toolCall"):
            orphans.append(span)
            continue
        if operation and orphans:
            inside = [
                each for each in orphans if span.start_ns <= each.start_ns <= each.end_ns <= span.end_ns
            ]
            orphans = [each for each in orphans if each not in inside]
            yield from (replace(each, trace=span.trace, parent=span.id) for each in inside)
        yield span
    yield from orphans


def _listed_span(record: Body, line: int | None) -> Span:
    context = mapping(_first(record, "spanContext", "_spanContext", "context"))
    fields, status = record | context, mapping(record.get("status"))
    parent = _first(record, "parent_span_id", "parent_id", "parentSpanId", "parentId")
    ids = (
        _first(fields, "trace_id", "traceId"),
        _first(fields, "span_id", "spanId"),
        parent or mapping(record.get("parentSpanContext")).get("spanId"),
    )
    times = (_first(record, "start_time", "startTime"), _first(record, "end_time", "endTime"))
    failed = (_first(status, "code", "status_code") or record.get("status_code")) in (2, "ERROR")
    error = failed and (_first(status, "message", "description") or "it failed")
    scope = mapping(_first(record, "scope", "instrumentationScope")).get("name")
    span = _span(ids, record.get("name"), times, mapping(record.get("attributes")), error, line, scope)
    events = [
        (text(each.get("name")), mapping(each.get("attributes"))) for each in objects(record.get("events"))
    ]
    return replace(span, events=events)


def _first(holder: Body, *keys: str) -> Any:
    return next((holder[key] for key in keys if holder.get(key)), None)


def _langfuse(records: Records) -> Iterator[Span]:
    for line, record in records:
        trace = mapping(record.get("trace")) or record
        observations = objects(record["observations"]) if "observations" in record else [record]
        if record.get("observations") and not observations:
            raise ValueError("This Langfuse trace has only the ids of its observations. Export those too.")
        for each in observations:
            metadata = mapping(parse_if_json(each.get("metadata")))
            kind = {"GENERATION": "llm", "TOOL": "tool"}.get(text(each.get("type")), "")
            parent = each.get("parentObservationId")
            own = _step(kind, each.get("name"), each.get("input"), each.get("output"), is_root=not parent)
            call_id = mapping(metadata.get("attributes")).get("ai.toolCall.id")
            usage = mapping(each.get("usageDetails"))
            own = _own(mapping(parse_if_json(trace.get("metadata"))) | metadata) | own
            own |= {
                _CONVERSATION: trace.get("sessionId") or own[_CONVERSATION],
                "gen_ai.tool.call.id": own.get("gen_ai.tool.call.id") or call_id,
                "gen_ai.response.model": each.get("model"),
                "gen_ai.usage.input_tokens": each.get("inputUsage", usage.get("input")),
                "gen_ai.usage.output_tokens": each.get("outputUsage", usage.get("output")),
                "gen_ai.usage.cost": _first(each, "totalCost", "calculatedTotalCost"),
            }
            error = each.get("level") == "ERROR" and (each.get("statusMessage") or "it failed")
            ids = (each.get("traceId") or trace.get("id"), each.get("id"), parent)
            yield _span(ids, each.get("name"), (each.get("startTime"), each.get("endTime")), own, error, line)


def _langsmith(records: Records) -> Iterator[Span]:
    """The SDK sends a run in two halves, `post` and `patch`. The API gives it whole, with any `child_runs`."""
    halves: dict[str, tuple[int | None, Body]] = {}
    for line, record in records:
        id, run = as_text(record.get("id")), {key: each for key, each in record.items() if each is not None}
        if id in halves:
            other = halves.pop(id)[1]
            yield from _runs(other | run if run.get("operation") == "patch" else run | other, line)
        elif "operation" in run:
            halves[id] = line, run
        else:
            yield from _runs(run, line)
    for line, run in halves.values():
        yield from _runs(run, line)


def _runs(run: Body, line: int | None) -> Iterator[Span]:
    metadata, parent = mapping(mapping(run.get("extra")).get("metadata")), run.get("parent_run_id")
    kind, given, output = text(run.get("run_type")), run.get("inputs"), run.get("outputs")
    if kind == "tool" and mapping(output).keys() == {"output"}:
        output = mapping(output)["output"]
    own = _own(metadata) | _step(kind, run.get("name"), given, output, is_root=not parent)
    reply: Body = next(iter(own.get("gen_ai.output.messages") or ()), {})
    usage = mapping(reply.get("usage_metadata"))
    own |= {
        "gen_ai.response.model": metadata.get("ls_model_name"),
        "gen_ai.usage.input_tokens": run.get("prompt_tokens", usage.get("input_tokens")),
        "gen_ai.usage.output_tokens": run.get("completion_tokens", usage.get("output_tokens")),
    }
    ids = (run.get("trace_id") or (not parent and run.get("id")) or None, run.get("id"), parent)
    yield _span(
        ids, run.get("name"), (run.get("start_time"), run.get("end_time")), own, run.get("error"), line
    )
    for child in objects(run.get("child_runs")):
        yield from _runs({"trace_id": ids[0], "parent_run_id": ids[1]} | child, line)


def _own(metadata: Body) -> Attributes:
    """Keep the user's own metadata, which may name the case."""
    plain = {key: each for key, each in metadata.items() if isinstance(each, str | int)}
    return plain | {_CONVERSATION: _first(metadata, *_THREADS)}


def _step(kind: str, name: Json, given: Json, output: Json, *, is_root: bool) -> Attributes:
    """Describe a model call, a tool call, or the outermost step, which has what the user really asked."""
    if kind == "llm":
        return {_OPERATION: "chat"} | exchange(given, output)
    result = parse_if_json(output)
    message = mapping(mapping(result).get("kwargs")) or mapping(result)
    call_id = message.get("tool_call_id") if "content" in message else None
    if kind == "tool" or call_id:
        return {
            _OPERATION: "execute_tool",
            "gen_ai.tool.name": name,
            "gen_ai.tool.call.id": call_id,
            "gen_ai.tool.call.arguments": _arguments(parse_if_json(given)),
            "gen_ai.tool.call.result": message["content"] if call_id else result,
        }
    asked = messages_in(given, "user") if is_root else []
    if not any(each.get("role") == "user" for each in asked):
        return {}
    said = messages_in(output, "assistant") if isinstance(result, str) else []
    return {_OPERATION: "invoke_agent", "gen_ai.input.messages": asked, "gen_ai.output.messages": said}


def _arguments(given: Json) -> Json:
    """LangChain logs `str(arguments)`, and a decorator logs `args` and `kwargs`."""
    match given:
        case {"input": str(written)} if len(given) == 1 and written.startswith("{"):
            return python_literal(written)
        case {"args": list(unnamed), "kwargs": dict(named)} if len(given) == 2:
            return [unnamed, named] if unnamed else named
        case str():
            return python_literal(given)
    return given
