"""Run trials in a slot of the guest. All that the guest sends is untrusted and limited in size."""

import asyncio
import os
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from seatrial.core.ports import AgentResult, TaskInput
from seatrial.core.trace import Ending, Event, Gap, left_running
from seatrial.providers.decoding import decode
from seatrial.sandbox import endings
from seatrial.sandbox.config import SandboxConfig
from seatrial.sandbox.gaps import unwatched_processes
from seatrial.sandbox.guest import protocol
from seatrial.sandbox.guest.background import SETTLED
from seatrial.sandbox.guest.protocol import FRAME, KILL, REPORT
from seatrial.sandbox.pipes import Pipes, command_input, printed_answer
from seatrial.sandbox.syscalls import SyscallWatcher

_OPEN_SECONDS = 120
_KILL_SECONDS = 10
_SET_UP_SECONDS = 1
"""A set-up that is stopped sooner did not hang: the agent may have used up its time on earlier turns."""
_LOST: endings.Stop = ("platform", "The sandbox stopped while the trial ran.")
_STILL_WORKING = "The agent answered, but a thread that it started was still running at the timeout."
_UNWATCHED = {
    True: unwatched_processes("on this host, which refuses a seccomp listener"),
    False: unwatched_processes("in the `process` sandbox, unless it runs on Linux and a check names a tool")[
        :1
    ],
}
_NO_REPORT = bytes(REPORT.size)
_encode = msgspec.json.Encoder().encode


class Watching(NamedTuple):
    """What a slot needs in order to observe its trials."""

    kind: str
    writable: tuple[str, ...]
    """The folders that `landlock` lets the agent write."""
    gaps: tuple[Gap, ...]
    has_filter: bool
    """Whether the guest was asked to pass on its system calls."""
    command: tuple[str, ...] = ()
    """The agent's own program, whose start is no event."""
    server: str = ""
    """The address of the agent's own server, which refuses connections until it is ready."""


