"""Tell in which order tool calls ran.

A call has the turn of the reply that asked for it, but the agent's code may make other calls before it runs that one,
as an approval step does. Those have later turns, so the clock decides.
"""

import math
from bisect import bisect_right

from msgspec.structs import replace

from seatrial.core.trace import ToolCall, Trace


def _is_timed(call: ToolCall) -> bool:
    return (call.served or call.watched) and call.at_ms > 0


def precedes(first: ToolCall, then: ToolCall) -> bool:
    """Whether `first` came before `then`. Calls of one turn have no order: neither was made for the other's result."""
    if first.turn == then.turn or not (_is_timed(first) and _is_timed(then)):
        return first.turn < then.turn
    return first.at_ms + (first.duration_ms if first.turn > then.turn else 0) <= then.at_ms


def as_run(calls: list[ToolCall]) -> list[ToolCall]:
    """Sort calls by turn, except that each follows the calls of later turns that began before it."""
    latest, places = 0, {}
    for call in sorted(filter(_is_timed, calls), key=lambda each: (each.at_ms, each.turn)):
        latest = max(latest, call.turn)
        places[id(call)] = (latest, latest - call.turn)
    return sorted(calls, key=lambda each: places.get(id(each), (each.turn, 0)))


def at_the_latest(calls: list[ToolCall], trace: Trace) -> list[ToolCall]:
    """Move each call of the agent's own tools to the last moment at which it may have done its work."""
    replies = trace.model_calls

    def moved(call: ToolCall) -> ToolCall:
        if call.watched:
            return replace(call, at_ms=call.at_ms + call.duration_ms, duration_ms=0)
        if call.served or call.result is None:
            return call
        at = bisect_right(replies, call.turn, key=lambda each: each.turn)
        return replace(call, watched=True, at_ms=replies[at].at_ms if at < len(replies) else math.inf)

    return list(map(moved, calls))


def turns_followed_by(tool: str, trace: Trace) -> set[int]:
    """Return the turns of the replies after which the agent's code called the tool of its own accord."""
    turns = sorted({each.turn for each in trace.model_calls})
    made = ((bisect_right(turns, each.turn), each.turn) for each in trace.tool_calls if each.name == tool)
    return {turns[at - 1] for at, turn in made if at and turns[at - 1] < turn}


def when_unknown(tool: str) -> str:
    return (
        f"cannot tell if {tool} did its work before or after the call that the agent's code made. Mock the function "
        f'that does that work, as with `tools: {{{tool}: {{replaces: "FILE.py:FUNCTION"}}}}`'
    )
