"""Join the calls that a model asked for with the calls that reached the mock tools."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from seatrial.core.base import Json, as_text
from seatrial.core.matching.dates import is_same_date
from seatrial.core.matching.names import STRUCTURED_ANSWER, names_tool
from seatrial.core.matching.text import letters
from seatrial.core.matching.values import spelling
from seatrial.core.ports import Toolbox
from seatrial.core.trace import ModelCall, RequestedCall, Step, ToolCall
from seatrial.providers.api import HostedCall
from seatrial.providers.decoding import mapping
from seatrial.providers.offered import tools_in

_SHORTENED = re.compile(r"(mcp_.*)_[0-9a-f]{8}")
"""The Agents SDK cuts a name that is too long or is taken, and adds a hash."""
_AN_OBJECT = re.compile(r"<|[\w.]+\(|[A-Z]\w*\.\w+\Z")
"""How Python prints a value that is no JSON, such as a date or a member of an enum."""
_SEPARATORS = re.compile(r"[\W_]+")


class Naming(msgspec.Struct):
    """The tools that run only at the gateway, and what a model may know them as."""

    replaced: Mapping[str, str] = {}
    """Each replaced tool, by its own name and by any that a framework gave it."""
    over_mcp: set[str] = set()


class _Requested(msgspec.Struct):
    """A call that a model asked for. `asked_at` and `shown_at` are places among the steps."""

    call: RequestedCall
    tools: Sequence[str]
    """The mock tools that could serve it."""
    reply: ModelCall
    asked_at: int
    shown_at: int | None
    result: Json
    served: bool = False

    def is_open_at(self, place: int) -> bool:
        return not self.served and (self.shown_at is None or place < self.shown_at)

    def precedence(self) -> tuple[int, bool]:
        """The newest reply's calls come first, and of those, one that names the tool exactly."""
        return -self.asked_at, self.call.name not in self.tools


def with_requested_calls(
    steps: Sequence[Step],
    shown: Mapping[tuple[int, str], tuple[int, Json]],
    toolbox: Toolbox,
    naming: Naming,
    hosted: Mapping[int, Sequence[HostedCall]],
) -> tuple[Step, ...]:
    """Return `steps` with each requested or hosted call once, in the turn of the reply that asked for it."""
    declared = {schema.name for schema in toolbox.schemas}
    requested = [
        _Requested(
            call,
            _tools_meant(call.name, declared, naming),
            step,
            place,
            *shown.get((place, call.id), (None, None)),
        )
        for place, step in enumerate(steps)
        if isinstance(step, ModelCall)
        for call in step.requested
    ]
    if not (requested or hosted):
        return tuple(steps)
    answers = _match(steps, requested)
    own: dict[int, list[ToolCall]] = defaultdict(list)
    for place, step in enumerate(steps):
        if place in hosted and isinstance(step, ModelCall):
            own[place] += [_hosted_call(call, step) for call in hosted[place]]
    for asked in requested:
        if asked.served or (asked.call.name not in declared and STRUCTURED_ANSWER.fullmatch(asked.call.name)):
            continue
        # A broken reply is asked for again, so its calls count only if they are seen to have run.
        if asked.shown_at is not None or not asked.reply.error:
            own[asked.asked_at].append(_own_call(asked, declared, naming))
    joined: list[Step] = []
    for place, step in enumerate(steps):
        joined += [_as_asked(step, answers[place]) if place in answers else step, *own.get(place, ())]
    numbers = {turn: number for number, turn in enumerate(sorted({step.turn for step in joined}))}
    return tuple(replace(step, turn=numbers[step.turn]) for step in joined)


def recorded_places(steps: Sequence[Step]) -> list[int]:
    """Return where the recorder's steps, and their end, lie among those of the finished trace."""
    places = [
        at for at, step in enumerate(steps) if isinstance(step, ModelCall) or step.served or step.watched
    ]
    return [*places, len(steps)]


def _as_asked(step: Step, asked: _Requested) -> Step:
    """Put a call in its reply's turn. A watched function also takes the name and forms that the model knows."""
    if isinstance(step, ToolCall) and step.watched:
        written = mapping(asked.call.args)
        args = step.args | {
            name: each for name, each in written.items() if not _was_changed(each, step.args.get(name, each))
        }
        result = step.result if asked.shown_at is None else asked.result
        step = replace(step, name=asked.call.name, args=args, result=result)
    return replace(step, turn=asked.reply.turn)


