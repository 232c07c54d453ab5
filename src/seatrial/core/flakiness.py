"""Cases whose outcome changes from one trial to the next."""

from datetime import datetime

from seatrial.core.base import Record

TRIALS = 5
LEAST_CONSISTENCY = 0.8


class FlakyCase(Record, frozen=True):
    case: str
    digest: str
    """A quarantine holds only while the case has this digest."""
    passed: int
    failed: int
    errored: int
    cause: str
    """Stable, for scripts."""
    suggestion: str
    example: str
    """Why one of its trials failed."""


class Quarantined(Record, frozen=True):
    suite: str
    agent: str
    owner: str | None
    run: str
    """The id of the run that showed the case to be flaky."""
    since: datetime
    finding: FlakyCase


class FlakyReport(Record, frozen=True):
    run: str
    suite: str
    agent: str
    owner: str | None
    cases: int
    flaky: tuple[FlakyCase, ...]
    """Those fit for quarantine."""
    critical: tuple[FlakyCase, ...]
    """Flaky, but they must pass, so they stay in the gate."""
    unsafe: tuple[str, ...]
    """A safety check failed, however seldom. That is never flakiness."""
    unsettled: tuple[str, ...]
    """Too few trials gave evidence."""
    steady_in_quarantine: tuple[str, ...]
    """Quarantined earlier, and consistent this time."""
