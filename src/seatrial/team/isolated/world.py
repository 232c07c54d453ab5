"""Proxy a submitted suite's world. A trial's tables stay in one sandboxed process, with their code."""

import asyncio
from collections.abc import Mapping
from contextlib import AsyncExitStack
from datetime import datetime
from pathlib import Path
from typing import NamedTuple, cast

from msgspec.structs import replace

from seatrial.core.base import Json
from seatrial.core.case import Case
from seatrial.core.errors import PlatformError
from seatrial.core.ports import ToolReply, ToolSchema
from seatrial.core.suite import Suite
from seatrial.core.tools import Signature
from seatrial.core.trace import Trace
from seatrial.core.world import WorldRecord
from seatrial.sandbox.parent import LOAD_SECONDS
from seatrial.suites.references import references_of
from seatrial.team.isolated.messages import Call, Describe, Description, Seal, Setup
from seatrial.team.isolated.pool import Pool, Process, ProcessLost, open_pool
from seatrial.world import view
from seatrial.world.mocks import TrialTool
from seatrial.world.view import View
from seatrial.world.world import fault_injector_for

_CALLS_AT_ONCE = 8


def has_code(suite: Suite) -> bool:
    owners: list[Suite | Case] = [suite, *(case for case in suite.cases if case.tools or case.world)]
    return any(each.kind in ("tool", "interface") for owner in owners for each in references_of(owner))


class ConfinedWorld:
    """A `TrialWorld` whose tool functions and data interface run in a sandbox."""

    def __init__(self, suite: Suite, root: Path) -> None:
        self._suite, self._root = suite, root
        self._stack = AsyncExitStack()
        self._described: dict[str | datetime | None, Description] = {}

    async def start(self) -> None:
        await self._load({})

    async def adopt(self, signatures: Mapping[str, Signature]) -> None:
        if signatures:
            await self._load(signatures)

    async def _load(self, signatures: Mapping[str, Signature]) -> None:
        await self.close()
        self._described.clear()
        setup = Setup(
            str(self._root), self._suite.source.folder, suite=self._suite, signatures=dict(signatures)
        )
        self._pool = await open_pool(self._stack, self._suite, setup)

    async def close(self) -> None:
        await self._stack.aclose()

    async def add_slot(self) -> None:
        await self._pool.grow()

    async def view(self, case: Case, repeat: int) -> View:
        key = case.id if case.tools or case.world else case.now
        if key not in self._described:
            self._described[key] = await self._pool.ask(Describe(case.id), Description, LOAD_SECONDS)
        return _ConfinedView(self._pool, self._described[key], self._suite, case, repeat)


class _Tool(NamedTuple):
    schema: ToolSchema
    uses_world: bool


class _ConfinedView(View):
    def __init__(self, pool: Pool, about: Description, suite: Suite, case: Case, repeat: int) -> None:
        tools = {each.name: _Tool(each, each.name in about.using_world) for each in about.schemas}
        super().__init__(
            cast(Mapping[str, TrialTool], tools), about.now, fault_injector_for(suite, case, repeat)
        )
        self.interface, self.injections = about.interface, case.expect.injections
        self._pool, self._case, self._has_data = pool, case, about.has_data
        self._seconds = (case.timeout or suite.timeout) + view.DRAIN_SECONDS
        self._holder: Process | None = None
        self._one_at_a_time = asyncio.Lock()
        self._room = asyncio.Semaphore(_CALLS_AT_ONCE)
        self._running: dict[asyncio.Task[ToolReply], TrialTool] = {}
        self._lost = ""

    async def _answer(self, tool: TrialTool, args: Json) -> ToolReply:
        task = asyncio.create_task(self._call(tool, args))
        self._running[task] = tool
        reply = await asyncio.shield(task)
        self._running.pop(task, None)
        return reply

    async def _call(self, tool: TrialTool, args: Json) -> ToolReply:
        name = tool.schema.name
        async with self._one_at_a_time if tool.uses_world else self._room:
            if self._lost:
                raise PlatformError(self._lost)
            call = Call(self._case.id, tool.uses_world and self._holder is not None, name, args)
            try:
                if tool.uses_world:
                    self._holder = self._holder or await self._pool.take()
                    return await self._holder.ask(call, ToolReply, self._seconds)
                return await self._pool.ask(call, ToolReply, self._seconds)
            except ProcessLost as error:
                self._lost = f"The mock tool {name!r} {error}."
                raise PlatformError(self._lost) from None

    async def record_end_state(self, trace: Trace) -> Trace:
        """Record the final tables. A tool that hung or died errors the trial, even if the agent timed out."""
        try:
            doubt = await self._settle()
            record = await self._record(trace) if self._has_data and not self._lost else None
        finally:
            if self._holder:
                self._pool.give_back(self._holder)
        if self._lost:
            record = WorldRecord(doubt=self._lost) if self._has_data else None
            return replace(trace, ending="platform", detail=self._lost, world=record)
        return replace(trace, world=replace(record, doubt=doubt or record.doubt)) if record else trace

    async def _settle(self) -> str | None:
        running = dict(self._running)
        if not running:
            return None
        _, hung = await asyncio.wait(running, timeout=view.DRAIN_SECONDS)
        for task, tool in running.items():
            if task in hung:
                self._lost = (
                    self._lost or f"The mock tool {tool.schema.name!r} had not answered when the trial ended."
                )
                task.cancel()
        ends = await asyncio.gather(*running, return_exceptions=True)
        failed = (end for end, tool in zip(ends, running.values(), strict=True) if tool.uses_world)
        return next((str(end) for end in failed if isinstance(end, Exception)), None)

    async def _record(self, trace: Trace) -> WorldRecord | None:
        state = self._case.expect.state
        seconds = self._seconds * (1 + len(state.reference or () if state else ()))
        request = Seal(self._case.id, self._holder is not None, trace)
        try:
            return await (self._holder or self._pool).ask(request, WorldRecord, seconds)
        except PlatformError as error:
            self._lost = f"The trial's tables could not be read at its end: {error}"
            return None
