"""The `container` sandbox: start a container for each trial, and remove them all at the end."""

import asyncio
import os
import signal
import socket
from collections.abc import Callable, Coroutine, Sequence
from pathlib import Path
from time import monotonic
from typing import Any, TypeVar

from seatrial.core.agent import SandboxKind
from seatrial.core.errors import InputError, PlatformError
from seatrial.core.ports import AgentResult, TaskInput
from seatrial.core.tools import Signature
from seatrial.core.trace import Ending, Event, Gap
from seatrial.sandbox import endings, forking
from seatrial.sandbox.config import SandboxConfig
from seatrial.sandbox.containers import image
from seatrial.sandbox.containers.container import Container
from seatrial.sandbox.containers.private import WORKDIR, command_result, command_script, private_arguments
from seatrial.sandbox.containers.session import EngineSession
from seatrial.sandbox.gaps import unwatched_processes
from seatrial.sandbox.guest.network import NAME_SERVER
from seatrial.sandbox.guest.protocol import NAMESPACE_GATEWAY
from seatrial.sandbox.network import addresses_to_bind
from seatrial.sandbox.pipes import command_input, printed_answer

T = TypeVar("T")
_ENGINE_FAILED = 125
_SIGNALLED = 128
_GAPS = (
    *unwatched_processes("in a container"),
    Gap("functions", "An agent's own functions are not seen in a container."),
)


