"""A sandbox for command agents, written as a third party would: with only the public names.

It enforces the limits, but does not hide files or the network.
"""

import asyncio
import os
import secrets
import signal
import socket
import tempfile
import time
from contextlib import suppress

import psutil

from seatrial.sandbox.plugin import AgentResult, InputError, command_input


class SubprocessSandbox:
    def __init__(self, config):
        self.config, self.slots = config, []

    async def start(self):
        if not self.config.agent.command:
            raise InputError("This sandbox runs only `command` agents.")

    async def open_slot(self):
        self.slots.append(SubprocessSlot(self.config))
        return self.slots[-1]

    async def close(self):
        for slot in self.slots:
            slot.listener.close()


class SubprocessSlot:
    def __init__(self, config):
        self.config, self.limits = config, config.limits
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.prefix = f"/{secrets.token_hex(16)}"
        self.stopped = None

    def stop(self, ending, detail):
        self.stopped = self.stopped or (ending, detail)

    async def run(self, task):
        self.stopped, started = None, time.monotonic()
        with (
            tempfile.TemporaryDirectory() as scratch,
            tempfile.TemporaryFile() as given,
            tempfile.TemporaryFile() as answer,
            tempfile.TemporaryFile() as log,
        ):
            given.write(command_input(task))
            given.seek(0)
            env = self.config.environment(self.listener.getsockname(), self.prefix)
            agent = psutil.Popen(
                self.config.agent.command,
                cwd=self.config.folder,
                env=env | {"HOME": scratch, "TMPDIR": scratch},
                stdin=given,
                stdout=answer,
                stderr=log,
                process_group=0,
            )
            try:
                while not self.stopped and agent.poll() is None:
                    await asyncio.sleep(0.01)
                    self._check_limits(agent, max(answer.tell(), log.tell()), task)
            finally:
                _kill(agent)
            output, printed = map(self._read, (answer, log))
        latency = (time.monotonic() - started) * 1000
        if code := agent.returncode:
            self.stop("crashed", signal.Signals(-code).name if code < 0 else printed[-200:])
        if self.stopped:
            return AgentResult(self.stopped[0], latency, detail=self.stopped[1], log=printed)
        return AgentResult("completed", latency, output.rstrip("\n"), log=printed)

    def _read(self, file):
        file.seek(0)
        return file.read(self.limits.output_kb << 10).decode(errors="replace")

    def _check_limits(self, agent, written, task):
        limits = self.limits
        seconds = limits.cpu_seconds or task.timeout
        if written > limits.output_kb << 10:
            self.stop("limit", f"More than {limits.output_kb} KB of output.")
        with suppress(psutil.NoSuchProcess):
            if len(agent.children(recursive=True)) >= limits.processes:
                self.stop("limit", f"More than {limits.processes} processes.")
            if agent.memory_info().rss > limits.memory_mb << 20:
                self.stop("limit", f"More than {limits.memory_mb} MB of memory.")
            if sum(agent.cpu_times()[:2]) > seconds:
                self.stop("limit", f"More than {seconds:g} s of CPU time.")


def _kill(agent):
    with suppress(psutil.NoSuchProcess):
        for child in agent.children(recursive=True):
            child.kill()
    with suppress(ProcessLookupError):
        os.killpg(agent.pid, signal.SIGKILL)
    agent.wait()
