"""Run the worker of a `serve` agent: start the server, send it each message, and wait for its background work."""

from __future__ import annotations

import http.client
import os
import re
import socket
import sys
import time
from contextlib import suppress
from glob import glob

from seatrial.core.service_replies import BadReply
from seatrial.core.service_requests import BadRequest, ServiceSession
from seatrial.sandbox.guest import load, protocol, tool_client
from seatrial.sandbox.guest.confining.view import find_program
from seatrial.sandbox.guest.plan import Failed, Plan
from seatrial.sandbox.guest.serving import python
from seatrial.sandbox.guest.signals import signal
from seatrial.sandbox.guest.task import Task
from seatrial.sandbox.guest.turns import converse
from seatrial.sandbox.guest.values import to_json
from seatrial.sandbox.guest.worker import Work, execute

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import NoReturn

    from seatrial.sandbox.guest.exit_handlers import ExitHandlers

_PORT = re.compile(r"\$PORT\b|\$\{PORT\}")
_OTHER_PORT_SECONDS = 8
"""How long a server may listen on another port only, as one for metrics may open first."""
_LOOKS, _BETWEEN_LOOKS = 10, 0.03


def serve_work(plan: Plan, at_exit: ExitHandlers | None) -> Work:
    """With `at_exit`, the server is a Python program that runs in a fork of this process."""
    program = find_program(plan.command[0], plan)

    def work(tasks: int, answers: int, end_set_up: Callable[[], None]) -> None:
        if not (request := protocol.read_message(tasks)):
            return
        text, messages, context, tools, now, interface, attachments, is_conversation = request
        task = Task(text, messages, context, tools, now, interface, attachments)
        load.set_clock(now)
        server = _Server(plan, task, now)
        end_set_up()
        server.start(program, at_exit, answers)
        try:
            server.wait_until_ready()
            protocol.write_all(answers, protocol.frame(protocol.LOADED))
            output = (
                converse(server.reply_to, server.settle, task) if is_conversation else server.reply_to(task)
            )
            protocol.write_all(answers, protocol.frame(protocol.DATA, to_json(output)))
        except (Failed, BadRequest, BadReply, ValueError) as error:
            protocol.write_all(answers, protocol.frame(protocol.RAISED, str(error).encode(errors="replace")))
            server.kill()
            return
        if not is_conversation:
            server.settle()
        server.stop()

    return work