class ForkedSlot:
    """The harness's end of one slot process, which it restarts if that is lost."""

    private: Path | None = None
    """Holds the folders that only this slot's trials can use."""
    cpu_seconds = 0.0
    """What the latest trial has used, as last reported."""
    overlays = False
    """Whether it lays the workspace over the tree that the link `base` in `private` names."""

    def __init__(
        self,
        config: SandboxConfig,
        ask_parent: Callable[[socket.socket | None], Awaitable[socket.socket]],
        read_guest_log: Callable[[], str],
        listener: socket.socket | None,
        prefix: str,
        loads_late: bool,
        watching: Watching,
    ) -> None:
        self._watching, self._command = watching, watching.command
        self._syscalls: SyscallWatcher | None = None
        self._observe: Callable[[Event | Gap], None] | None = None
        self.prefix = prefix
        self.on_log: Callable[[bytes], None] | None = None
        self._loop = asyncio.get_running_loop()
        self._limits = config.limits
        self._is_command = bool(config.agent.command)
        self._runs_commands = config.runs_commands
        self._in_workspace = False
        self._is_node = bool(config.agent.node)
        self._reuse = config.reuse and not config.agent.program
        self._loads_late = loads_late or bool(config.agent.node or config.agent.serve)
        self._ask_parent = ask_parent
        self._read_guest_log = read_guest_log
        self._listener = listener
        self.host_sockets: list[socket.socket] = []
        self._most_host_sockets = 1 + len(config.network.addresses) if config.network else 0
        self._channel: socket.socket | None = None
        self._opened: asyncio.Future[None] | None = None
        self._pipes: Pipes | None = None
        self._worker_number = 0
        self._worker_is_loading = False
        self._trial: asyncio.Future[AgentResult] | None = None
        self._stop: endings.Stop | None = None
        self._deadline: asyncio.TimerHandle | None = None
        self._started = 0.0
        self._answered_ms: float | None = None
        """When a Python agent's answer was whole. It may have left work running."""
        self._max_cpu = 0.0
        self._cpu_before: float | None = 0

    @property
    def listener(self) -> socket.socket:
        assert self._listener
        return self._listener

    @property
    def is_loading(self) -> bool:
        """Whether the trial's process has yet to finish importing the agent."""
        if self._worker_is_loading and self._pipes:
            self._pipes.drain()  # The agent's first request can overtake the word that it has loaded.
            self._on_data()
        return self._worker_is_loading

    async def open(self) -> None:
        """Raises `OSError` if the guest cannot make the slot."""
        self._channel = await self._ask_parent(self._listener)
        self._worker_number = 0
        self._opened = self._loop.create_future()
        self._loop.add_reader(self._channel.fileno(), self._on_report)
        deadline = self._loop.call_later(_OPEN_SECONDS, self.disconnect)
        await self._opened
        deadline.cancel()
        if not self._pipes:
            raise OSError("its process ended")

    def watch(self, observe: Callable[[Event | Gap], None]) -> None:
        self._observe = observe
        for gap in self._watching.gaps:
            observe(gap)

    async def run(self, task_input: TaskInput) -> AgentResult:
        if self._trial:  # The last caller was cancelled, and its worker is still being killed.
            await asyncio.wait([self._trial])
        self._stop = None
        if not self._pipes:
            try:
                await self.open()
            except OSError as error:
                return AgentResult(
                    "platform",
                    0,
                    detail=f"The sandbox could not be restarted: {error}",
                    log=self._read_guest_log(),
                )
            if self._stop:
                return AgentResult(self._stop[0], 0, detail=self._stop[1])
        assert self._pipes
        trial: asyncio.Future[AgentResult] = self._loop.create_future()
        self._trial = trial
        if self._syscalls:
            self._syscalls.begin_trial()
        elif self._watching.has_filter or self._watching.kind == "process":
            for gap in _UNWATCHED[self._watching.has_filter]:
                self._saw(gap)
        self._max_cpu = self._limits.cpu_seconds or task_input.timeout
        self._cpu_before = None if self._reuse or self._loads_late else 0
        if self.private and task_input.workspace != self._in_workspace:
            self._in_workspace, mark = task_input.workspace, self.private / protocol.IN_WORKSPACE
            mark.touch() if task_input.workspace else mark.unlink()
        task = self._encoded(task_input)
        self._pipes.echo_log(self.on_log)
        self._started, self._answered_ms = monotonic(), None
        self._pipes.send(task, last=not self._reuse)
        try:
            return await trial
        except asyncio.CancelledError:
            if self._trial is trial:
                self._trial = self._loop.create_future()
                self.stop("platform", "The trial was cancelled.")
            raise

    def _encoded(self, task_input: TaskInput) -> bytes:
        if self._runs_commands:
            return protocol.message(list(task_input.command))
        if self._is_node:
            return command_input(task_input, conversation=task_input.conversation)
        return command_input(task_input) if self._is_command else _python_input(task_input)

    def stop(self, ending: Ending, detail: str) -> None:
        if ending == "timeout" and self._answered_ms is not None:
            self._loop.call_later(self._limits.background_wait + 1, self._stop_background_work, self._trial)
            return
        self._stop = self._stop or (ending, detail)
        if self._trial:
            self._kill()

    def _stop_background_work(self, trial: "asyncio.Future[AgentResult] | None") -> None:
        if trial and trial is self._trial:
            self._stop = self._stop or ("timeout", _STILL_WORKING)
            self._kill()

    def disconnect(self) -> None:
        """Close the channel, so that the slot kills its worker and exits. The next trial gets a new one."""
        if self._channel:
            self._loop.remove_reader(self._channel.fileno())
            self._channel.close()
            self._channel = None
        if self._syscalls:
            self._syscalls.close()
            self._syscalls = None
        if self._opened and not self._opened.done():
            self._opened.set_result(None)
        if self._trial:
            result = self._stopped(self._stop or _LOST, self._elapsed_ms())
            self._finish(result if self._stop else replace(result, log=result.log + self._read_guest_log()))
        self._replace_pipes([])

    def close(self) -> None:
        self.disconnect()
        for bound in filter(None, (self._listener, *self.host_sockets)):
            bound.close()

    def _saw(self, seen: Event | Gap) -> None:
        is_probe = isinstance(seen, Event) and (seen.kind, seen.target) == (
            "connection",
            self._watching.server,
        )
        if self._observe and self._trial and not is_probe:
            self._observe(seen)

    def _kill(self) -> None:
        if self._channel and not self._deadline:
            self._deadline = self._loop.call_later(_KILL_SECONDS, self.disconnect)
            with suppress(OSError):
                self._channel.send(KILL.pack(self._worker_number))

    def _on_report(self) -> None:
        assert self._channel
        try:
            report, fds = protocol.receive(self._channel, REPORT.size)
        except BlockingIOError:
            return
        except OSError:
            report, fds = b"", []
        kind, failure, code, cpu, seconds = REPORT.unpack(
            report if len(report) == REPORT.size else _NO_REPORT
        )
        if kind == protocol.USED and not fds:
            self._charge(cpu)
        elif kind == protocol.ENDED and len(fds) in (0, 3):
            if self._trial:
                self._charge(cpu)
                if failure == protocol.LEFT_RUNNING:
                    self._saw(left_running("a process that it started"))
                self._finish(self._result_after_exit(failure, code, seconds))
            if fds:
                self._replace_pipes(fds)
            else:  # The slot could not clean up after this trial.
                self.disconnect()
        else:
            self._on_set_up(kind, fds)

    def _on_set_up(self, kind: bytes, fds: list[int]) -> None:
        expects_sockets = not self._listener and len(self.host_sockets) < self._most_host_sockets
        if kind == protocol.WATCHING and len(fds) == 1 and not (self._syscalls or self._pipes):
            port = self._listener.getsockname()[1] if self._listener else protocol.NAMESPACE_GATEWAY[1]
            sandbox, writable, *_ = self._watching
            self._syscalls = SyscallWatcher(fds[0], sandbox, port, writable, self._command, self._saw)
        elif kind == protocol.BOUND and len(fds) == 1 and expects_sockets:
            self.host_sockets.append(socket.socket(fileno=fds[0]))
        elif kind == protocol.OPENED and len(fds) == (3 if self._listener else 4):
            self._listener = self._listener or socket.socket(fileno=fds.pop())
            self._replace_pipes(fds)
            if self._opened and not self._opened.done():
                self._opened.set_result(None)
        else:
            for fd in fds:
                os.close(fd)
            self.disconnect()

    def _replace_pipes(self, fds: list[int]) -> None:
        if self._pipes:
            self._pipes.close()
            self._pipes = None
        if self._deadline:
            self._deadline.cancel()
            self._deadline = None
        if fds:
            self._pipes = Pipes(
                fds, (self._limits.output_kb << 10) + FRAME.size + len(SETTLED), self._on_data
            )
            self._pipes.watch()
            self._worker_number += 1
            self._worker_is_loading = self._loads_late

    def _charge(self, cpu: float) -> None:
        """A process that did other work before this trial is charged from its first report on."""
        if self._cpu_before is None:
            self._cpu_before = cpu
        self.cpu_seconds = cpu - self._cpu_before
        if self._trial and self.cpu_seconds > self._max_cpu:
            self.stop(*endings.over_cpu(self._max_cpu))

    def _on_data(self) -> None:
        assert self._pipes
        if self._worker_is_loading:
            self._note_loaded(self._pipes.answers)
        if self._pipes.flooded:
            self._stop = self._stop or endings.over_output(self._limits)
            self._kill()
        elif self._trial and not (self._stop or self._is_command) and _is_whole(self._pipes.answers):
            self._answered_ms = self._answered_ms or self._elapsed_ms()
            if self._reuse and _is_whole(self._pipes.answers, len(SETTLED)):
                self._finish(self._answered(self._pipes, self._answered_ms))

    def _note_loaded(self, answers: bytearray) -> None:
        if answers.startswith(protocol.frame(protocol.LOADED)):
            del answers[: FRAME.size]
            self._worker_is_loading = False
            self._started = monotonic()

    def _result_after_exit(self, failure: int, code: int, seconds: float) -> AgentResult:
        """Build the result of a trial whose process has ended."""
        pipes = self._pipes
        assert pipes
        pipes.drain()
        if self._worker_is_loading:
            self._note_loaded(pipes.answers)
        # The slot's figure leaves out the fork, and any wait for the harness to get round to this report.
        latency = max(0, min(self._answered_ms or self._elapsed_ms(), seconds * 1000))
        if failure == protocol.NOT_SET_UP and (not self._stop or seconds > _SET_UP_SECONDS):
            detail = f"Seatrial's sandbox {endings.describe_exit(code)} before it called the agent."
            return self._stopped(("platform", detail), latency)
        if stop := self._stop or self._limit_failure(failure, code, pipes):
            return self._stopped(stop, latency)
        if self._runs_commands:
            if pipes.answers:  # The command itself has no way to write there.
                return self._stopped(("platform", printed_answer(pipes.answers)), latency)
            return AgentResult("completed", latency, log=pipes.take_log(), exit_code=code)
        if self._is_command and not code:
            return AgentResult("completed", latency, printed_answer(pipes.answers), log=pipes.take_log())
        if not self._is_command and _is_whole(pipes.answers):
            return self._answered(pipes, latency)
        log = pipes.take_log()
        ending, detail = endings.exited(code, log)
        return AgentResult(ending, latency, detail=detail, log=log)

    def _limit_failure(self, failure: int, code: int, pipes: Pipes) -> endings.Stop | None:
        if failure == protocol.OVER_MEMORY:
            return endings.over_memory(self._limits)
        if failure == protocol.OVER_PROCESSES:
            return endings.over_processes(self._limits)
        if failure == protocol.NOT_STARTED:
            return "platform", f"The trial's process could not be started: {os.strerror(code)}."
        return endings.over_output(self._limits) if pipes.flooded else None

    def _answered(self, pipes: Pipes, latency: float) -> AgentResult:
        kind, size = FRAME.unpack_from(pipes.answers)
        body = pipes.answers[FRAME.size : FRAME.size + size]
        pipes.answers.clear()
        log = pipes.take_log()
        if kind == protocol.TEXT:
            return AgentResult("completed", latency, body.decode(errors="replace"), log=log)
        if kind != protocol.DATA:
            return AgentResult(
                "crashed", latency, detail=body[: endings.MAX_DETAIL].decode(errors="replace"), log=log
            )
        try:
            return AgentResult("completed", latency, decode(bytes(body)), log=log)
        except ValueError as error:
            return AgentResult(
                "crashed", latency, detail=f"The agent's answer cannot be recorded: {error}", log=log
            )

    def _stopped(self, stop: endings.Stop, latency: float) -> AgentResult:
        return AgentResult(
            stop[0], latency, detail=stop[1], log=self._pipes.take_log() if self._pipes else ""
        )

    def _elapsed_ms(self) -> float:
        return (monotonic() - self._started) * 1000

    def _finish(self, outcome: AgentResult) -> None:
        trial, self._trial = self._trial, None
        if trial and not trial.done():
            trial.set_result(outcome)


def _is_whole(answers: bytearray, more: int = 0) -> bool:
    return len(answers) >= FRAME.size and len(answers) >= FRAME.size + FRAME.unpack_from(answers)[1] + more


def _python_input(task: TaskInput) -> bytes:
    messages = _encode(task.messages) if task.messages else b""
    context = _encode(task.context) if task.context else b""
    fields = (task.input, messages, context, _encode(task.tools), task.now, task.interface)
    return protocol.message((*fields, task.attachments, task.conversation))
