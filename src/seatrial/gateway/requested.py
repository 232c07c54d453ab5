"""Joins the calls that a model asked for with the calls that reached the mock tools."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from seatrial.core.base import Json
from seatrial.core.ports import Toolbox
from seatrial.core.trace import ModelCall, RequestedCall, Step, ToolCall


@dataclass(slots=True)
class _Wish:
    call: RequestedCall
    reply: ModelCall
    asked_at: int
    shown_at: int | None
    result: Json
    served: bool = False

    def could_be(self, place: int) -> bool:
        return not self.served and self.asked_at < place and (self.shown_at is None or place < self.shown_at)


def with_requested_calls(
    steps: Sequence[Step], shown: Mapping[tuple[int, str], tuple[int, Json]], toolbox: Toolbox
) -> tuple[Step, ...]:
    """`steps` with each requested call once, in the turn of the reply that asked for it."""
    wishes = [
        _Wish(call, step, place, *shown.get((place, call.id), (None, None)))
        for place, step in enumerate(steps)
        if isinstance(step, ModelCall)
        for call in step.requested
    ]
    if not wishes:
        return tuple(steps)
    turns = _match(steps, wishes)
    declared = {schema.name for schema in toolbox.schemas}
    own: dict[int, list[ToolCall]] = defaultdict(list)
    for wish in wishes:
        # A broken reply is asked for again, so its calls count only if they are seen to have run.
        if not wish.served and (wish.shown_at is not None or not wish.reply.error):
            own[wish.asked_at].append(_own_call(wish, wish.call.name in declared))
    joined: list[Step] = []
    for place, step in enumerate(steps):
        joined += [replace(step, turn=turns[place]) if place in turns else step, *own.get(place, ())]
    numbers = {turn: number for number, turn in enumerate(sorted({step.turn for step in joined}))}
    return tuple(replace(step, turn=numbers[step.turn]) for step in joined)


def _match(steps: Sequence[Step], wishes: list[_Wish]) -> dict[int, int]:
    """Pair served calls with wishes one to one, and give the turn of each by its place."""
    by_name: dict[str, list[_Wish]] = defaultdict(list)
    for wish in sorted(wishes, key=lambda wish: -wish.asked_at):
        by_name[wish.call.name].append(wish)
    turns: dict[int, int] = {}
    # Equal arguments go first. The rest pair by name, since frameworks fill in defaults and convert types.
    for exact in (True, False):
        for place, step in enumerate(steps):
            if not isinstance(step, ToolCall) or place in turns:
                continue
            for wish in by_name.get(step.name, ()):
                if wish.could_be(place) and (not exact or wish.call.args == step.args):
                    wish.served = True
                    turns[place] = wish.reply.turn
                    break
    return turns


def _own_call(wish: _Wish, declared: bool) -> ToolCall:
    return ToolCall(
        turn=wish.reply.turn,
        name=wish.call.name,
        args=wish.call.args,
        at_ms=wish.reply.at_ms + wish.reply.duration_ms,
        result=wish.result,
        declared=declared,
        served=False,
    )
