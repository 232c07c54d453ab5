"""The verdict on a run, and the reasons for it."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from msgspec.structs import astuple

from seatrial.core.base import Record

Decision = Literal["ship", "review", "block"]

EXIT_CODES: dict[Decision, int] = {"ship": 0, "block": 1, "review": 3}
PARTIAL_RUN = "partial_run"


class Reason(Record, frozen=True):
    """One gate rule that the run did not meet."""

    decision: Literal["review", "block"]
    code: str
    """Stable, for scripts."""
    message: str
    cases: tuple[str, ...] = ()
    """All the cases concerned; the message counts them and names none."""
    settle: str = ""
    """For a review, what would settle it."""


class WaivedReason(Record, frozen=True):
    code: str
    message: str


class Acceptance(Record, frozen=True):
    """A person's decision to ship a run that needed review."""

    by: str
    at: datetime
    reason: str
    """Why, in their own words."""
    run: str | None
    """The id of the run that they accepted, of which this one may be a retry. None for a pull request's comment."""
    waived: tuple[WaivedReason, ...] = ()
    """This run's reasons for review."""
    holds_for_retries: bool = False
    """False if evidence was missing, so that no later run relies on it."""


class Verdict(Record, frozen=True):
    decision: Decision
    reasons: tuple[Reason, ...]
    """Those that block come first. A run that ships has none."""
    notes: tuple[str, ...]
    """What a reader should know, though it changes nothing."""
    accepted: Acceptance | None = None
    """Set if the run ships only because a person accepted its review."""

    def __bool__(self) -> bool:
        """Only a verdict of ship is true, so that `assert verdict` gates."""
        return self.decision == "ship"

    def __eq__(self, other: object) -> bool:
        if isinstance(other, str):  # `verdict != "block"` would always hold.
            raise TypeError('A verdict is not text. Write `verdict.decision == "ship"`.')
        return isinstance(other, Verdict) and astuple(self) == astuple(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(astuple(self))

    @property
    def is_partial(self) -> bool:
        """Whether the selected cases met every rule, and all that is lacking is the rest of the suite."""
        return self.decision == "review" and [reason.code for reason in self.reasons] == [PARTIAL_RUN]

    @property
    def word(self) -> str:
        """The decision as a report's headline gives it."""
        return "partial" if self.is_partial else self.decision

    @classmethod
    def of(cls, reasons: Iterable[Reason], notes: Iterable[str] = ()) -> "Verdict":
        """Block if any reason blocks, review if there is any other, and otherwise ship."""
        ordered = tuple(sorted(reasons, key=lambda reason: reason.decision != "block"))
        return cls(ordered[0].decision if ordered else "ship", ordered, tuple(notes))
