"""Run the suites that are started over HTTP in child processes of the server."""

import signal
import subprocess
import threading
from contextlib import suppress
from pathlib import Path
from typing import Protocol

import msgspec
from fastapi import HTTPException

from seatrial.core.errors import Conflict, InputError, PlatformError
from seatrial.server.job import RunJob, StartResult
from seatrial.team.processes import SECONDS_TO_STOP, module_command


class RunQueue(Protocol):
    """Starts and cancels runs, on this machine or on the workers."""

    def submit(self, job: RunJob) -> str:
        """Return the run's id as soon as it is in the store. Raises the error that kept it from starting."""

    def can_cancel(self, team: str, run_id: str) -> bool:
        """Return whether the run is under way here."""

    def cancel(self, team: str, run_id: str) -> None:
        """Stop the run, keeping its finished trials. Raises `Conflict` unless it is under way here."""

    def close(self) -> None: ...


class LocalQueue:
    """Starts a process for each run, since running a suite imports its scorers and tools."""

    def __init__(self, environment: dict[str, str], most_runs: int = 4) -> None:
        self._environment, self._most_runs = environment, most_runs
        self._lock = threading.Lock()
        self._processes: dict[subprocess.Popen[bytes], tuple[str, str] | None] = {}
        """The team and run id of each process, once known."""

    def submit(self, job: RunJob) -> str:
        process = self._spawn(job)
        output = _exchange(process, job)
        if not output:
            raise PlatformError(
                f"The process of a run ended with code {process.wait()} before the run began."
            )
        result = msgspec.json.decode(output, type=StartResult)
        if result.run is None:
            process.wait()
            raise (Conflict if result.conflict else InputError)(*result.problems)
        with self._lock:
            self._processes[process] = (job.team, result.run)
        return result.run

    def can_cancel(self, team: str, run_id: str) -> bool:
        return bool(self._making(team, run_id))

    def cancel(self, team: str, run_id: str) -> None:
        if not (processes := self._making(team, run_id)):
            raise Conflict(f"This server is not making run {run_id}. If a terminal is, stop it there.")
        _stop(processes, signal.SIGINT)

    def close(self) -> None:
        with self._lock:
            _stop(list(self._processes), signal.SIGTERM)

    def _making(self, team: str, run_id: str) -> "list[subprocess.Popen[bytes]]":
        with self._lock:
            return [
                each for each, run in self._processes.items() if run == (team, run_id) and each.poll() is None
            ]

    def _spawn(self, job: RunJob) -> "subprocess.Popen[bytes]":
        with self._lock:
            self._processes = {
                process: run for process, run in self._processes.items() if process.poll() is None
            }
            if len(self._processes) >= self._most_runs:
                message = (
                    f"The server is making {self._most_runs} runs, its most. Try again when one has ended."
                )
                raise HTTPException(429, message, {"Retry-After": "10"})
            try:
                process = subprocess.Popen(
                    module_command("seatrial.server.job"),
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    cwd=Path(job.suite).parent,
                    env=self._environment,
                    start_new_session=True,  # Or Ctrl-C would reach it twice, and cut its saving short.
                )
            except OSError as error:
                raise PlatformError(f"Cannot start a process for a run: {error}") from error
            self._processes[process] = None
        return process


def _exchange(process: "subprocess.Popen[bytes]", job: RunJob) -> bytes:
    assert process.stdin and process.stdout
    with suppress(BrokenPipeError), process.stdin:
        process.stdin.write(msgspec.json.encode(job))
    with process.stdout:
        return process.stdout.readline()


def _stop(processes: "list[subprocess.Popen[bytes]]", how: signal.Signals) -> None:
    for process in processes:
        process.send_signal(how)
    for process in processes:
        try:
            process.wait(SECONDS_TO_STOP)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