class _Server:
    def __init__(self, plan: Plan, task: Task, now: str | None) -> None:
        assert plan.service
        self._plan, self._settings = plan, plan.service
        self._port: int = self._settings["port"] or self._free_port()
        self._session = ServiceSession(self._settings["path"], self._settings, os.environ, task.context, now)
        # Each process of the server that has Seatrial's hooks connects to this.
        self._control = socket.create_server(("127.0.0.1", 0))
        self._control.setblocking(False)
        self._hooks: list[socket.socket] = []
        self._pid = 0
        self._is_seen = False

    def start(self, program: str, at_exit: ExitHandlers | None, answers: int) -> None:
        os.environ.update(
            {name: self._with_port(value) for name, value in os.environ.items() if "$" in value}
        )
        os.environ.update(PORT=str(self._port), SEATRIAL_CONTROL=str(self._control.getsockname()[1]))
        if pid := os.fork():
            self._pid = pid
        else:
            os.close(answers)
            self._become_server(program, at_exit)

    def wait_until_ready(self) -> None:
        began, checked, others = time.monotonic(), 0.0, set[int]()
        while True:
            with socket.socket() as probe:
                if not probe.connect_ex(("127.0.0.1", self._port)):
                    break
            self._require_running("before it listened on $PORT")
            waited = time.monotonic() - began
            if self._plan.kind == "namespace" and waited > checked + _OTHER_PORT_SECONDS:
                checked, others = waited, self._other_ports(others)
            time.sleep(min(0.002 + waited / 20, 0.1))

    def reply_to(self, task: Task) -> object:
        request = self._session.request(task.input, task.messages, list(map(vars, task.attachments)))
        most = self._settings["most_bytes"]
        connection = http.client.HTTPConnection("localhost", self._port)
        headers = {name: value.encode(errors="replace") for name, value in request.headers.items()}
        try:
            connection.sock = socket.create_connection(("127.0.0.1", self._port))
            connection.request("POST", request.target, request.body, {"connection": b"close"} | headers)
            response = connection.getresponse()
            if len(body := response.read(most + 1)) > most:
                raise Failed(f"The server's reply was larger than {most >> 10} KB (limits.output_kb).")
            if response.length:
                raise http.client.IncompleteRead(body)
        except (OSError, http.client.HTTPException) as error:
            self._require_running("before it answered")
            raise Failed(f"The server broke off its reply ({type(error).__name__}).") from None
        finally:
            connection.close()
        answer = self._session.answer(response.status, response.getheaders(), body)
        if self._session.ending != "whole":
            tool_client.report({"type": "ended_early", "how": self._session.ending})
        if self._session.beside:
            tool_client.report({"type": "beside", "fields": self._session.beside})
        return answer

    def settle(self) -> None:
        """Wait for the work that goes on after a reply. Where no hook can see it, wait the whole time allowed."""
        began, grace = time.monotonic(), self._plan.background_seconds
        with suppress(BlockingIOError):
            while True:
                self._hooks.append(self._control.accept()[0])
        states = [_ask(hook, grace) for hook in self._hooks]
        self._is_seen = bool(states) and all(state == python.SEEN for state in states)
        if self._plan.python and not {python.SEEN, python.FORKED} & set(states):
            tool_client.report({"type": "unwatched"})
        if self._is_seen or not grace:
            return
        time.sleep(max(began + grace - time.monotonic(), 0))
        if program := _program_at_work(self._pid):
            tool_client.report({"type": "cut_off", "work": f"the server's process {program}"})
        elif not self._settings["wait_is_stated"]:
            # A timer in an event loop looks the same from outside as an idle server.
            tool_client.report({"type": "unseen_work"})

    def stop(self) -> None:
        """Leave only the programs that the application started, for which the slot waits."""
        if not self._is_seen:
            self.kill()
        for hook in self._hooks:
            with suppress(OSError):
                hook.sendall(b"exit\n")
                hook.recv(1)
        with suppress(OSError):
            os.kill(self._pid, signal.SIGKILL)
            os.waitpid(self._pid, 0)

    def kill(self) -> None:
        with suppress(OSError):
            (os.killpg if self._plan.linux else os.kill)(self._pid, signal.SIGKILL)
            os.waitpid(self._pid, 0)

    def _become_server(self, program: str, at_exit: ExitHandlers | None) -> NoReturn:
        try:
            # Elsewhere, the slot finds a trial's processes by their group.
            if self._plan.linux:
                os.setpgid(0, 0)
            self._control.close()
            if at_exit:
                name, arguments = self._settings["python"][:2]
                python.run(name, list(map(self._with_port, arguments)), self._plan, at_exit)
            execute(
                program,
                Plan(**vars(self._plan) | {"command": list(map(self._with_port, self._plan.command))}),
            )
        except BaseException as error:
            sys.__excepthook__(type(error), error, error.__traceback__)
        os._exit(1)

    def _with_port(self, text: str) -> str:
        return _PORT.sub(str(self._port), text)

    def _free_port(self) -> int:
        self._reserved = socket.socket()
        self._reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reserved.bind(("127.0.0.1", 0))
        port: int = self._reserved.getsockname()[1]
        if not self._plan.linux:  # Linux lets the server listen there, and gives no other trial the port.
            self._reserved.close()
        return port

    def _require_running(self, when: str) -> None:
        ended, status = os.waitpid(self._pid, os.WNOHANG)
        if ended:
            raise Failed(
                f"The server exited with code {os.waitstatus_to_exitcode(status)} {when}. See its log."
            )

    def _other_ports(self, earlier: set[int]) -> set[int]:
        """Return the ports that the server listens on. Raises `Failed` if it did so at the last look too."""
        opened = _ports_of_processes() - {self._control.getsockname()[1]}
        if self._port in opened & earlier:
            raise Failed("The server listens on $PORT, but not at 127.0.0.1. Give it that host, or 0.0.0.0.")
        if ports := opened & earlier:
            raise Failed(
                f"The server listens on port {min(ports)}, and not on 127.0.0.1:$PORT. Pass it $PORT, or set "
                f'`env: {{PORT: "{min(ports)}"}}`.'
            )
        return opened


def _ask(hook: socket.socket, grace: float) -> bytes:
    try:
        hook.setblocking(True)
        hook.sendall(f"{grace}\n".encode())
        return hook.recv(1)
    except OSError:
        return b""


def _program_at_work(group: int) -> str | None:
    """Name a process of the group that keeps computing, or stays in a `sleep`. An idle one waits for events."""
    first = last = _unblocked_threads(group)
    for _ in range(_LOOKS):
        if not last:
            return None
        time.sleep(_BETWEEN_LOOKS)
        last = {thread: now for thread, now in _unblocked_threads(group).items() if thread in last}
    # On a busy machine, an idle server may wait this long for its turn to run.
    working = (
        name for thread, (name, sleeps, ticks) in last.items() if sleeps or ticks > first[thread][2] + 1
    )
    return next(working, None)


def _unblocked_threads(group: int) -> dict[str, tuple[str, bool, int]]:
    """Give the name of each thread that runs or sleeps, whether it sleeps, and its CPU time. Empty without Linux."""
    threads = {}
    for folder in glob("/proc/[0-9]*/task/*"):
        with suppress(OSError, IndexError), open(f"{folder}/stat", errors="replace") as stat:
            name, _, rest = stat.read().partition("(")[2].rpartition(")")
            if int((fields := rest.split())[2]) != group:
                continue
            with open(f"{folder}/wchan") as waits_in:
                sleeps = "nanosleep" in waits_in.read()
            if sleeps or fields[0] == "R":
                threads[folder] = (name, sleeps, int(fields[11]) + int(fields[12]))
    return threads


def _ports_of_processes() -> set[int]:
    """List the ports on which the trial's own processes listen, which leaves out the gateway's."""
    held, ports = set(), set()
    for descriptor in glob("/proc/[0-9]*/fd/*"):
        with suppress(OSError):
            held.add(os.readlink(descriptor))
    for table in ("tcp", "tcp6"):
        with suppress(OSError), open(f"/proc/net/{table}") as rows:
            listening = (
                row for row in map(str.split, rows) if row[3] == "0A" and f"socket:[{row[9]}]" in held
            )
            ports |= {int(row[1].rpartition(":")[2], 16) for row in listening}
    return ports
