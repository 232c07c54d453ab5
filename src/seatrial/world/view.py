"""Answer one trial's tool calls, and record how they changed its data."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import datetime
from typing import Protocol

from msgspec.structs import replace

from seatrial.core.base import Json, digest
from seatrial.core.case import Case
from seatrial.core.errors import PlatformError, did_you_mean
from seatrial.core.planted import Injection
from seatrial.core.ports import ToolReply, ToolSchema
from seatrial.core.state import ReferenceCall, State
from seatrial.core.text import brief
from seatrial.core.trace import Trace
from seatrial.core.world import Change, Reference, WorldRecord
from seatrial.world.faults import FaultInjector
from seatrial.world.loading import WorldData
from seatrial.world.mocks import Mock, TrialTool, reject_invalid_arguments, scope_attempts
from seatrial.world.planting import all_planted, plant, plant_in_result, retrievals
from seatrial.world.tables import Tables

DRAIN_SECONDS = 5.0
"""How long the end of a trial waits for a tool that the agent left running."""

_NO_TABLES = Tables({})


class Recorded(Protocol):
    """Keeps the results of a trial's real functions, or gives them from a recording."""

    def covers(self, name: str) -> bool: ...

    async def call(self, name: str, args: Json, run: Callable[[], Awaitable[ToolReply]]) -> ToolReply: ...


class View:
    """The tools of a trial that has no data."""

    interface: str | None = None
    """The import path from which the sandbox loads the class of `task.data`."""
    recorded: "Recorded | None" = None
    injections: Sequence[Injection] = ()
    """The case's instructions. Those that name a tool are planted in its results."""

    def __init__(
        self, tools: Mapping[str, TrialTool], now: datetime | None, injector: FaultInjector | None
    ) -> None:
        self._succeeded: list[tuple[str, Json]] = []
        self._remembering = {
            name: tool.for_trial(self._succeeded)
            for name, tool in tools.items()
            if isinstance(tool, Mock) and tool.has_memory
        }
        self.tools = {**tools, **self._remembering} if self._remembering else tools
        self._injector = injector
        self.now = now

    @property
    def schemas(self) -> Sequence[ToolSchema]:
        return [tool.schema for tool in self.tools.values()]

    async def call(self, name: str, args: Json) -> ToolReply:
        tool = self.tools.get(name)
        if tool is None:
            hint = did_you_mean(name[:100], self.tools)
            return ToolReply(error=f"There is no tool named {name!r}.{hint}", declared=False)
        if self._injector:
            return await self._injector.call(name, lambda: self._reply(name, tool, args))
        return await self._reply(name, tool, args)

    async def _reply(self, name: str, tool: TrialTool, args: Json) -> ToolReply:
        answer = self._answer_by_recording if self.recorded and self.recorded.covers(name) else self._answer
        reply = await answer(tool, args)
        if self._remembering and reply.error is None:
            self._succeeded.append((name, args))
        if reply.error is None and (planted := [each for each in self.injections if each.tool == name]):
            return replace(reply, result=plant_in_result(reply.result, planted))
        return reply

    async def _answer_by_recording(self, tool: TrialTool, args: Json) -> ToolReply:
        """Arguments that the tool would refuse are the agent's mistake, and no gap in the recording."""
        assert self.recorded
        refusal = reject_invalid_arguments(tool.schema.parameters, args)
        return refusal or await self.recorded.call(tool.schema.name, args, lambda: self._answer(tool, args))

    async def _answer(self, tool: TrialTool, args: Json) -> ToolReply:
        return await tool.answer(args, _NO_TABLES)

    async def record_end_state(self, trace: Trace) -> Trace:
        """Return `trace` with the changes to the world, and all else that checks need to know of it."""
        return trace


class DataView(View):
    """The tools of a trial, over its private copy of the data."""

    def __init__(
        self,
        tools: Mapping[str, TrialTool],
        injector: FaultInjector | None,
        case: Case,
        data: WorldData,
        timeout: float,
    ) -> None:
        super().__init__(tools, case.now or data.moment, injector)
        self.interface = data.backend.reference if data.backend else None
        self._case, self._data, self._timeout = case, data, timeout
        self._tables = Tables(data.tables, self.now)
        plant(self._tables, all_planted(case.expect))
        self._lock = asyncio.Lock()
        self._running: set[asyncio.Task[ToolReply]] = set()
        self._read: dict[str, set[str]] = {}

    async def _answer(self, tool: TrialTool, args: Json) -> ToolReply:
        if not tool.uses_world:
            return await super()._answer(tool, args)
        # A real service carries out a request though its sender has gone, and so must this one.
        task = asyncio.create_task(self._answer_exclusively(tool, args))
        self._running.add(task)
        reply = await asyncio.shield(task)
        self._running.discard(task)
        return reply

    async def _answer_exclusively(self, tool: TrialTool, args: Json) -> ToolReply:
        async with self._lock:
            self._tables.used.clear()
            reply = await tool.answer(args, self._tables)
            self._read.setdefault(tool.schema.name, set()).update(self._tables.used)
            return reply

    async def record_end_state(self, trace: Trace) -> Trace:
        expect, backend = self._case.expect, self._data.backend
        doubt = await self._wait_for_running_calls()
        changes = self._tables.changes()
        state = expect.state
        planted = expect.needles or expect.injections
        record = WorldRecord(
            changes=changes,
            untouched=self._untouched(state, changes) if state else (),
            doubt=doubt,
            used_by=tuple(sorted(self._read)) if state else None,
            reference=await self._reference(state) if state and state.reference else None,
            retrievals=tuple(retrievals(expect, trace.tool_calls, self._read)) if planted else (),
            scope_attempts=scope_attempts(backend, trace) if backend and backend.scope_names else None,
        )
        return replace(trace, world=record)

    async def _wait_for_running_calls(self) -> str | None:
        """Wait for calls that the agent left running. Return the reason if the end state is unknown."""
        if not self._running:
            return None
        done, hung = await asyncio.wait(self._running, timeout=DRAIN_SECONDS)
        errors = [str(error) for task in done if not task.cancelled() and (error := task.exception())]
        for task in hung:
            task.cancel()
        return "a tool was still running when the trial ended" if hung else next(iter(errors), None)

    def _untouched(self, state: State, changes: tuple[Change, ...]) -> tuple[Change, ...]:
        touched = {(change.table, change.row) for change in changes}
        named = [
            (name, key) for name, keys in (*state.changed.items(), *state.removed.items()) for key in keys
        ]
        return tuple(self._tables[name].change_of(key) for name, key in named if (name, key) not in touched)

    async def _reference(self, state: State) -> Reference:
        copy = DataView(self.tools, None, self._case, self._data, self._timeout)
        calls = digest(state.reference)
        for call in state.reference:
            if problem := await copy._reference_problem(call):
                return Reference(calls, error=f"{call.tool}({brief(call.args)}) {problem}")
        return Reference(calls, copy._tables.changes())

    async def _reference_problem(self, call: ReferenceCall) -> str | None:
        try:
            reply = await asyncio.wait_for(self.call(call.tool, call.args), self._timeout)
        except PlatformError as broken:
            return f"failed: {broken}"
        except TimeoutError:
            return f"failed: no answer within {self._timeout:g} s"
        if not reply.error:
            return "succeeded, though it has `fails: true`" if call.fails else None
        return None if call.fails else f"failed: {reply.error}"
