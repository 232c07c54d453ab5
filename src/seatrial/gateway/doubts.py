"""Find the calls of an agent's own tools that cannot have done their job."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from msgspec.structs import replace

from seatrial.core.base import as_text
from seatrial.core.matching.text import letters
from seatrial.core.text import brief
from seatrial.core.tools import Tool
from seatrial.core.trace import READ_WRITE, Event, Gap, ModelCall, Step, ToolCall

_REFUSAL = re.compile(
    r"read-?only (database|file system)|unable to open database file|network is unreachable|name resolution"
    r"|EROFS|ENETUNREACH|EAI_AGAIN",
    re.IGNORECASE,
)


def surely_guarded(tools: Mapping[str, Tool], steps: Sequence[Step]) -> set[str]:
    """Name the `guarded` tools whose replaced function is the one behind them: it has their name, or was called."""
    reached = {step.name for step in steps if isinstance(step, ToolCall) and step.served}
    return {
        name
        for name, tool in tools.items()
        if tool.guarded
        and (name in reached or letters(re.split("[:.]", tool.replaces or "")[-1]) == letters(name))
    }


def with_doubts(
    steps: Sequence[Step],
    events: Sequence[Event],
    tools: Mapping[str, Tool],
    handled: Mapping[float, str],
    gaps: list[Gap],
    guarded: Collection[str] = (),
) -> Iterator[Step]:
    """Yield the steps, with the reason on each call of the agent's own that cannot count as done.

    `handled` has the errors that each call caught, by its start. What the trace then lacks is added to `gaps`.
    A call of a `guarded` tool that nothing ran is marked as turned down.
    """
    unanswered = {name for name, tool in tools.items() if not tool.has_answer}
    refusals = [event for event in events if event.kind != "process"]
    for place, step in enumerate(steps):
        if isinstance(step, ModelCall) or step.served:
            yield step
        elif not step.watched and step.result is None:
            yield replace(step, turned_down=True) if step.name in guarded else step
        elif step.declared and step.name not in unanswered:
            # Whatever the real one changed, the world's data does not show it.
            if step.watched and (gap := Gap("state", _missed_its_mock(step))) not in gaps:
                gaps.append(gap)
            yield replace(step, doubt=_missed_its_mock(step))
        else:
            said = f"{step.error} {as_text(step.result)} {handled.get(step.at_ms, '')}"
            refused = _refused_during(step, place, steps, refusals) or _refusal_in(said, refusals, gaps)
            if refused and (gap := Gap("state", _made_to_fail(step, refused))) not in gaps:
                gaps.append(gap)
            yield replace(step, doubt=_made_to_fail(step, refused)) if refused else step


def _refused_during(
    call: ToolCall, place: int, steps: Sequence[Step], refusals: Sequence[Event]
) -> str | None:
    if call.watched:
        during = [each for each in refusals if call.at_ms <= each.at_ms <= call.at_ms + call.duration_ms]
    else:  # It ran at some time between the reply that asked for it and the next request.
        later = (at for at in range(place, len(steps)) if isinstance(steps[at], ModelCall))
        end = next(later, len(steps))
        during = [each for each in refusals if place < each.after_steps <= end]
    return next((each.summary for each in during if each.arguments != (READ_WRITE,)), None)


def _refusal_in(said: str, refusals: Sequence[Event], gaps: Collection[Gap]) -> str | None:
    """A tool may merely quote such an error, so it counts only if something was refused, or may have been."""
    is_plausible = refusals or any(gap.subject == "refusals" for gap in gaps)
    found = _REFUSAL.search(said) if is_plausible else None
    return brief(found[0]) if found else None


def _missed_its_mock(call: ToolCall) -> str:
    return (
        f"the agent's own {call.name} answered, and not the suite's mock. Connect them, as with "
        f'`tools: {{{call.name}: {{replaces: "FILE.py:{call.name}"}}}}`, or with a `route`'
    )


def _made_to_fail(call: ToolCall, refused: str) -> str:
    return (
        f"the sandbox kept {call.name} from doing its work ({refused}). Mock it, as with "
        f'`tools: {{{call.name}: {{replaces: "FILE.py:{call.name}", returns: ...}}}}`, or give its service a `route`'
    )
