"""Convert the spans of one trial to a `Trace`."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import get_args

from msgspec.structs import replace

from seatrial.core.base import Json, as_text
from seatrial.core.trace import Conversation, Ending, Gap, Observation, SpokenTurn, Trace, unread_call
from seatrial.providers.api import Body
from seatrial.providers.spans.duplicates import distinct_calls
from seatrial.providers.spans.messages import (
    calls_in,
    input_messages,
    output_messages,
    since_question,
    text_in,
)
from seatrial.providers.spans.otlp import Span
from seatrial.providers.spans.steps import StepBuilder, amount

_RECORD_CALLS = "Have the instrumentation record each call's name and arguments."
ENDS_EARLY = "the spans end before the agent answered"
_MAX_DEPTH = 1000


@dataclass
class _Turn:
    agent: Span | None
    work: list[Span] = field(default_factory=list)
    subagents: list[Span] = field(default_factory=list)
    within: dict[Span, tuple[str, ...]] = field(default_factory=dict)
    """The names of the sub-agents above each span of the work."""

    @property
    def spans(self) -> list[Span]:
        return [self.agent, *self.work] if self.agent else self.work

    @property
    def chats(self) -> list[Span]:
        return [span for span in self.work if span.kind == "model" and not span.embeds]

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
    def earlier_texts(self) -> list[str]:
        """Return what else the user may have seen. If the agent does not state its reply, any model's text may be."""
        if self.agent and (said := output_messages(self.agent)):
            texts = [text_in([each]) for each in since_question(said)[:-1] if each["role"] != "tool"]
        elif self.agent and self.agent.get("final_result") is not None:
            texts = []
        else:
            texts = [text_in(output_messages(each)) for each in self.chats[:-1]]
        return list(filter(None, texts))

    @property
    def error(self) -> str | None:
        if self.agent:
            return self.agent.error
        if self.chats and self.chats[-1].error is None and calls_in(output_messages(self.chats[-1])):
            return ENDS_EARLY
        return self.chats[-1].error if self.chats else None

    @property
    def latency_ms(self) -> float:
        stated = amount(self.agent.get("seatrial.latency_ms")) if self.agent else None
        spent = (max(each.end_ns for each in self.spans) - min(each.start_ns for each in self.spans)) / 1e6
        return max(spent, 0) if stated is None else stated


def trace_of_spans(spans: Sequence[Span], *, needs_reply: bool = True) -> tuple[Trace, str | None]:
    """Return the trace, and the name of the first span whose content was not recorded.

    If there is such a span, the trace has only its totals.
    """
    steps, turns, spoken = StepBuilder(spans[0].start_ns), _turns(spans), []
    for turn in turns:
        first_step, reply = len(steps.steps), turn.reply
        for span in turn.work:
            before = len(steps.steps)
            steps.add(span)
            if agents := turn.within.get(span):
                steps.steps[before:] = [replace(each, agents=agents) for each in steps.steps[before:]]
        for span in filter(None, [*turn.subagents, turn.agent]):
            steps.add_repeated(span)
        steps.mark_shown(turn.earlier_texts, first_step)
        if needs_reply and reply is None and not turn.error:
            steps.missing_content = steps.missing_content or turn.spans[0].name
        spoken.append(SpokenTurn(turn.asked, first_step, reply, reply is not None, turn.latency_ms))
    ours = next((span for span in spans if span.get("seatrial.ending") in get_args(Ending)), None)
    error = ours.error if ours else next(filter(None, (turn.error for turn in turns)), None)
    # A span's error does not say whether the agent or its provider was to blame.
    ending: Ending = ours.get("seatrial.ending") if ours else "platform" if error else "completed"
    signs = steps.unread_calls(span for span in spans if not span.kind)
    gaps = [unread_call(sign, _RECORD_CALLS) for sign in signs[:1]]
    calls = Trace(steps=tuple(steps.steps)).model_calls
    trace = Trace(
        output=None if steps.missing_content else spoken[-1].reply,
        ending=ending,
        detail=error or "",
        steps=() if steps.missing_content else tuple(steps.steps),
        latency_ms=sum(turn.latency_ms or 0 for turn in spoken),
        cost_usd=amount(ours.get("seatrial.cost_usd")) if ours else _total([each.cost_usd for each in calls]),
        input_tokens=_total([each.usage and each.usage.total_input for each in calls]),
        output_tokens=_total([each.usage and each.usage.total_output for each in calls]),
        conversation=Conversation(tuple(spoken)) if len(spoken) > 1 and not steps.missing_content else None,
        gaps=(*gaps, *_exported_gaps(ours)),
    )
    return trace, steps.missing_content


