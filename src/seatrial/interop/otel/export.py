"""Export a stored run as OpenTelemetry GenAI spans in OTLP JSON."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from seatrial.core.base import Json, as_text
from seatrial.core.run import Run
from seatrial.core.score import Score, Trial
from seatrial.core.trace import ModelCall, ToolCall, Trace
from seatrial.files.output import replacing
from seatrial.files.text import input_error
from seatrial.providers.decoding import mapping, objects
from seatrial.providers.genai import call_part, genai_message, text_message
from seatrial.providers.spans.otlp import Attributes
from seatrial.store.store import Store
from seatrial.verdict.judge.judged import recounter

_START = b'{"resourceSpans"'
_INTERNAL, _CLIENT = 1, 3
_ERROR = 2


@dataclass
class _Span:
    name: str
    attributes: Attributes
    content: Attributes
    """Attributes that are exported only with `--content`."""
    start_ms: float
    end_ms: float
    error: str | None = None
    kind: int = _INTERNAL
    children: list["_Span"] = field(default_factory=list)


def export_spans(store: Store, reference: str, path: Path, content: bool) -> int:
    """Write one trial per line, as the Collector's file exporter does. Returns the number of trials."""
    run = store.find_run(reference)
    suite = store.suite_of(run.id) if content else None
    openings = {case.id: case.text for case in suite.cases} if suite else {}
    if path.exists() and not _holds_spans(path):
        raise input_error(
            path, None, "This is not a file of spans, so it is left alone. Choose another name."
        )
    count = 0
    with replacing(path) as file:
        for trial in map(recounter(store, run), store.trials(run.id)):
            spans = trial_spans(run, trial, openings.get(trial.result.case), content)
            file.write(msgspec.json.encode(spans) + b"\n")
            count += 1
    return count


def _holds_spans(path: Path) -> bool:
    if not (path.is_file() and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        return file.read(len(_START)) in (_START, b"")


def trial_spans(run: Run, trial: Trial, opening: str | None, content: bool) -> Json:
    """Build the export request for one trial. `opening` is the case's input, if known."""
    result, trace = trial.result, trial.trace
    trace_id = _id([run.id, result.case, result.repeat], 32)
    root = _conversation(run, trace) if trace.conversation else _agent(run, trace, opening, 0)
    root.attributes |= {
        "gen_ai.conversation.id": trace_id if trace.conversation else None,
        "seatrial.case": result.case,
        "seatrial.repeat": result.repeat,
        "seatrial.status": result.status,
        "seatrial.score": result.score,
        "seatrial.ending": trace.ending,
        "seatrial.cost_usd": trace.cost_usd,
        "seatrial.unobserved": sorted({gap.subject for gap in trace.gaps}) or None,
        "seatrial.satisfaction": result.satisfaction,
    }
    epoch_ns = int(run.started_at.timestamp() * 1e6) * 1000
    spans = list(_encoded(root, trace_id, "", "root", epoch_ns, content))
    ended = spans[0]["endTimeUnixNano"]
    spans[0]["events"] = [_evaluation(score, ended, content) for score in trial.scores]
    resource = {
        "service.name": run.agent.name,
        "service.version": run.agent.version,
        "seatrial.suite": run.suite,
        "seatrial.run": run.id,
    }
    scopes = [{"scope": {"name": "seatrial"}, "spans": spans}]
    return {"resourceSpans": [{"resource": {"attributes": _listed(resource)}, "scopeSpans": scopes}]}


def _conversation(run: Run, trace: Trace) -> _Span:
    turns: list[_Span] = []
    for turn, part in trace.by_turn():
        turns.append(_agent(run, part, turn.user, turns[-1].end_ms if turns else 0))
    attributes = {"seatrial.latency_ms": trace.latency_ms}
    span = _Span("conversation", attributes, {}, 0, turns[-1].end_ms, children=turns)
    return _with_ending(span, trace)


def _agent(run: Run, trace: Trace, asked: str | None, start_ms: float) -> _Span:
    # A call that was requested but never seen to run appears only in the model's output.
    ran = (step for step in trace.steps if isinstance(step, ModelCall) or step.served or _has_outcome(step))
    steps = [_model(step) if isinstance(step, ModelCall) else _tool(step) for step in ran]
    attributes = {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": run.agent.name,
        "seatrial.latency_ms": trace.latency_ms,
    }
    answer = text_message("assistant", trace.output) | {"finish_reason": "stop"}
    content = {
        "gen_ai.input.messages": None if asked is None else as_text([text_message("user", asked)]),
        "gen_ai.output.messages": as_text([answer]) if trace.ending == "completed" else None,
    }
    end_ms = max([start_ms + (trace.latency_ms or 0) + trace.waited_ms, *(step.end_ms for step in steps)])
    span = _Span(f"invoke_agent {run.agent.name}", attributes, content, start_ms, end_ms, children=steps)
    return _with_ending(span, trace)


def _has_outcome(call: ToolCall) -> bool:
    return call.result is not None or call.error is not None


def _with_ending(span: _Span, trace: Trace) -> _Span:
    if trace.ending != "completed":
        span.error, span.attributes["error.type"] = trace.detail, trace.ending
    return span


def _model(call: ModelCall) -> _Span:
    request, usage = mapping(call.request), call.usage
    operation = "embeddings" if call.api.endswith("embeddings") else "chat"
    model = as_text(request.get("model"))[:200] or call.model
    attributes = {
        "gen_ai.operation.name": operation,
        "gen_ai.provider.name": call.api.partition("-")[0] or None,
        "gen_ai.request.model": model or None,
        "gen_ai.response.model": call.model or None,
        "gen_ai.response.finish_reasons": [call.stop_reason] if call.stop_reason else None,
        "seatrial.cost_usd": call.cost_usd,
        "error.type": None if call.error is None else str(call.status) if call.status >= 400 else "_OTHER",
    }
    if usage:
        attributes |= {
            "gen_ai.usage.input_tokens": usage.total_input,
            "gen_ai.usage.output_tokens": usage.total_output,
            "gen_ai.usage.cache_read.input_tokens": usage.cache_read or None,
            "gen_ai.usage.cache_creation.input_tokens": usage.cache_write or None,
            "gen_ai.usage.reasoning.output_tokens": usage.reasoning or None,
        }
    content = _model_content(call) if operation == "chat" else {}
    name, end_ms = f"{operation} {model}".strip(), call.at_ms + call.duration_ms
    return _Span(name, attributes, content, call.at_ms, end_ms, call.error, _CLIENT)


def _model_content(call: ModelCall) -> Attributes:
    request = mapping(call.request)
    inputs = request.get("messages") or request.get("input")
    messages = (
        [text_message("user", inputs)]
        if isinstance(inputs, str)
        else list(map(genai_message, objects(inputs)))
    )
    system = genai_message({"content": request.get("system") or request.get("instructions")})["parts"]
    said = genai_message({"content": call.text})
    said["finish_reason"] = call.stop_reason or "unknown"
    said["parts"] += [call_part(each.id, each.name, each.args) for each in call.requested]
    return {
        "gen_ai.system_instructions": as_text(system) if system else None,
        "gen_ai.input.messages": as_text(messages) if messages else None,
        "gen_ai.output.messages": as_text([said]),
    }


def _tool(call: ToolCall) -> _Span:
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": call.name,
        "seatrial.tool.rejected": call.rejected or None,
        "seatrial.tool.fault": call.fault,
        "error.type": None if call.error is None else "tool_error",
    }
    content = {
        "gen_ai.tool.call.arguments": as_text(call.args),
        "gen_ai.tool.call.result": None if call.result is None else as_text(call.result),
    }
    end_ms = call.at_ms + call.duration_ms
    return _Span(f"execute_tool {call.name}", attributes, content, call.at_ms, end_ms, call.error)


