"""Errors that are shown without a traceback, and the exit code of each."""

import difflib
from collections.abc import Iterable

from seatrial.core.base import Record


class Problem(Record, frozen=True):
    """One thing wrong with a user's input. The message gives the bad value and the fix."""

    message: str
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part is not None)
        return f"{place}: {self.message}" if place else self.message


class SeatrialError(Exception):
    """The base of every error that is shown as a message, with no traceback."""

    exit_code: int


class InputError(SeatrialError):
    """Bad usage or input: the user can fix it."""

    exit_code = 2

    def __init__(self, *problems: Problem | str) -> None:
        self.problems = tuple(Problem(each) if isinstance(each, str) else each for each in problems)
        super().__init__("\n".join(map(str, self.problems)))


class PlatformError(SeatrialError):
    """Seatrial, its host or a provider failed. It says nothing about the agent."""

    exit_code = 4


class RunStopped(PlatformError):
    """A run reached its budget or time limit. Its finished trials are gated, and it can be resumed."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that names the nearest choice, with a leading space. Empty if none is near."""
    nearest = difflib.get_close_matches(word, list(choices), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def install_hint(extra: str) -> str:
    """Say how to install an extra. It installs by path, since the name on a package index is not ours."""
    return f"Install the extra seatrial[{extra}]: in a clone of Seatrial, run pip install '.[{extra}]'"


class NotFound(InputError):
    """Raised when the team has nothing of that name."""


class Conflict(InputError):
    """Raised when a request conflicts with the current state."""
