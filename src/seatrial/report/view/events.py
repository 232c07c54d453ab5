"""Turn a trace into the list of events that a person reads: messages, calls, files and logs."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from seatrial.core.base import Json
from seatrial.core.case import Case
from seatrial.core.score import Score
from seatrial.core.trace import Event as SandboxEvent
from seatrial.core.trace import ModelCall, Step, ToolCall, Trace
from seatrial.core.workspace import WorkspaceRecord
from seatrial.report.view.excerpts import Quote
from seatrial.report.view.nesting import agents_of
from seatrial.report.view.values import Style, joined, without_attachments

Kind = Literal["system", "user", "agent", "model", "tool", "sandbox", "ending", "file", "log"]

_ROLES: dict[str, Kind] = {"system": "system", "developer": "system", "user": "user", "assistant": "agent"}


@dataclass(eq=False)
class Event:
    kind: Kind
    title: str
    parts: dict[str, Json]
    """What was said, sent and returned, by name."""
    step: Step | None = None
    turn: int = 0
    """The turn of the conversation, counted from 1. 0 for what the case gave, and for what came after the end."""
    number: int = 0
    agents: tuple[str, ...] = ()
    """The sub-agents that it is inside, outermost first."""
    failed_checks: list[Score] = field(default_factory=list)
    quotes: list[Quote] = field(default_factory=list)

    @property
    def role(self) -> tuple[Kind, str]:
        """Events with the same role can be compared word by word."""
        return self.kind, self.title if self.kind in ("tool", "file", "log") else ""

    @property
    def is_failing(self) -> bool:
        return bool(self.failed_checks) or self.kind == "ending" or "Error" in self.parts

    def content(self, part: str) -> tuple[Json, list[str]]:
        """Return a part with a mark in place of each attachment, and the attachments' URLs."""
        value, attachments = without_attachments(self.parts[part])
        return value if part else joined(value), attachments


def style_of(event: Event, part: str) -> Style:
    return "message" if event.kind in ("system", "user", "agent", "model") and not part else "data"


def events_of(trace: Trace, case: Case | None) -> list[Event]:
    events = [_message(each) for each in (case.messages_sent if case else ())]
    calls = trace.model_calls
    if calls and all(call.is_from_transcript for call in calls):
        told = list(_transcript(trace))
        events = _not_repeated(events, told) + told
    else:
        events += _recorded(trace, case)
    events += _after_the_end(trace)
    agents = dict(zip(map(id, trace.steps), agents_of(trace.steps), strict=True))
    for number, event in enumerate(events):
        event.number, event.agents = number, agents.get(id(event.step), ())
    return events


def _recorded(trace: Trace, case: Case | None) -> Iterator[Event]:
    for number, (turn, part) in enumerate(trace.by_turn(), 1):
        if number > 1 or not case or case.user_opens:
            yield Event("user", "Simulated user" if turn.simulated else "User", {"": turn.user}, turn=number)
        yield from (_step(each, part, number) for each in part.steps_and_events())
        if turn.answered:
            yield Event("agent", "Agent", {"": turn.reply}, turn=number)
    turns = trace.conversation.turns if trace.conversation else ()
    if not turns:
        yield from (_step(each, trace, 1) for each in trace.steps_and_events())
    if (
        trace.ending == "completed"
        and trace.output is not None
        and not (turns and turns[-1].reply == trace.output)
    ):
        yield Event("agent", "Answer", {"": trace.output}, turn=len(turns) or 1)


def _not_repeated(given: list[Event], told: list[Event]) -> list[Event]:
    """Return the case's messages, less those that the transcript has up to its user's first."""
    first = next((at for at, each in enumerate(told) if each.kind == "user"), 0)
    opening = [(each.kind, each.parts) for each in told[: first + 1]]
    return [each for each in given if (each.kind, each.parts) not in opening]


def _transcript(trace: Trace) -> Iterator[Event]:
    """Read an imported transcript from its steps, which hold every message. Its turns only join them."""
    turn = 1
    for step in trace.steps:
        if isinstance(step, ToolCall):
            yield _step(step, trace, turn)
            continue
        heard = [_message(each) for each in step.heard]
        if step is not trace.steps[0] and any(each.kind == "user" for each in heard):
            turn += 1
        for event in heard:
            event.turn = turn
            yield event
        if step.text:
            yield Event("agent", "Agent", {"": step.text}, step, turn)
    said = {line for call in trace.model_calls for line in call.text.split("\n\n")}
    if trace.ending == "completed" and trace.text and not said.issuperset(trace.text.split("\n\n")):
        yield Event("agent", "Answer", {"": trace.output}, turn=turn)
    if trace.closing:
        yield Event("user", "User", {"": trace.closing})


def _after_the_end(trace: Trace) -> Iterator[Event]:
    if trace.ending != "completed":
        yield Event("ending", trace.ending, {"": trace.detail})
    record = trace.workspace or WorkspaceRecord()
    for change in record.changes:
        yield Event("file", change.summary, {"": change.diff} if change.diff else {})
    if result := trace.verification:
        yield Event("log", f"Verifier {result.status}", {"": result.report})
    if unseen := list(filter(None, [*(gap.reason for gap in trace.gaps), record.unshown])):
        yield Event("sandbox", "Not seen", {"": "\n".join(unseen)})
    if trace.log:
        yield Event("log", "Printed", {"": trace.log})


def _step(step: Step | SandboxEvent, trace: Trace, turn: int) -> Event:
    if isinstance(step, ToolCall):
        outcome = {"Result": step.result} if step.error is None else {"Error": step.error}
        if not (step.served or step.watched) and outcome == {"Result": None}:
            outcome = {}  # No result was seen, which is not the same as null.
        return Event("tool", step.name, {"Arguments": step.args, **outcome}, step, turn)
    if not isinstance(step, ModelCall):
        return Event("sandbox", step.kind.capitalize(), {"": step.summary}, turn=turn)
    is_answer = trace.ending == "completed" and step is trace.steps[-1] and step.text == trace.output
    parts = {"": "" if is_answer else step.text, "Error": step.error}
    return Event(
        "model", step.model or "Model", {name: part for name, part in parts.items() if part}, step, turn
    )


def _message(message: dict[str, Json]) -> Event:
    role = str(message.get("role"))
    calls = {"Tool calls": message["tool_calls"]} if message.get("tool_calls") else {}
    said = {} if calls and not message.get("content") else {"": message.get("content")}
    return Event(_ROLES.get(role, "log"), "Agent" if role == "assistant" else role.capitalize(), said | calls)
