"""Run a slot, which forks a worker for each trial, enforces its limits and cleans up after it.

Tasks and answers pass through pipes between the harness and the worker, so none enters this process.
"""

from __future__ import annotations

import _socket
import os
import sys
from select import select
from time import monotonic, process_time, sleep

from seatrial.sandbox.guest import protocol
from seatrial.sandbox.guest.confining import seccomp
from seatrial.sandbox.guest.confining.base import Confinement
from seatrial.sandbox.guest.plan import Refused
from seatrial.sandbox.guest.processes import LinuxProcessTree, ProcessTree
from seatrial.sandbox.guest.protocol import KILL, REPORT
from seatrial.sandbox.guest.signals import signal, watch_children
from seatrial.sandbox.guest.worker import Work

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

_POLL_SECONDS = 0.05
_POLL_SECONDS_WHILE_GROWING = 0.01
_PEAK_UNIT = 1 if sys.platform == "darwin" else 1024


class Slot:
    def __init__(self, confinement: Confinement, work: Work, channel: int, agents_handler: Any) -> None:
        self._confinement = confinement
        self._work = work
        self._channel = _socket.socket(fileno=channel)
        self._channel_fd = channel
        self._agents_handler = agents_handler or signal.SIG_DFL
        # The handlers that the agent's import installed are for its trials, and must not run here.
        self._agents_mask = signal.pthread_sigmask(
            signal.SIG_SETMASK, signal.valid_signals() - {signal.SIGCHLD}
        )
        self._tree = LinuxProcessTree() if confinement.plan.linux else ProcessTree()
        self._max_memory = confinement.plan.memory_mb << 20
        self._child_ended, self._wakeup = watch_children()
        self._number = 0
        self._worker = 0
        self._stopping = False
        self._failure = protocol.WITHIN_LIMITS
        self._cpu = 0.0
        self._process_count = 0
        # A worker sends a byte and closes its end just before the agent's code runs, so the agent can
        # neither send that byte nor take it back. A pipe could be opened again through /proc.
        self._set_up_ended, self._set_up_signal = _socket.socketpair()
        self._set_up_ended.setblocking(False)

    def serve(self, listeners: list[int]) -> NoReturn:
        if self._confinement.plan.watches_calls:
            self._pass_on_system_calls()
        while len(listeners) > 1:  # The gateway's own listener is the first, and goes with the pipes.
            self._hand_over(protocol.BOUND, listeners.pop())
        report = REPORT.pack(protocol.OPENED, 0, 0, 0, 0)
        while True:
            tasks, to_worker = os.pipe()
            from_worker, answers = os.pipe()
            from_log, log = os.pipe()
            harness_ends = [to_worker, from_worker, from_log, *listeners]
            try:
                protocol.send(self._channel, report, harness_ends)
            except OSError:
                self._exit()
            for fd in harness_ends:
                os.close(fd)
            listeners = []
            self._number += 1
            self._stopping = False
            while not self._stopping and self._channel_fd in select([tasks, self._channel_fd], [], [])[0]:
                self._read_kill_request()
            report = self._run(tasks, answers, log)

    def _pass_on_system_calls(self) -> None:
        """Install the filter once for all trials. Only the harness keeps its listener."""
        try:
            listener = seccomp.watch(self._confinement.plan.kind != "process")
        except (OSError, Refused):
            return  # The harness gets no listener, and records the gap in each trace.
        self._hand_over(protocol.WATCHING, listener)

    def _hand_over(self, kind: bytes, fd: int) -> None:
        try:
            protocol.send(self._channel, REPORT.pack(kind, 0, 0, 0, 0), [fd])
        except OSError:
            self._exit()
        os.close(fd)

    def _run(self, tasks: int, answers: int, log: int) -> bytes:
        try:
            self._confinement.begin_trial()
            self._worker = os.fork()
            if not self._worker:
                self._become_worker(tasks, answers, log)
        except OSError as error:
            return REPORT.pack(protocol.ENDED, protocol.NOT_STARTED, error.errno, 0, 0)
        finally:
            os.close(tasks)
            os.close(answers)
            os.close(log)
        started = monotonic()
        self._failure, self._cpu, self._process_count = protocol.WITHIN_LIMITS, 0.0, 1
        status, usage = self._supervise(started)
        elapsed = monotonic() - started
        if self._tree.remains(self._worker):
            self._measure()
            if not status and self._confinement.plan.settles:
                self._wait_for_orphans()
            self._kill_all()
        self._worker = 0
        if usage.ru_maxrss * _PEAK_UNIT > self._max_memory:
            self._failure = protocol.OVER_MEMORY
        try:
            self._set_up_ended.recv(1)
        except BlockingIOError:
            self._failure = self._failure or protocol.NOT_SET_UP
        cpu = max(self._cpu, usage.ru_utime + usage.ru_stime)
        report = REPORT.pack(protocol.ENDED, self._failure, os.waitstatus_to_exitcode(status), cpu, elapsed)
        try:
            self._confinement.end_trial()
            if self._confinement.scratch_was_used():
                self._confinement.renew_scratch()
        except (OSError, RecursionError):
            # The agent can cause this, as with folders nested too deeply, so its trial still counts.
            self._channel.send(report)
            self._exit()
        return report

    def _become_worker(self, tasks: int, answers: int, log: int) -> NoReturn:
        try:
            os.dup2(log, 1)
            os.dup2(log, 2)
            os.setpgid(0, 0)
            # Its result is not the descriptor to close: asyncio resets it in each fork, from Python 3.12.
            signal.set_wakeup_fd(-1)
            os.close(self._wakeup)
            signal.signal(signal.SIGCHLD, self._agents_handler)
            signal.pthread_sigmask(signal.SIG_SETMASK, self._agents_mask)
            os.close(self._child_ended)
            self._channel.close()
            self._set_up_ended.close()
            self._confinement.enter_trial()
            if self._confinement.workspace:
                os.chdir(self._confinement.workspace)
                os.environ["PWD"] = self._confinement.workspace
            self._work(tasks, answers, self._end_set_up)
            os._exit(0)
        except BaseException as error:
            sys.__excepthook__(type(error), error, error.__traceback__)
        finally:
            os._exit(126)

    def _end_set_up(self) -> None:
        if self._set_up_signal.fileno() >= 0:  # A reused worker calls this for every task.
            self._set_up_signal.send(b".")
            self._set_up_signal.close()

    def _supervise(self, started: float) -> tuple[int, Any]:
        next_measurement = started + _POLL_SECONDS
        while True:
            if self._stopping or self._failure:
                self._tree.kill(self._worker)
                os.kill(self._worker, signal.SIGKILL)
                return os.wait4(self._worker, 0)[1:]
            if self._wait(max(0, next_measurement - monotonic())):
                while (ended := os.wait4(-1, os.WNOHANG))[0]:
                    if ended[0] == self._worker:
                        return ended[1:]
            if (now := monotonic()) >= next_measurement:
                before, process_count = process_time(), self._process_count
                self._measure()
                # Hundreds of slots may be polling, so long trials and slow measurements get longer pauses.
                pause = max(_POLL_SECONDS, min((now - started) / 4, 0.5), 300 * (process_time() - before))
                next_measurement = now + (
                    _POLL_SECONDS_WHILE_GROWING if self._process_count > process_count else min(pause, 2)
                )

    def _wait_for_orphans(self) -> None:
        """A child that the agent started and did not wait for may be about to send an email."""
        patience = self._confinement.plan.background_seconds
        last_chance = monotonic() + patience
        while monotonic() < last_chance and not (self._stopping or self._failure):
            self._wait(_POLL_SECONDS)
            if not self._tree.remains(self._worker):
                return
            self._measure()
        if patience and not self._stopping:
            self._failure = self._failure or protocol.LEFT_RUNNING

    def _wait(self, seconds: float) -> bool:
        """Wait, handling any kill request. Returns whether a child ended."""
        ready = select([self._child_ended, self._channel_fd], [], [], seconds)[0]
        if self._channel_fd in ready:
            self._read_kill_request()
        return self._child_ended in ready and bool(os.read(self._child_ended, 4096))

    def _measure(self) -> None:
        most = self._confinement.plan.processes
        lone = self._tree.if_alone(self._worker)
        crowded = not lone and self._tree.clearly_exceeds(most, self._worker)
        members = {self._worker: lone} if lone else {} if crowded else self._tree.members(self._worker)
        self._process_count = len(members)
        if crowded or sum(process.threads for process in members.values()) > most:
            self._failure = self._failure or protocol.OVER_PROCESSES
        elif self._tree.memory(members, self._max_memory) > self._max_memory:
            self._failure = self._failure or protocol.OVER_MEMORY
        cpu = sum(process.cpu for process in members.values())
        if cpu > self._cpu:
            self._cpu = cpu
            try:
                self._channel.send(REPORT.pack(protocol.USED, 0, 0, cpu, 0))
            except OSError:
                self._exit()

    def _read_kill_request(self) -> None:
        try:
            request = self._channel.recv(KILL.size)
        except OSError:
            request = b""
        if not request:
            self._exit()
        self._stopping = self._stopping or KILL.unpack(request)[0] == self._number

    def _kill_all(self) -> None:
        self._tree.kill(self._worker)
        # Where orphans are not adopted, it is for others to reap them, which they may never do.
        while self._confinement.plan.linux and self._tree.remains(self._worker):
            sleep(0.001)
            self._tree.kill(self._worker)

    def _exit(self) -> NoReturn:
        if self._worker:
            self._kill_all()
        os._exit(0)
