"""The spans of one trial as its trace."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import get_args

from seatrial.core.base import Json, as_text
from seatrial.core.trace import Conversation, Ending, SpokenTurn, Trace
from seatrial.interop.otel.content import calls_in, heard_in, said_in, text_in
from seatrial.interop.otel.otlp import Span
from seatrial.interop.otel.steps import Steps, amount

_DEEPEST = 1000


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
        """None where it was not recorded."""
        if self.agent and (said := said_in(self.agent)):
            return text_in(said[-1:])
        if self.agent and (final := self.agent.get("final_result")) is not None:
            return final
        return text_in(said_in(self.chats[-1])) if self.chats else None

    @property
    def error(self) -> str | None:
        if self.agent:
            return self.agent.error
        if self.chats and self.chats[-1].error is None and calls_in(said_in(self.chats[-1])):
            return "the spans end before the agent answered"
        return self.chats[-1].error if self.chats else None

    @property
    def latency_ms(self) -> float:
        stated = amount(self.agent.get("seatrial.latency_ms")) if self.agent else None
        spent = (max(each.end_ns for each in self.spans) - min(each.start_ns for each in self.spans)) / 1e6
        return max(spent, 0) if stated is None else stated


def trace_of_spans(spans: Sequence[Span]) -> tuple[Trace, str | None]:
    """The trace, and the first span whose content is missing. With one, the trace has only its totals."""
    steps, turns, spoken = Steps(spans[0].start_ns), _turns(spans), []
    for turn in turns:
        first_step, reply = len(steps.steps), turn.reply
        for span in turn.work:
            steps.add(span)
        if reply is None and not turn.error:
            steps.gap = steps.gap or turn.spans[0].name
        spoken.append(SpokenTurn(turn.asked, first_step, reply, reply is not None, turn.latency_ms))
    ours = next((span for span in spans if span.get("seatrial.ending") in get_args(Ending)), None)
    error = ours.error if ours else next(filter(None, (turn.error for turn in turns)), None)
    # A span's error does not say whether the agent or its provider was to blame.
    ending: Ending = ours.get("seatrial.ending") if ours else "platform" if error else "completed"
    calls = Trace(steps=tuple(steps.steps)).model_calls
    trace = Trace(
        output=None if steps.gap else spoken[-1].reply,
        ending=ending,
        detail=error or "",
        steps=() if steps.gap else tuple(steps.steps),
        latency_ms=sum(turn.latency_ms or 0 for turn in spoken),
        cost_usd=amount(ours.get("seatrial.cost_usd")) if ours else _total([each.cost_usd for each in calls]),
        input_tokens=_total([each.usage and each.usage.total_input for each in calls]),
        output_tokens=_total([each.usage and each.usage.total_output for each in calls]),
        conversation=Conversation(tuple(spoken)) if len(spoken) > 1 and not steps.gap else None,
    )
    return trace, steps.gap


def _turns(spans: Sequence[Span]) -> list[_Turn]:
    """Each outermost agent span is a turn. With none, a turn starts where the user has said more."""
    by_id = {(span.trace, span.id): span for span in spans}
    above = {span: list(_ancestors(span, by_id)) for span in spans if span.kind}
    agents = [span for span, others in above.items() if span.kind == "agent" and not others]
    work = [span for span, others in above.items() if span.kind != "agent" and not _is_echo(span, others)]
    if not agents:
        return _split_by_user(work)
    turns = {span: _Turn(span) for span in agents}
    starts = [span.start_ns for span in agents]
    for span in work:
        latest = agents[max(bisect_right(starts, span.start_ns) - 1, 0)]
        turns[above[span][-1] if above[span] and above[span][-1] in turns else latest].work.append(span)
    return list(turns.values())


def _ancestors(span: Span, by_id: dict[tuple[str, str], Span]) -> Iterator[Span]:
    """Its GenAI ancestors, nearest first."""
    for _ in range(_DEEPEST):
        if (parent := by_id.get((span.trace, span.parent))) is None:
            return
        span = parent
        if span.kind:
            yield span
    raise ValueError(f"Spans are nested over {_DEEPEST:,} deep, or in a circle.")


def _is_echo(span: Span, above: list[Span]) -> bool:
    """A framework and the SDK under it may each make a span of the same call."""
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
    texts = (text_in([message]) for message in heard_in(span) if message["role"] == "user")
    return [as_text(text) for text in texts if text]


def _total(parts: list[Json]) -> Json:
    """Spans show the calls that were instrumented, so having none does not mean zero."""
    return sum(parts) if parts and None not in parts else None
