"""Define what is submitted to the workers, and the status that the API reports for a queued run."""

from typing import Literal

from seatrial.core.base import Name, Record
from seatrial.core.errors import InputError, PlatformError, Problem, RunStopped, SeatrialError
from seatrial.core.run import Run
from seatrial.runner.options import RunOptions
from seatrial.store.runs import Totals

Priority = Literal["high", "normal", "low"]
PRIORITIES: dict[Priority, int] = {"high": 1, "normal": 0, "low": -1}


class Order(Record, frozen=True):
    """A request to run a packed project."""

    project: str
    """The digest of the packed project."""
    options: RunOptions = RunOptions()
    priority: Priority = "normal"


class Submission(Record, frozen=True):
    """A request to run a project, with the names to list the run under."""

    order: Order
    suite: Name
    """With `agent`, what the run is listed under while it waits."""
    agent: Name | None = None


class Stop(Record, frozen=True):
    """The error that ended a run, in a form that can be stored and sent between processes."""

    kind: Literal["limit", "input", "platform"]
    """After a limit or a cancel, the run is gated on the trials that it has."""
    problems: tuple[Problem, ...]

    @classmethod
    def of(cls, error: SeatrialError) -> "Stop":
        if isinstance(error, InputError):
            return cls("input", error.problems)
        return cls("limit" if isinstance(error, RunStopped) else "platform", (Problem(str(error)),))

    @property
    def error(self) -> SeatrialError:
        if self.kind == "input":
            return InputError(*self.problems)
        return (RunStopped if self.kind == "limit" else PlatformError)("\n".join(map(str, self.problems)))


class Counts(Record, frozen=True):
    """Errors and retries of a run, counted since Redis last lost its data."""

    batch_errors: int = 0
    """Batches that a platform failure cut short."""
    batch_retries: int = 0
    """Batches that were retried, after a platform failure or a lost worker."""
    call_retries: int = 0
    """Model calls that were sent again."""


class QueuedRunStatus(Record, frozen=True):
    """The progress of a run that was submitted to the workers."""

    run: Run
    begun: bool
    """Whether a worker has set it up."""
    ended: bool
    """Whether it has ended. Any verdict is recorded by then."""
    stop: Stop | None
    notes: list[str]
    """What a terminal would have shown: the estimate, and warnings."""
    totals: Totals
    counts: Counts | None
    """Null without Redis."""
