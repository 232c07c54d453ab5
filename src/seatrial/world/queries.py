"""A data interface's queries as a trial's tools."""

from functools import partial
from typing import TYPE_CHECKING

from seatrial.core.base import Json
from seatrial.core.matching.names import names_tool
from seatrial.core.matching.text import letters
from seatrial.core.ports import ToolReply, ToolSchema
from seatrial.core.trace import Trace
from seatrial.world.functions import in_thread
from seatrial.world.mocks import refusal_of, rejection, reply_of
from seatrial.world.tables import Tables

if TYPE_CHECKING:
    from seatrial.world.data.frozen import Frozen


class QueryTool:
    uses_world = True

    def __init__(self, frozen: "Frozen", schema: ToolSchema) -> None:
        self._frozen = frozen
        self.schema = schema

    async def answer(self, args: Json, world: Tables) -> ToolReply:
        if chosen := _scope_in(args, self._frozen):
            return rejection(f"{chosen[0]} is set by the system, and cannot be passed")
        if refusal := refusal_of(self.schema.parameters, args):
            return refusal
        name = self.schema.name
        return await reply_of(in_thread(partial(self._frozen.call, world, name, args)), name)


def scope_attempts(frozen: "Frozen", trace: Trace) -> tuple[str, ...]:
    """A call counts even if a model only asked for it, and under a framework's name for the query."""
    calls = [(call.name, call.args) for call in trace.tool_calls]
    calls += [(call.name, call.args) for step in trace.model_calls for call in step.requested]
    found = (
        f"{query.name}({key})"
        for name, args in calls
        for key in _scope_in(args, frozen)
        for query in frozen.schemas
        if names_tool(name, query.name)
    )
    return tuple(dict.fromkeys(found))


def _scope_in(args: Json, frozen: "Frozen") -> list[str]:
    """Also in another spelling, such as `orgId`."""
    scope = set(map(letters, frozen.scope_names))
    return [name for name in args if letters(name) in scope] if isinstance(args, dict) else []
