"""Run a trial of a Harbor task: give the agent a shell in the task's container, and grade each step."""

import asyncio
import os
from collections.abc import Sequence
from math import fsum
from pathlib import Path

import msgspec
from msgspec.structs import replace

from seatrial.core.base import Json, Positive, Record, as_text, digest
from seatrial.core.case import Case
from seatrial.core.errors import InputError, PlatformError
from seatrial.core.harbor import MAIN_REWARD, SHELL_TOOL, SOLUTION_AGENT, SOLUTION_TOOL, HarborTask
from seatrial.core.ports import AgentResult, Slot, TaskInput, Toolbox, ToolReply, ToolSchema
from seatrial.core.suite import Suite
from seatrial.core.trace import Conversation, SpokenTurn, Trace
from seatrial.core.workspace import Verification
from seatrial.files.harbor_task import Step, TaskFolder, read_task
from seatrial.gateway.listener import SlotListener
from seatrial.gateway.recorder import TrialRecorder
from seatrial.gateway.requested import recorded_places
from seatrial.runner.trial.turns import run_in_time
from seatrial.sandbox.containers.session import EngineSession
from seatrial.sandbox.containers.tasks.container import TaskContainer
from seatrial.sandbox.containers.tasks.prepared import PreparedTask, prepare

_COMMAND_SECONDS = 120
_SHELL_PARAMETERS = {
    "type": "object",
    "properties": {
        "command": {"type": "string"},
        "timeout": {"type": "number", "description": f"Seconds to wait for it. Unset, {_COMMAND_SECONDS}."},
    },
    "required": ["command"],
}


class _Command(Record, frozen=True):
    command: str
    timeout: Positive | None = None


class HarborTasks:
    """The tasks of one run."""

    def __init__(self, suite: Suite, agent: str | None) -> None:
        self._suite, self._solves = suite, agent == SOLUTION_AGENT
        self._session = EngineSession()
        self._prepared: dict[HarborTask, PreparedTask | str] = {}
        """Each task, or why it cannot run. That costs only its own cases."""

    @property
    def images_digest(self) -> str:
        return digest(sorted(each.image_id for each in self._prepared.values() if not isinstance(each, str)))

    async def start(self) -> None:
        """Build or pull every image. Raises `InputError` if the engine does not work."""
        await self._session.engine.check()
        room = asyncio.Semaphore(min(os.cpu_count() or 1, 4))

        async def add(settings: HarborTask) -> None:
            async with room:
                try:
                    task = read_task(Path(self._suite.source.folder, settings.path))
                    self._prepared[settings] = await prepare(self._session, task, settings)
                except (InputError, PlatformError, OSError) as error:
                    self._prepared[settings] = str(error)

        await asyncio.gather(*map(add, {case.harbor for case in self._suite.cases if case.harbor}))

    async def close(self) -> None:
        await self._session.close()

    async def run(
        self, slot: Slot, listener: SlotListener, recorder: TrialRecorder, task_input: TaskInput
    ) -> Trace:
        settings = recorder.case.harbor
        assert settings
        if isinstance(prepared := self._prepared[settings], str):
            return await listener.finish(AgentResult("platform", 0, detail=prepared))
        container = TaskContainer(self._session, prepared, self._suite.limits, settings.network)
        recorder.toolbox = _Tools(recorder.toolbox, container, prepared, self._solves)
        attempt = _Attempt(prepared.task, container, recorder)
        try:
            outcome = await attempt.run(slot, replace(task_input, tools=recorder.toolbox.schemas))
            return attempt.added_to(await listener.finish(outcome))
        finally:
            await container.remove()


class _Tools:
    """The suite's tools, with those that reach the container."""

    def __init__(
        self, others: Toolbox, container: TaskContainer, prepared: PreparedTask, solves: bool
    ) -> None:
        self._others, self._container, self._solves = others, container, solves
        skills = prepared.task.environment.skills_dir
        description = (
            f"Run a command with Bash in the task's container. Each call starts a new shell in {prepared.workdir}."
            + (f" Skills that may help are in {skills}, each in a SKILL.md." if skills else "")
        )
        self.schemas: Sequence[ToolSchema] = [
            *others.schemas,
            ToolSchema(SHELL_TOOL, description, _SHELL_PARAMETERS),
            *[ToolSchema(SOLUTION_TOOL, "Run the task's solution.", {"type": "object"})] * solves,
        ]

    async def call(self, name: str, args: Json) -> ToolReply:
        if name == SOLUTION_TOOL and self._solves:
            ran = await self._container.solve()
        elif name == SHELL_TOOL:
            try:
                asked = msgspec.convert(args, _Command, strict=False)
            except msgspec.ValidationError as error:
                return ToolReply(error=f"{error}.", rejected=True)
            ran = await self._container.run(asked.command, asked.timeout or _COMMAND_SECONDS)
        else:
            return await self._others.call(name, args)
        waiting = {"note": "The timeout passed, and it may still be running."} if ran.code is None else {}
        return ToolReply({"exit_code": ran.code, "output": ran.output, **waiting})


