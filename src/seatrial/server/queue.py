"""Where runs that are started over HTTP are carried out."""

import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Protocol

import msgspec
from fastapi import HTTPException

from seatrial.core.errors import InputError, PlatformError
from seatrial.server.job import Order, Receipt
from seatrial.store.errors import Conflict

_SECONDS_TO_STOP = 20


class RunQueue(Protocol):
    def submit(self, order: Order) -> str:
        """Returns the run's id as soon as the store has the run. Raises why it could not start."""

    def cancel(self, team: str, run_id: str) -> None:
        """Stop the run, keeping its finished trials. Raises `Conflict` unless it is under way here."""

    def close(self) -> None: ...


class LocalQueue:
    """A process for each run, since a suite's scorers and tools are imported by whoever runs it."""

    def __init__(self, environment: dict[str, str], most_runs: int = 4) -> None:
        self._environment, self._most_runs = environment, most_runs
        self._lock = threading.Lock()
        self._jobs: dict[subprocess.Popen[bytes], tuple[str, str] | None] = {}
        """The team and id of each one's run, once known."""

    def submit(self, order: Order) -> str:
        job = self._spawn(order)
        output = _exchange(job, order)
        if not output:
            raise PlatformError(f"The process of a run ended with code {job.wait()} before the run began.")
        receipt = msgspec.json.decode(output, type=Receipt)
        if receipt.run is None:
            job.wait()
            raise (Conflict if receipt.conflict else InputError)(*receipt.problems)
        with self._lock:
            self._jobs[job] = (order.team, receipt.run)
        return receipt.run

    def cancel(self, team: str, run_id: str) -> None:
        with self._lock:
            jobs = [job for job, run in self._jobs.items() if run == (team, run_id) and job.poll() is None]
        if not jobs:
            raise Conflict(f"This server is not making run {run_id}. If a terminal is, stop it there.")
        _stop(jobs)

    def close(self) -> None:
        with self._lock:
            _stop(list(self._jobs))

    def _spawn(self, order: Order) -> "subprocess.Popen[bytes]":
        with self._lock:
            self._jobs = {job: run for job, run in self._jobs.items() if job.poll() is None}
            if len(self._jobs) >= self._most_runs:
                message = (
                    f"The server is making {self._most_runs} runs, its most. Try again when one has ended."
                )
                raise HTTPException(429, message, {"Retry-After": "10"})
            try:
                job = subprocess.Popen(
                    [sys.executable, "-P", "-m", "seatrial.server.job"],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    cwd=Path(order.suite).parent,
                    env=self._environment,
                    start_new_session=True,  # Or Ctrl-C would reach it twice, and cut its saving short.
                )
            except OSError as error:
                raise PlatformError(f"Cannot start a process for a run: {error}") from error
            self._jobs[job] = None
        return job


def _exchange(job: "subprocess.Popen[bytes]", order: Order) -> bytes:
    assert job.stdin and job.stdout
    with suppress(BrokenPipeError), job.stdin:
        job.stdin.write(msgspec.json.encode(order))
    with job.stdout:
        return job.stdout.readline()


def _stop(jobs: "list[subprocess.Popen[bytes]]") -> None:
    for job in jobs:
        job.send_signal(signal.SIGINT)
    for job in jobs:
        try:
            job.wait(_SECONDS_TO_STOP)
        except subprocess.TimeoutExpired:
            job.kill()
            job.wait()
