"""How a queued run stands, as the API tells it."""

from seatrial.core.base import Record
from seatrial.core.run import Run
from seatrial.store.totals import Totals
from seatrial.team.workers.order import Stop


class Counts(Record, frozen=True):
    """Since Redis last lost its data."""

    batch_errors: int = 0
    """Batches that a fault of the platform cut short."""
    batch_retries: int = 0
    """Batches that were taken up again, after such a fault or from a lost worker."""
    call_retries: int = 0
    """Model calls that were sent again."""


class QueuedRunStatus(Record, frozen=True):
    run: Run
    begun: bool
    """Whether a worker has set it up."""
    ended: bool
    """Its verdict, if it has one, is recorded by then."""
    stop: Stop | None
    notes: list[str]
    """What a terminal would have shown: the estimate, and warnings."""
    totals: Totals
    counts: Counts | None
    """Null without Redis."""