class _Attempt:
    """One trial's way through the steps. The agent starts afresh in each, and the container stays."""

    def __init__(self, task: TaskFolder, container: TaskContainer, recorder: TrialRecorder) -> None:
        self._task, self._container, self._recorder = task, container, recorder
        self._turns: list[SpokenTurn] = []
        self._results: list[Verification] = []
        self._outcomes: list[AgentResult] = []

    async def run(self, slot: Slot, task_input: TaskInput) -> AgentResult:
        try:
            await self._container.start()
            for index, step in enumerate(self._task.steps):
                await self._container.begin_step(index)
                if not await self._run_step(slot, _input_of(step, index, self._recorder.case, task_input)):
                    break
                self._results.append(result := await self._container.verify())
                if not result.rewards or _is_below_minimum(step, result):
                    break
        except (PlatformError, OSError) as error:
            self._outcomes.append(AgentResult("platform", 0, detail=str(error)))
        latency_ms = sum(each.latency_ms for each in self._outcomes)
        return replace(
            self._outcomes[-1], latency_ms=latency_ms, log="".join(each.log for each in self._outcomes)
        )

    def added_to(self, trace: Trace) -> Trace:
        scrubber = self._recorder.scrubber
        if len(self._turns) > 1:
            places = recorded_places(trace.steps)
            turns = tuple(replace(turn, first_step=places[turn.first_step]) for turn in self._turns)
            trace = replace(trace, conversation=scrubber.data(Conversation(turns)))
        if trace.ending != "completed" or not self._results:
            return trace
        return replace(trace, verification=scrubber.data(_combined(self._task, self._results)))

    async def _run_step(self, slot: Slot, task_input: TaskInput) -> bool:
        """Returns whether the agent finished it."""
        recorder = self._recorder
        recorder.message, first = len(self._turns), len(recorder.steps)
        self._outcomes.append(outcome := await run_in_time(slot, recorder.clock, task_input))
        finished = outcome.ending == "completed"
        self._turns.append(
            SpokenTurn(as_text(task_input.input), first, outcome.output, finished, outcome.latency_ms)
        )
        return finished and not recorder.doomed


def _input_of(step: Step, index: int, case: Case, first: TaskInput) -> TaskInput:
    timed = replace(first, timeout=case.timeout or step.agent_seconds or first.timeout)
    return replace(timed, input=step.instruction, messages=()) if index else timed


def _is_below_minimum(step: Step, result: Verification) -> bool:
    if step.min_reward is None:
        return False
    least = step.min_reward if isinstance(step.min_reward, dict) else {MAIN_REWARD: step.min_reward}
    return any(name not in result.rewards or result.rewards[name] < each for name, each in least.items())


def _combined(task: TaskFolder, results: list[Verification]) -> Verification:
    """Join the steps' results. A step that was not reached counts as 0."""
    if len(task.steps) == 1:
        return results[0]
    named = list(zip((step.name for step in task.steps), results, strict=False))
    (name, last), stopped = named[-1], len(results) < len(task.steps)
    last = replace(
        last,
        output="\n".join(f"[{name}] {each.rewards or ''}\n{each.output}" for name, each in named),
        duration_ms=sum(each.duration_ms for each in results),
    )
    if not last.rewards:
        return replace(last, reason=f"in step {name}, {last.reason}")
    counted = results[len(task.steps) - 1 :] if task.last_step_decides else results
    count = 1 if task.last_step_decides else len(task.steps)
    keys = dict.fromkeys(key for each in counted or results for key in each.rewards)
    return replace(
        last,
        status="passed" if not stopped and all(each.status == "passed" for each in counted) else "failed",
        reason=f"step {name} fell short of its `min_reward`, which ended the task" if stopped else "",
        rewards={key: fsum(each.rewards.get(key, 0) for each in counted) / count for key in keys},
    )
