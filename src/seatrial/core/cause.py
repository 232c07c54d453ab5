"""A group of a run's failures that went wrong in the same way."""

from typing import Literal

from seatrial.core.base import Record


class CauseExample(Record, frozen=True, omit_defaults=False):
    case: str
    repeat: int
    reason: str
    """What went wrong in it, with its values."""


class Cause(Record, frozen=True, omit_defaults=False):
    summary: str
    cases: tuple[str, ...]
    """A case whose repeats went wrong in different ways is under each of their causes."""
    trials: tuple[tuple[str, int], ...]
    """Each one's case and repeat."""
    status: Literal["failed", "errored"]
    safety: bool
    """Whether its trials broke a safety check."""
    new: bool | None
    """Whether no trial of the baseline went wrong in this way. None without a baseline."""
    example: CauseExample