class ContainerSandbox:
    """Owns a run's containers, and the janitor process that removes them if the harness is killed."""

    kind: SandboxKind = "container"

    def __init__(self, config: SandboxConfig) -> None:
        if not config.agent.image:
            raise InputError("The `container` sandbox needs an image. Write `agent: {image: NAME}`.")
        self.config = config
        self.notes: list[str] = []
        self.signatures: dict[str, Signature] = {}
        self._starting = asyncio.Semaphore(2 * (os.cpu_count() or 1))
        self._closing = False
        self._session: EngineSession | None = None
        self._listeners: list[socket.socket] = []
        self._containers: set[Container] = set()
        self._background: set[asyncio.Task[Any]] = set()

    async def start(self) -> None:
        if not forking.ON_LINUX:
            raise InputError("An `image` agent needs Seatrial to run on Linux, beside its container engine.")
        forking.allow_many_files()
        self._session = session = EngineSession()
        self.engine, self._folder = session.engine, session.folder
        self._common = image.common_arguments(session.label)
        try:
            anchor = self.in_background(image.plan_anchor(self.engine, self._folder))
            self.launch = await image.plan_launch(session, self.config, self._common)
            self.image_id = self.launch.image_id
            self._anchor = await anchor
        except BaseException:
            await self.close()
            raise
        if not self.launch.gated:
            self.notes.append("The image has no /bin/sh, so its containers cannot be started ahead of time.")

    async def open_slot(self) -> "ContainerSlot":
        path = os.path.join(self._folder, os.urandom(4).hex())
        with socket.create_server(path, family=socket.AF_UNIX) as server:
            addresses = [("tcp", *NAMESPACE_GATEWAY)]
            if served := self.config.network:
                addresses += [("udp", *NAME_SERVER), *(("tcp", *each) for each in addresses_to_bind(served))]
            arguments = [
                *self._common,
                *self._anchor,
                path,
                *(":".join(map(str, each)) for each in addresses),
            ]
            anchor = await self.in_background(self.new_container(arguments, signals_ready=True))
            server.settimeout(1)  # The anchor has connected and sent before it says that it is ready.
            try:
                with server.accept()[0] as connection:
                    bound = [
                        socket.socket(fileno=fd) for fd in socket.recv_fds(connection, 1, len(addresses))[1]
                    ]
                    listener = bound[0]
            except (OSError, IndexError) as error:
                log = anchor.pipes.take_log().strip()
                raise PlatformError(
                    f"The container that holds the network sent no listener. {log}"
                ) from error
        self._listeners += bound
        slot = ContainerSlot(self, listener, anchor.name)
        slot.host_sockets = bound[1:]
        if slot.spare:
            await asyncio.shield(slot.spare)
        return slot

    async def close(self) -> None:
        self._closing = True
        await asyncio.gather(*self._background, return_exceptions=True)
        removals = [self.discard(container) for container in list(self._containers)]
        await asyncio.gather(*removals, return_exceptions=True)
        for listener in self._listeners:
            listener.close()
        if self._session:
            await self._session.close()

    async def new_container(self, arguments: Sequence[str], signals_ready: bool) -> Container:
        async with self._starting:
            if self._closing:
                raise PlatformError("The sandbox was closed.")
            container = Container(self.engine, self.config.limits.output_kb << 10)
            self._containers.add(container)
            await container.start(arguments)
            if signals_ready:
                await container.wait_until_ready()
        return container

    def discard(self, container: Container) -> asyncio.Task[None]:
        self._containers.discard(container)
        return self.in_background(container.remove())

    def in_background(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._background.add(task)
        task.add_done_callback(self._forget)
        return task

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._background.discard(task)
        if not task.cancelled():
            task.exception()  # Whoever needs the task awaits it. The janitor makes up for a failed removal.


class ContainerSlot:
    """Runs each trial in a new container, which was started while the one before it ran."""

    prefix = ""
    host_sockets: Sequence[socket.socket] = ()
    on_log: Callable[[bytes], None] | None = None
    private: Path | None = None

    def __init__(self, sandbox: ContainerSandbox, listener: socket.socket, anchor: str) -> None:
        self.listener = listener
        self._sandbox = sandbox
        self._limits = sandbox.config.limits
        self._arguments = [f"--network=container:{anchor}", *sandbox.launch.arguments]
        if folders := sandbox.config.private:
            self.private = folders.new_slot()
            user = image.own_user(sandbox.engine)
            self._arguments[:0] = private_arguments(self.private, folders.names, user)
        self._gated = sandbox.launch.gated
        self._running: Container | None = None
        self._stop: endings.Stop | None = None
        self.spare = self._start_container() if self._gated else None

    def watch(self, observe: Callable[[Event | Gap], None]) -> None:
        for gap in _GAPS:
            observe(gap)

    async def run(self, task_input: TaskInput) -> AgentResult:
        self._stop = None
        starting, self.spare = self.spare or self._start_container(task_input.workspace), None
        try:
            self._running = container = await asyncio.shield(starting)
            try:
                return await self._run_in(container, task_input)
            finally:
                self._running = None
                # A client that failed may have left its container running, with the private folders.
                still_runs = container.exit_code is None or bool(self.private and container.exit_code)
                removal = self._sandbox.discard(container)
                if still_runs:
                    await asyncio.shield(removal)
        except (PlatformError, OSError) as error:
            return AgentResult("platform", 0, detail=str(error))

    def stop(self, ending: Ending, detail: str) -> None:
        self._stop = self._stop or (ending, detail)
        if self._running:
            self._running.changed.set()

    def _start_container(self, in_workspace: bool = False) -> asyncio.Task[Container]:
        """A gated container is told where to work when its task arrives."""
        workdir = [f"--workdir={WORKDIR}"] if in_workspace and not self._gated else []
        arguments = [*workdir, *self._arguments]
        return self._sandbox.in_background(self._sandbox.new_container(arguments, self._gated))

    async def _run_in(self, container: Container, task_input: TaskInput) -> AgentResult:
        if self._stop or container.exit_code is not None:
            raise PlatformError("The trial's container was not running in time for its task.")
        pipes, started = container.pipes, monotonic()
        pipes.echo_log(self.on_log)
        command, go = task_input.command, b"workspace\n" if task_input.workspace else b"\n"
        task = command_script(command) if command else command_input(task_input)
        pipes.send(go * self._gated + task, last=True)
        if self._gated:
            self.spare = self._start_container()
        while container.exit_code is None and not self._stop and not pipes.flooded:
            await container.next_change()
        pipes.drain()
        latency = (monotonic() - started) * 1000
        stop = self._stop or (endings.over_output(self._limits) if pipes.flooded else None)
        log = pipes.take_log()
        if command and not stop:
            code = container.exit_code or 0
            stop = await self._engine_or_limit(container, log) if code else None
            if not stop:
                return command_result(command, code, bytes(pipes.answers), latency, log)
        if not stop and not container.exit_code:
            # The engine takes a while to report the exit, which is not the agent's time.
            latency = (
                (container.last_answered - started) * 1000 if container.last_answered > started else latency
            )
            return AgentResult("completed", latency, printed_answer(pipes.answers), log=log)
        stop = stop or await self._engine_or_limit(container, log)
        ending, detail = stop or endings.exited(endings.from_shell(container.exit_code or 0), log)
        return AgentResult(ending, latency, detail=detail, log=log)

    async def _engine_or_limit(self, container: Container, log: str) -> endings.Stop | None:
        """Say why a container failed, unless its program did so by itself."""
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
        return None