def _was_changed(written: Json, received: Json) -> bool:
    """Whether the agent's code gave its function another value, and not the model's in another type or form."""
    if written in (None, "") or any(isinstance(each, dict | list) for each in (written, received)):
        return False
    if not isinstance(received, str):
        with suppress(TypeError, ValueError, OverflowError):
            return float(written) != float(received)
        return received is None
    if _AN_OBJECT.match(received) or is_same_date(as_text(written), received):
        return False
    return letters(spelling(written)) not in letters(received)


def _tools_meant(name: str, declared: Collection[str], naming: Naming) -> Sequence[str]:
    """Find the tools that `name` may mean. Frameworks prefix an MCP server's name, and change characters."""
    if name in declared or name in naming.replaced:
        return [naming.replaced.get(name, name)]
    if not naming.over_mcp:
        # A tool in Node is often `updateSeat` in the code and `update_seat` to the model.
        return [name, *(tool for each, tool in naming.replaced.items() if letters(each) == letters(name))]
    if shortened := _SHORTENED.fullmatch(name):
        start = _plain(shortened[1].rpartition("__")[2])
        return [tool for tool in naming.over_mcp if _plain(tool).startswith(start)] or list(naming.over_mcp)
    spelt = _plain(name)
    return [
        max(sorted(tool for tool in naming.over_mcp if spelt.endswith(_plain(tool))), key=len, default=name)
    ]


def _plain(name: str) -> str:
    return _SEPARATORS.sub("_", f"_{name}").casefold()


def _match(steps: Sequence[Step], requested: list[_Requested]) -> dict[int, _Requested]:
    """Pair served calls with requested ones, one to one, and return the request of each by its index."""
    answers: dict[int, _Requested] = {}
    # Equal arguments go first. The rest pair by name, since frameworks fill in defaults and convert types.
    for exact in (True, False):
        coming = [asked for asked in reversed(requested) if not asked.served]
        if not coming:
            break
        pending: list[_Requested] = []
        for place, step in enumerate(steps):
            if not isinstance(step, ToolCall) or place in answers:
                continue
            while coming and coming[-1].asked_at < place:
                pending.append(coming.pop())
            pending = [asked for asked in pending if asked.is_open_at(place)]
            fitting = [
                asked
                for asked in pending
                if (step.name in asked.tools or (step.watched and names_tool(asked.call.name, step.name)))
                and (not exact or _has_arguments(step, asked.call.args))
            ]
            if fitting:
                asked = min(fitting, key=_Requested.precedence)
                asked.served, answers[place] = True, asked
    return answers


def _has_arguments(call: ToolCall, written: Json) -> bool:
    """A watched function also has its defaults."""
    if call.watched and isinstance(written, dict) and written:
        return all(name in call.args and call.args[name] == each for name, each in written.items())
    return bool(written == call.args)


def names_known(call: ModelCall) -> set[str]:
    return {name for name, _ in tools_in(mapping(call.request))} | {each.name for each in call.requested}


def _hosted_call(call: HostedCall, reply: ModelCall) -> ToolCall:
    error = f"the provider's {call.name} failed" if call.failed else None
    doubt = error and f"{error}. Run the case again"
    return ToolCall(
        reply.turn, call.name, call.args, reply.at_ms, error=error, declared=False, served=False, doubt=doubt
    )


def _own_call(asked: _Requested, declared: Collection[str], naming: Naming) -> ToolCall:
    # A name that only ends in an MCP tool's is that tool's, unless the model knows the tool by its own.
    name = asked.call.name
    meant = asked.tools[0] if len(asked.tools) == 1 else name
    if meant != name and (name in naming.replaced or meant not in names_known(asked.reply)):
        name = meant
    # Whatever the model was told of such a tool, it has no result: the agent turned the call down.
    runs_only_here = name in naming.replaced or name in naming.over_mcp
    return ToolCall(
        turn=asked.reply.turn,
        name=name,
        args=asked.call.args,
        at_ms=asked.reply.at_ms + asked.reply.duration_ms,
        result=None if runs_only_here else asked.result,
        declared=name in declared,
        served=False,
    )
