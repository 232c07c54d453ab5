"""What is wrong with a value that a user wrote, and where in it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from seatrial.core.errors import Problem
from seatrial.files.documents import Document, Place
from seatrial.files.scalars import Untyped, shown
from seatrial.files.text import MAX_PROBLEMS


class Fault(NamedTuple):
    place: Place
    message: str

    def __str__(self) -> str:
        where = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.place)
        return f"{where.removeprefix('.')}: {self.message}" if where else self.message


class ValidationError(ValueError):
    """Several faults, each with its place in the value that was being shaped."""

    def __init__(self, faults: list[Fault]) -> None:
        super().__init__("\n".join(map(str, faults[:MAX_PROBLEMS])))
        self.faults = faults[: MAX_PROBLEMS + 1]


def faults_of(error: Exception, *outer: str | int) -> list[Fault]:
    if isinstance(error, ValidationError):
        return [Fault((*outer, *place), message) for place, message in error.faults]
    return [Fault(outer, str(error))]


def locate(faults: Sequence[Fault], document: Document) -> list[Problem]:
    file = str(document.path) if document.path else None
    lines = document.lines([fault.place for fault in faults]) if faults else []
    return [Problem(str(fault), file, line) for fault, line in zip(faults, lines, strict=True)]


def expected(what: str, value: Any, fix: str = "") -> ValueError:
    return ValueError(f"Expected {what}, but found {'nothing' if is_blank(value) else shown(value)}.{fix}")


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, Untyped) and not value)
