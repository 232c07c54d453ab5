"""Run commands in workspaces, confined as the agent is, but with no gateway and no view of the project."""

import asyncio
import os
from collections.abc import Sequence
from contextlib import AsyncExitStack

from msgspec.structs import replace

from seatrial.core.agent import Agent
from seatrial.core.errors import InputError
from seatrial.core.ports import AgentResult, Sandbox, Slot, TaskInput
from seatrial.runner.trial.private import PrivateRoot
from seatrial.sandbox.config import SandboxConfig
from seatrial.sandbox.create import create_sandbox
from seatrial.sandbox.guest.protocol import WORKSPACE
from seatrial.sandbox.workspace.area import Area


def area_of(slot: Slot) -> Area:
    """Raises `InputError` if the slot's sandbox has no private folders."""
    if (private := getattr(slot, "private", None)) is None:
        raise InputError("This sandbox cannot give a trial a workspace. Use a built-in sandbox.")
    return Area(private, getattr(slot, "overlays", False))


class CommandSlot:
    def __init__(self, slot: Slot) -> None:
        self.slot, self.area = slot, area_of(slot)

    async def run(self, command: Sequence[str], seconds: float) -> AgentResult:
        timer = asyncio.get_running_loop().call_later(
            seconds, self.slot.stop, "timeout", f"It was still running after {seconds:g} s."
        )
        try:
            return await self.slot.run(TaskInput("", timeout=seconds, workspace=True, command=tuple(command)))
        finally:
            timer.cancel()


class CommandSandbox:
    """A sandbox that can run one program, started when its first slot is opened."""

    def __init__(
        self, like: SandboxConfig, program: str, env: dict[str, str], root: PrivateRoot, stack: AsyncExitStack
    ) -> None:
        (empty := root.path / "empty").mkdir(exist_ok=True)
        in_workspace = "/" in program and not os.path.isabs(program)
        config = SandboxConfig(
            agent=Agent(command=("sh" if in_workspace else program,), image=like.agent.image),
            folder=empty,
            project=empty,
            kind=like.kind,
            hidden=like.hidden,
            boundary=like.boundary,
            env=env,
            limits=replace(like.limits, background_seconds=0),
            settles=like.settles,
            watched=like.watched,
            runs_commands=True,
        )
        self._sandbox: Sandbox = create_sandbox(root.added_to(config, WORKSPACE))
        stack.push_async_callback(self._sandbox.close)
        self._starting = asyncio.Lock()
        self._failure: InputError | None = None
        self._is_started = False
        self.idle: list[CommandSlot] = []

    @property
    def kind(self) -> str:
        return self._sandbox.kind

    async def start(self) -> None:
        """Raises `InputError`, each time, if the program is missing or the host cannot confine it."""
        async with self._starting:
            if not (self._is_started or self._failure):
                try:
                    await self._sandbox.start()
                    self._is_started = True
                except InputError as error:
                    self._failure = error
        if self._failure:
            raise InputError(str(self._failure).replace("The agent's command ", ""))

    async def take_slot(self) -> CommandSlot:
        await self.start()
        return self.idle.pop() if self.idle else CommandSlot(await self._sandbox.open_slot())
