"""One trial at a time, each in a new container that was started while the one before it ran."""

import asyncio
import signal
import socket
from collections.abc import Callable
from time import monotonic
from typing import TYPE_CHECKING

from seatrial.core.errors import PlatformError
from seatrial.core.ports import AgentResult, TaskInput
from seatrial.core.trace import Ending
from seatrial.sandbox import endings
from seatrial.sandbox.containers.container import Container
from seatrial.sandbox.pipes import command_input, printed_answer

if TYPE_CHECKING:
    from seatrial.sandbox.containers.sandbox import ContainerSandbox

_ENGINE_FAILED = 125
_SIGNALLED = 128


class ContainerSlot:
    prefix = ""
    on_log: Callable[[bytes], None] | None = None

    def __init__(self, sandbox: "ContainerSandbox", listener: socket.socket, anchor: str) -> None:
        self.listener = listener
        self._sandbox = sandbox
        self._limits = sandbox.config.limits
        self._arguments = [f"--network=container:{anchor}", *sandbox.launch.arguments]
        self._gated = sandbox.launch.gated
        self._running: Container | None = None
        self._stop: endings.Stop | None = None
        self.spare = self._start_container() if self._gated else None

    async def run(self, task_input: TaskInput) -> AgentResult:
        self._stop = None
        starting, self.spare = self.spare or self._start_container(), None
        try:
            self._running = container = await asyncio.shield(starting)
            try:
                return await self._run_in(container, task_input)
            finally:
                self._running = None
                still_runs = container.exit_code is None
                removal = self._sandbox.discard(container)
                if still_runs:
                    await asyncio.shield(removal)
        except (PlatformError, OSError) as error:
            return AgentResult("platform", 0, detail=str(error))

    def stop(self, ending: Ending, detail: str) -> None:
        self._stop = self._stop or (ending, detail)
        if self._running:
            self._running.changed.set()

    def _start_container(self) -> asyncio.Task[Container]:
        return self._sandbox.in_background(self._sandbox.new_container(self._arguments, self._gated))

    async def _run_in(self, container: Container, task_input: TaskInput) -> AgentResult:
        if self._stop or container.exit_code is not None:
            raise PlatformError("The trial's container was not running in time for its task.")
        pipes, started = container.pipes, monotonic()
        pipes.echo_log(self.on_log)
        pipes.send(b"\n" * self._gated + command_input(task_input), last=True)
        if self._gated:
            self.spare = self._start_container()
        while container.exit_code is None and not self._stop and not pipes.flooded:
            await container.next_change()
        pipes.drain()
        latency = (monotonic() - started) * 1000
        stop = self._stop or (endings.over_output(self._limits) if pipes.flooded else None)
        log = pipes.take_log()
        if not stop and not container.exit_code:
            # The engine takes a while to report the exit, which is not the agent's time.
            latency = (
                (container.last_answered - started) * 1000 if container.last_answered > started else latency
            )
            return AgentResult("completed", latency, printed_answer(pipes.answers), log=log)
        ending, detail = stop or await self._why_it_failed(container, log)
        return AgentResult(ending, latency, detail=detail, log=log)

    async def _why_it_failed(self, container: Container, log: str) -> endings.Stop:
        engine, code = self._sandbox.engine, container.exit_code or 0
        state = "--format={{.State.OOMKilled}} {{.State.ExitCode}}"
        out_of_memory, _, own_code = (await engine.run("inspect", state, container.name)).output.partition(
            " "
        )
        if out_of_memory == "true":
            return endings.over_memory(self._limits)
        if code == _SIGNALLED + signal.SIGKILL:  # With version 1 control groups, podman misses the cause.
            return "limit", f"The agent was killed, as happens past {self._limits.memory_mb} MB of memory."
        if code == _ENGINE_FAILED and own_code != str(code):
            return "platform", f"{engine.name} failed: {log.strip()[-500:]}"
        if code == _SIGNALLED + signal.SIGXCPU and self._limits.cpu_seconds:
            return endings.over_cpu(self._limits.cpu_seconds)
        return endings.exited(endings.from_shell(code), log)
