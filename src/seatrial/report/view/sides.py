"""Set two trials' events side by side, and find where they first differ."""

from collections.abc import Callable, Hashable, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Literal, NamedTuple

from seatrial.core.base import Json, digest
from seatrial.core.trace import ToolCall
from seatrial.report.view.events import Event, Kind
from seatrial.report.view.values import Other

_AFTER_CALLS: dict[Literal["file", "message"], tuple[Kind, ...]] = {
    "file": ("file",),
    "message": ("system", "user", "agent", "ending"),
}


class Divergence(NamedTuple):
    why: Literal["call", "result", "file", "message"]
    baseline: int
    """The number of each side's first event that differs; past the last, where one side has no more."""
    candidate: int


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


def other_part(event: Event, beside: Event | None, name: str, is_baseline: bool) -> Other | None:
    """Return the part of `beside` to compare with the event's, if it has one that differs."""
    if not (beside and beside.role == event.role and name in beside.parts):
        return None
    # Of course two calls with other arguments have other results.
    if name == "Result" and _key_of_call(event) != _key_of_call(beside):
        return None
    is_same = digest(beside.parts[name]) == digest(event.parts[name])
    return None if is_same else Other(beside.content(name)[0], is_baseline)


def aligned(baseline: Sequence[Event], candidate: Sequence[Event]) -> list[tuple[Event | None, Event | None]]:
    """Pair the events of two trials: equal calls first, and then what is between them by its role."""
    return [
        pair
        for stretch in _stretches(baseline, candidate, _identity)
        for ours, theirs in _stretches(*stretch, lambda event: event.role)
        for pair in zip_longest(ours, theirs)
    ]


def aligned_from_divergence(
    baseline: Sequence[Event], candidate: Sequence[Event]
) -> list[tuple[Event | None, Event | None]]:
    """Like `aligned`, but two calls that open the sides share a row: one was made in place of the other."""
    if baseline and candidate and baseline[0].kind == candidate[0].kind == "tool":
        return [(baseline[0], candidate[0]), *aligned(baseline[1:], candidate[1:])]
    return aligned(baseline, candidate)


def _identity(event: Event) -> Hashable:
    return _key_of_call(event) if event.kind == "tool" else event


def _stretches(
    ours: Sequence[Event], theirs: Sequence[Event], key: Callable[[Event], Hashable]
) -> list[tuple[Sequence[Event], Sequence[Event]]]:
    matcher = SequenceMatcher(None, [*map(key, ours)], [*map(key, theirs)], autojunk=False)
    return [(ours[a:b], theirs[c:d]) for _, a, b, c, d in matcher.get_opcodes()]
