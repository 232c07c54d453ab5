"""Turn a trial into a list of events, and find where two trials first differ."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Literal, NamedTuple

from seatrial.core.base import Json, digest
from seatrial.core.case import Case
from seatrial.core.score import Score, Trial, call_key
from seatrial.core.trace import ModelCall, Step, ToolCall, Trace
from seatrial.core.workspace import WorkspaceRecord

Kind = Literal["system", "user", "agent", "model", "tool", "sandbox", "ending", "file", "log"]
_EventFields = tuple[Kind, str, dict[str, Json], Step | None]

_ROLES: dict[str, Kind] = {"system": "system", "developer": "system", "user": "user"}
_AFTER_CALLS: dict[Literal["file", "message"], tuple[Kind, ...]] = {
    "file": ("file",),
    "message": ("system", "user", "agent", "ending"),
}


@dataclass(frozen=True)
class Event:
    number: int
    kind: Kind
    title: str
    parts: dict[str, Json]
    """What was said, sent and returned, by name."""
    step: Step | None
    failed_checks: Sequence[Score]
    """The failed checks that name this call."""


class Divergence(NamedTuple):
    why: Literal["call", "result", "file", "message"]
    baseline: int
    """The number of each side's first event that differs; past the last, where one side has no more."""
    candidate: int


def events_of(trial: Trial, case: Case | None) -> list[Event]:
    checks_by_call: dict[str, list[Score]] = defaultdict(list)
    for score in trial.scores:
        if score.call:
            checks_by_call[score.call].append(score)
    return [
        Event(number, kind, title, parts, step, _take(checks_by_call, step) if checks_by_call else ())
        for number, (kind, title, parts, step) in enumerate(_event_fields(trial.trace, case))
    ]


def divergence(baseline: Sequence[Event], candidate: Sequence[Event]) -> Divergence | None:
    """Find the first tool call or file that differs. Messages nearly always differ, so they count last."""
    for one, other in zip_longest(_calls(baseline), _calls(candidate)):
        if not (one and other):
            return Divergence("call", _place(one, baseline), _place(other, candidate))
        if _key_of_call(one) != _key_of_call(other):
            return Divergence("call", one.number, other.number)
        if one.parts != other.parts:
            return Divergence("result", one.number, other.number)
    for why, kinds in _AFTER_CALLS.items():
        sides = ([each for each in side if each.kind in kinds] for side in (baseline, candidate))
        for one, other in zip_longest(*sides):
            if not (one and other) or _words(one) != _words(other):
                return Divergence(
                    why, one.number if one else len(baseline), other.number if other else len(candidate)
                )
    return None


def _place(event: Event | None, events: Sequence[Event]) -> int:
    """Return the event's number or, for a missing call, that of the first reply or ending after the last call."""
    if event:
        return event.number
    last_call = max((each.number for each in events if each.kind == "tool"), default=-1)
    later = events[last_call + 1 :]
    return next((each.number for each in later if each.kind in ("agent", "ending")), len(events))


def _calls(events: Sequence[Event]) -> list[Event]:
    """Return the tool calls, sorted within each turn, since calls of one turn ran in parallel."""
    calls = [(each.step.turn, _key_of_call(each), each) for each in events if isinstance(each.step, ToolCall)]
    return [each for *_, each in sorted(calls, key=lambda call: call[:2])]


def _key_of_call(event: Event) -> str:
    return digest([event.title, event.parts["Arguments"]])


def _words(event: Event) -> Json:
    return event.title, event.parts


def _take(checks_by_call: dict[str, list[Score]], step: Step | None) -> Sequence[Score]:
    return (
        checks_by_call.pop(call_key(step.turn, step.name, step.args), ())
        if isinstance(step, ToolCall)
        else ()
    )


def _event_fields(trace: Trace, case: Case | None) -> Iterator[_EventFields]:
    yield from map(_message, case.messages if case else ())
    for number, (turn, part) in enumerate(trace.by_turn()):
        if number or not case or case.user_opens:
            yield "user", "Simulated user" if turn.simulated else "User", {"": turn.user}, None
        yield from _steps(part)
        if turn.answered:
            yield "agent", "Agent", {"": turn.reply}, None
    if trace.conversation is None:
        yield from _steps(trace)
        if trace.ending == "completed" and trace.output is not None and not _is_retold(trace):
            yield "agent", "Answer", {"": trace.output}, None
    if trace.ending != "completed":
        yield "ending", trace.ending, {"": trace.detail}, None
    record = trace.workspace or WorkspaceRecord()
    for change in record.changes:
        yield "file", change.summary, {"": change.diff} if change.diff else {}, None
    if result := trace.verification:
        yield "log", f"Verifier {result.status}", {"": result.report}, None
    if unseen := list(filter(None, [*(gap.reason for gap in trace.gaps), record.unshown])):
        yield "sandbox", "Not seen", {"": "\n".join(unseen)}, None
    if trace.log:
        yield "log", "Printed", {"": trace.log}, None


def _is_retold(trace: Trace) -> bool:
    """Return whether the answer only joins an imported transcript's replies, which are shown already."""
    calls = trace.model_calls
    said = {line for call in calls for line in call.text.split("\n\n")}
    return bool(calls) and all(map(_is_imported, calls)) and said.issuperset(trace.text.split("\n\n"))


def _is_imported(call: ModelCall) -> bool:
    return not (call.api or call.model)


def _steps(trace: Trace) -> Iterator[_EventFields]:
    for step in trace.steps_and_events():
        if not isinstance(step, ModelCall | ToolCall):
            yield "sandbox", step.kind.capitalize(), {"": step.summary}, None
        elif isinstance(step, ToolCall):
            outcome = {"Result": step.result} if step.error is None else {"Error": step.error}
            yield "tool", step.name, {"Arguments": step.args, **outcome}, step
        elif _is_imported(step):
            heard = step.request.get("messages", ()) if isinstance(step.request, dict) else ()
            yield from (_message(each) for each in heard if _is_said(each))
            if step.text:
                yield "agent", "Agent", {"": step.text}, None
        else:
            is_answer = trace.ending == "completed" and step is trace.steps[-1] and step.text == trace.output
            parts = {"": "" if is_answer else step.text, "Error": step.error}
            yield "model", step.model, {name: part for name, part in parts.items() if part}, step


def _is_said(message: Json) -> bool:
    return isinstance(message, dict) and message.get("role") in _ROLES and "tool_use_id" not in message


def _message(message: dict[str, Json]) -> _EventFields:
    role = str(message.get("role"))
    return _ROLES.get(role, "agent"), role.capitalize(), {"": message.get("content")}, None
