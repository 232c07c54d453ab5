"""Run one suite in a child process of the server: read a `RunJob` from stdin and write a `StartResult` to stdout."""

import os
import signal
import sys
import threading
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from seatrial.core.agent import CONFINING_SANDBOXES
from seatrial.core.base import Record
from seatrial.core.errors import Conflict, InputError, Problem, SeatrialError
from seatrial.core.evaluation import ProgressListener
from seatrial.core.run import CANCELLED, Run
from seatrial.runner import block_on
from seatrial.runner.options import RunOptions
from seatrial.runner.project import load_suite
from seatrial.runner.run import run_suite


class RunJob(Record, frozen=True):
    """A request to start or resume a run of a registered suite."""

    team: str
    suite: str
    """The path of a registered suite."""
    options: RunOptions
    resume: str | None = None


class StartResult(Record, frozen=True):
    """The id of the run that started, or the reasons why none did."""

    run: str | None = None
    problems: tuple[Problem, ...] = ()
    conflict: bool = False


class _Reporter(ProgressListener):
    def __init__(self) -> None:
        # Users' scorers and tools run in this process, and may print.
        self._output = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)
        self.run: str | None = None

    def started(self, run: Run, done: int) -> None:
        self.run = run.id
        self.send(StartResult(run.id))

    def note(self, message: str) -> None:
        print(message, file=sys.stderr)

    def send(self, result: StartResult) -> None:
        if self._output.closed:
            self.note("\n".join(map(str, result.problems)))
            return
        with self._output:
            self._output.write(msgspec.json.encode(result) + b"\n")


def execute(job: RunJob, progress: ProgressListener) -> None:
    """Run the suite. Raises `InputError` unless its sandbox confines the agent."""
    suite = load_suite(job.suite)
    if suite.sandbox not in CONFINING_SANDBOXES:
        why = "confines nothing" if suite.sandbox == "process" else "is not known to confine the agent"
        raise InputError(
            f"Suite {suite.name!r} asks for the `{suite.sandbox}` sandbox, which {why}, so it cannot be "
            f"run over HTTP. Remove `sandbox: {suite.sandbox}`, or use `seatrial run`."
        )
    block_on(run_suite(suite, job.options, resume=job.resume, progress=progress))


def _record_shutdown(run_id: str) -> None:
    """Correct the cause on a run that nobody cancelled."""
    from seatrial.store.store import open_store  # Not at the top: a run loads it while its sandbox boots.

    with suppress(SeatrialError), open_store() as store:
        if (run := store.find_run(run_id)).stopped == CANCELLED:
            store.update_run(replace(run, stopped="The server was stopped."))


def main() -> None:
    terminated = threading.Event()

    def terminate(*_: object) -> None:
        terminated.set()
        os.kill(os.getpid(), signal.SIGINT)

    # A server in the background of a script has SIGINT ignored, which this process would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, terminate)
    job, reporter = msgspec.json.decode(sys.stdin.buffer.read(), type=RunJob), _Reporter()
    os.environ["SEATRIAL_TEAM"] = job.team
    try:
        execute(job, reporter)
    except InputError as error:
        reporter.send(StartResult(problems=error.problems, conflict=isinstance(error, Conflict)))
    except SeatrialError as error:
        reporter.note(f"Error: {error}")
        sys.exit(error.exit_code)
    except KeyboardInterrupt:
        if terminated.is_set() and reporter.run:
            _record_shutdown(reporter.run)
        sys.exit(130)


if __name__ == "__main__":
    main()
