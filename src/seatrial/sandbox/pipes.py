"""Write tasks to an agent's process, and read its answers and its log."""

import asyncio
import os
from collections.abc import Callable, Sequence

import msgspec

from seatrial.core.ports import TaskInput


class Pipes:
    """Never blocks, and holds no more than `limit` bytes of either stream, plus one read."""

    def __init__(self, fds: Sequence[int], limit: int, on_data: Callable[[], None]) -> None:
        self._loop = asyncio.get_running_loop()
        self._tasks, self._answers, self._log = fds
        self.answers, self.log = bytearray(), bytearray()
        self._limit = limit
        self._on_data = on_data
        self._on_log: Callable[[bytes], None] | None = None
        self._watched: list[int] = []
        self._writing = False
        for fd in fds:
            os.set_blocking(fd, False)

    @property
    def flooded(self) -> bool:
        return len(self.answers) > self._limit or len(self.log) > self._limit

    def watch(self) -> None:
        for fd, buffer in ((self._answers, self.answers), (self._log, self.log)):
            self._loop.add_reader(fd, self._on_readable, fd, buffer)
            self._watched.append(fd)

    def echo_log(self, on_log: Callable[[bytes], None] | None) -> None:
        """Pass the log on as well, from the start of what has not been taken."""
        self._on_log = on_log
        if on_log and self.log:
            on_log(bytes(self.log))

    def send(self, content: bytes | memoryview, last: bool) -> None:
        try:
            written = os.write(self._tasks, content)
        except BlockingIOError:
            written = 0
        except BrokenPipeError:
            written = len(content)  # The process has ended, which is reported by other means.
        if written < len(content):
            self._writing = True
            self._loop.add_writer(self._tasks, self.send, memoryview(content)[written:], last)
        elif last:
            self._close_tasks()
        elif self._writing:
            self._stop_writing()

    def drain(self) -> None:
        self._read(self._answers, self.answers)
        self._read(self._log, self.log)

    def take_log(self) -> str:
        self._read(self._log, self.log)
        text = self.log[: self._limit].decode(errors="replace") if self.log else ""
        self.log.clear()
        self._on_log = None
        return text

    def close(self) -> None:
        self._close_tasks()
        for fd in self._watched:
            self._loop.remove_reader(fd)
        os.close(self._answers)
        os.close(self._log)

    def _on_readable(self, fd: int, buffer: bytearray) -> None:
        if not self._read(fd, buffer):
            self._loop.remove_reader(fd)
            self._watched.remove(fd)
        self._on_data()

    def _read(self, fd: int, buffer: bytearray) -> bool:
        """Read what is available. Returns whether to go on watching."""
        while len(buffer) <= self._limit:
            try:
                chunk = os.read(fd, 65536)
            except BlockingIOError:
                return True
            buffer += chunk
            if self._on_log and buffer is self.log:
                # Apart, so that a listener that fails cannot leave a trial unfinished.
                self._loop.call_soon(self._on_log, chunk)
            if len(chunk) < 65536:
                return bool(chunk)
        return False

    def _stop_writing(self) -> None:
        self._loop.remove_writer(self._tasks)
        self._writing = False

    def _close_tasks(self) -> None:
        if self._writing:
            self._stop_writing()
        if self._tasks >= 0:
            os.close(self._tasks)
            self._tasks = -1


def command_input(task_input: TaskInput, **more: object) -> bytes:
    """The task as a program reads it from standard input."""
    task = {
        "input": task_input.input,
        "messages": task_input.messages or [{"role": "user", "content": task_input.input}],
        "attachments": task_input.attachments,
        "context": task_input.context,
        "now": task_input.now,
        "tools": [{"type": "function", "function": tool} for tool in task_input.tools],
    }
    return msgspec.json.encode(task | more) + b"\n"


def printed_answer(printed: bytearray) -> str:
    return printed.decode(errors="replace").rstrip("\r\n")
