"""Tell which steps of a trace were the work of a sub-agent."""

from collections.abc import Sequence

from seatrial.core.base import Json
from seatrial.core.trace import ModelCall, Step, ToolCall
from seatrial.scoring.judge.prompted import MESSAGE_FIELDS, SYSTEM_FIELDS, texts_in

_SHORTEST_SIGN = 8


def agents_of(steps: Sequence[Step]) -> list[tuple[str, ...]]:
    """Return the sub-agents around each step, outermost first.

    An imported trace may name them. Otherwise a sub-agent is another conversation with a model, which runs between
    a request for a tool and the return to the first conversation. It goes by that tool's name.
    """
    found = [step.agents for step in steps]
    calls = {at: step for at, step in enumerate(steps) if isinstance(step, ModelCall) and step.api}
    if any(found) or len(calls) < 3:
        return found
    places = list(calls)
    latest: dict[str, int] = {}
    for number, at in enumerate(places):
        opening = _opening(calls[at].request)
        before, latest[opening] = latest.get(opening), number
        if before is None or before + 1 == number:
            continue
        outer, first, last = (places[each] for each in (before, before + 1, number - 1))
        asked = {each.name for each in calls[outer].requested}
        tools = [each for each in steps[outer:at] if isinstance(each, ToolCall) and each.name in asked]
        if tool := next((each for each in tools if _ran(each, calls[first], calls[last])), None):
            for inner in range(first, last + 1):
                if not any(steps[inner] is each for each in tools):
                    found[inner] = (tool.name, *found[inner])
    return found


def _opening(request: Json) -> str:
    """Identify a conversation by its prompt and its first message, which each of its requests repeats."""
    if not isinstance(request, dict):
        return ""
    sent: Json = next((request[name] for name in MESSAGE_FIELDS if name in request), None)
    opening = [request.get(name) for name in SYSTEM_FIELDS]
    for message in sent if isinstance(sent, list) else [sent]:
        opening.append(message)
        if not (isinstance(message, dict) and message.get("role") in ("system", "developer")):
            break
    return "\n".join(text for _, text in texts_in(opening, ""))


def _ran(tool: ToolCall, first: ModelCall, last: ModelCall) -> bool:
    """Whether these model calls were the tool's doing: by their time, or by the text that went in or came out."""
    if first.forwarded:
        return False
    if tool.duration_ms:
        return tool.at_ms <= first.at_ms and last.at_ms + last.duration_ms <= tool.at_ms + tool.duration_ms
    given = tool.args.values() if isinstance(tool.args, dict) else ()
    opening = _opening(first.request)
    return bool(last.text and last.text == tool.result) or any(
        isinstance(each, str) and len(each) >= _SHORTEST_SIGN and each in opening for each in given
    )