def opening_of(spans: Sequence[Span]) -> list[Body]:
    """Return the first question, after the earlier messages that came with it, as chat messages of text."""
    first = next((span for span in _turns(spans)[0].spans if _user_texts(span)), None)
    heard = input_messages(first) if first else []
    said = heard[: len(heard) - len(since_question(heard))]
    texts = ((each["role"], text_in([each])) for each in said if each["role"] in ("user", "assistant"))
    return [{"role": role, "content": text} for role, text in texts if text]


def _exported_gaps(root: Span | None) -> list[Gap]:
    subjects = root.get("seatrial.unobserved") if root else None
    return [
        Gap(subject, f"the exported trial could not observe its {subject}. See that run's report.")
        for subject in get_args(Observation)
        if isinstance(subjects, list) and subject in subjects
    ]


def _turns(spans: Sequence[Span]) -> list[_Turn]:
    """Split spans into turns: one per outermost agent span or, with none, one per new user message."""
    by_id = {(span.trace, span.id): span for span in spans}
    above = {span: list(_ancestors(span, by_id)) for span in spans if span.kind}
    agents = [span for span, others in above.items() if span.kind == "agent" and not others]
    if len(agents) > 1:
        busy = {others[-1] for others in above.values() if others}
        agents = [span for span in agents if span in busy or not _only_relays(span, agents)]
    work = distinct_calls(above)
    if not agents:
        nested = {
            (span.trace, span.id)
            for span, others in above.items()
            if any(each.kind == "tool" for each in others)
        }
        return _split_by_user(work, nested)
    turns = {span: _Turn(span) for span in agents}
    starts = [span.start_ns for span in agents]
    for span in [*work, *(span for span, others in above.items() if span.kind == "agent" and others)]:
        others = above[by_id[span.trace, span.id]]
        latest = agents[max(bisect_right(starts, span.start_ns) - 1, 0)]
        turn = turns[others[-1] if others and others[-1] in turns else latest]
        (turn.subagents if span.kind == "agent" else turn.work).append(span)
        inner = (each for each in others[::-1] if each.kind == "agent" and each is not turn.agent)
        turn.within[span] = tuple(as_text(each.get("gen_ai.agent.name") or each.name) for each in inner)
    return list(turns.values())


def _only_relays(span: Span, agents: list[Span]) -> bool:
    """Whether it is a gateway's empty span around an agent's, with the link between them missing."""
    return not (span.error or input_messages(span) or output_messages(span)) and any(
        each.trace == span.trace and span.start_ns < each.start_ns and each.end_ns < span.end_ns
        for each in agents
    )


def _ancestors(span: Span, by_id: dict[tuple[str, str], Span]) -> Iterator[Span]:
    """Yield a span's GenAI ancestors, nearest first."""
    for _ in range(_MAX_DEPTH):
        if (parent := by_id.get((span.trace, span.parent))) is None:
            return
        span = parent
        if span.kind:
            yield span
    raise ValueError(f"Spans are nested over {_MAX_DEPTH:,} deep, or in a circle.")


def _split_by_user(work: list[Span], nested: set[tuple[str, str]]) -> list[_Turn]:
    """`nested` are the spans inside a tool call. A sub-agent's prompt is no message of the user's."""
    turns: list[_Turn] = []
    latest: list[str] = []
    for span in work:
        said = [] if (span.trace, span.id) in nested else _user_texts(span)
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