def _evaluation(score: Score, at_ns: str, content: bool) -> Json:
    attributes = {
        # The brackets hold the phrase that is looked for, which may itself be a secret.
        "gen_ai.evaluation.name": score.check if content else score.check.partition("[")[0],
        "gen_ai.evaluation.score.value": score.value,
        "gen_ai.evaluation.score.label": None if score.status == "errored" else score.status,
        "gen_ai.evaluation.explanation": score.reason if content and score.reason else None,
        "error.type": "errored" if score.status == "errored" else None,
        "seatrial.dimension": score.dimension,
    }
    return {"timeUnixNano": at_ns, "name": "gen_ai.evaluation.result", "attributes": _listed(attributes)}


def _encoded(
    span: _Span, trace_id: str, parent: str, place: str, epoch_ns: int, content: bool
) -> Iterator[Json]:
    span_id = _id([trace_id, place], 16)
    encoded = {
        "traceId": trace_id,
        "spanId": span_id,
        "parentSpanId": parent,
        "name": span.name,
        "kind": span.kind,
        "startTimeUnixNano": str(epoch_ns + round(span.start_ms * 1e6)),
        "endTimeUnixNano": str(epoch_ns + round(span.end_ms * 1e6)),
        "attributes": _listed(span.attributes | span.content if content else span.attributes),
    }
    if span.error is not None:
        encoded["status"] = {"code": _ERROR, "message": span.error if content else ""}
    yield encoded
    for number, child in enumerate(span.children):
        yield from _encoded(child, trace_id, span_id, f"{place}.{number}", epoch_ns, content)


def _id(parts: Json, length: int) -> str:
    """Derive an id that is the same in every export, so that a back end can recognise a repeated trial."""
    return hashlib.sha256(as_text(parts).encode()).hexdigest()[:length]


def _listed(attributes: Attributes) -> list[Json]:
    return [{"key": key, "value": _value(value)} for key, value in attributes.items() if value is not None]


def _value(value: Json) -> Json:
    match value:
        case bool():
            return {"boolValue": value}
        case int():
            return {"intValue": str(value)}
        case float():
            return {"doubleValue": value}
        case list():
            return {"arrayValue": {"values": list(map(_value, value))}}
    return {"stringValue": value}
