"""Start the stack's processes with a log each, wait until they are ready, and stop them."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import NamedTuple

from seatrial.core.errors import InputError, PlatformError

_SECONDS_TO_START = 120


class Program(NamedTuple):
    name: str
    command: Sequence[str]
    is_ready: Callable[[], bool]
    variables: Mapping[str, str] = {}
    folder: Path | None = None
    user: int | None = None
    group: int | None = None
    stop_signal: int = signal.SIGTERM


class Process:
    def __init__(self, program: Program, logs: Path) -> None:
        self._program, self._log = program, logs / f"{program.name}.log"
        with self._log.open("ab") as log:
            self._log_start = log.tell()
            try:
                self._process = subprocess.Popen(
                    program.command,
                    cwd=program.folder,
                    env=program.variables,
                    user=program.user,
                    group=program.group,
                    extra_groups=None if program.user is None else [],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,  # Or Ctrl-C would stop the store under the workers.
                )
            except OSError as error:
                raise InputError(f"Cannot start {program.name}: {error}.") from None

    def wait_until_ready(self) -> None:
        give_up_at = time.monotonic() + _SECONDS_TO_START
        while not self._program.is_ready():
            self.require_running()
            if time.monotonic() > give_up_at:
                raise PlatformError(f"{self._program.name} did not start. See {self._log}.")
            time.sleep(0.1)

    def require_running(self) -> None:
        if (code := self._process.poll()) is not None:
            with self._log.open("rb") as log:
                log.seek(max(self._log_start, self._log.stat().st_size - 2000))
                last = log.read().decode(errors="replace").rstrip()
            kind = InputError if code == InputError.exit_code else PlatformError
            raise kind(f"{self._program.name} ended with code {code}. The end of {self._log}:\n{last}")

    def ask_to_stop(self) -> None:
        self._process.send_signal(self._program.stop_signal)

    def wait(self, seconds: float | None = None) -> int:
        try:
            return self._process.wait(seconds)
        except subprocess.TimeoutExpired:
            self._process.kill()
            return self._process.wait()


def free_ports(count: int) -> list[int]:
    held = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in held]
    for each in held:
        each.close()
    return ports


def answers(port: int, path: str) -> bool:
    """Return whether a GET of this path on a loopback port answers 200."""
    connection = HTTPConnection("127.0.0.1", port, timeout=10)
    try:
        connection.request("GET", path)
        return connection.getresponse().status == 200
    except (OSError, HTTPException):
        return False
    finally:
        connection.close()


def write_private(path: Path, text: str) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        file.write(text)
