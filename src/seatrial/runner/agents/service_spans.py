"""Add what a running service's spans show to a trial's trace. Any sign of a missing span becomes a gap."""

from collections.abc import Sequence

from msgspec.structs import replace

from seatrial.core.base import Json
from seatrial.core.matching.text import letters, searchable
from seatrial.core.trace import Gap, ModelCall, Step, Trace
from seatrial.providers.api import Reply, WireFormat
from seatrial.providers.base import Request
from seatrial.providers.call import Answer
from seatrial.providers.spans.traces import trace_of_spans
from seatrial.providers.upstream import Upstream
from seatrial.runner.agents.span_receiver import SentRequest

_SHORTEST_EXCERPT = 20
_FIX_EXPORT = "Point the service's OTLP exporter at `spans`, and have it continue the request's `traceparent`"


def with_spans(trace: Trace, requests: Sequence[SentRequest], upstream: Upstream) -> Trace:
    """Return the trace with the steps of each request, which is one turn. Totals need all their spans."""
    turns = trace.conversation.turns if trace.conversation else ()
    replies = [turn.reply for turn in turns] or [trace.output]
    steps: list[Step] = []
    starts, gaps, is_whole = [], list(trace.gaps), bool(requests)
    for request, reply in zip(requests, replies, strict=False):
        starts.append(len(steps))
        part, missing = _read(request, reply)
        shift = steps[-1].turn + 1 if steps else 0
        # Each request's clock starts at zero, and order checks compare times.
        start_ms = max((each.at_ms + each.duration_ms for each in steps), default=0)
        steps += (
            replace(_priced(step, upstream), turn=step.turn + shift, at_ms=step.at_ms + start_ms)
            for step in part.steps
        )
        gaps += part.gaps
        if missing:
            is_whole = False
            gaps.append(Gap("transcript", f"The service's spans do not show all its calls: {missing}."))
    trace = replace(trace, steps=tuple(steps), gaps=tuple(dict.fromkeys(gaps)))
    if trace.conversation:
        starts += [len(steps)] * (len(turns) - len(starts))
        spoken = tuple(replace(turn, first_step=start) for turn, start in zip(turns, starts, strict=True))
        trace = replace(trace, conversation=replace(trace.conversation, turns=spoken))
    if not is_whole:
        return trace
    calls = trace.model_calls
    return replace(
        trace,
        cost_usd=_total([each.cost_usd for each in calls]),
        input_tokens=_total([each.usage and each.usage.total_input for each in calls]),
        output_tokens=_total([each.usage and each.usage.total_output for each in calls]),
    )


def _read(request: SentRequest, reply: Json) -> tuple[Trace, str | None]:
    """Return what the request's spans show, and why there may be more."""
    spans = sorted(request.spans.values(), key=lambda span: span.start_ns)
    if not spans:
        return Trace(), request.lost or f"none arrived. {_FIX_EXPORT}"
    if not any(span.kind in ("model", "tool") for span in spans):
        return Trace(), request.lost or "none is of a model or a tool. Instrument the model's client"
    try:
        part, without_content = trace_of_spans(spans, needs_reply=False)
    except ValueError as error:
        return Trace(), str(error).rstrip(".")
    if without_content:
        return part, f"span {without_content!r} has no content. Have the instrumentation record messages"
    orphans = (
        each for each in spans if each.parent not in request.spans and each.parent.lower() != request.parent
    )
    if orphan := next(orphans, None):
        return part, f"the parent of span {orphan.name!r} never arrived. Raise `spans.delay_seconds`"
    if part.ending != "completed":
        return part, part.detail
    if reply is not None and not _accounts_for(part, reply):
        return part, "no model's span holds the answer, so the last ones may be missing"
    return part, request.lost


def _accounts_for(part: Trace, reply: Json) -> bool:
    """Whether the answer is what the last model wrote, holds it, or is a part of it."""
    answer = letters(searchable(reply))
    written = [part.output, *(call.text for call in part.model_calls[-1:])]
    for text in filter(None, (letters(searchable(each)) for each in written)):
        shorter, longer = sorted((text, answer), key=len)
        # A label from an early call may be in the answer by chance.
        if shorter in longer and len(shorter) >= min(_SHORTEST_EXCERPT, len(longer) / 2):
            return bool(part.model_calls)
    return False


def _priced(step: Step, upstream: Upstream) -> Step:
    """Price a model call by its tokens, as the gateway would, and count it towards the run's budget."""
    if not isinstance(step, ModelCall):
        return step
    providers = upstream.providers
    provider = providers.get(step.api.partition(".")[0].lower()) or providers["openai"]
    error = None if step.error is None else {"message": step.error}
    answer = Answer(200, {}, b"", Reply(step.model, usage=step.usage, raw_usage={}, error=error))
    provider.charge(Request(provider.api, WireFormat("span"), step.model, "", {}, "", {}), answer)
    return step if answer.cost_usd is None else replace(step, cost_usd=answer.cost_usd)


def _total(parts: list[Json]) -> Json:
    return None if None in parts else sum(parts)
