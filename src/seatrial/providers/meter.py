"""What a run's model calls have cost so far, in money and in time that the harness stood still."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import perf_counter

from seatrial.core.errors import PlatformError
from seatrial.providers.call import Answer


class Meter:
    def __init__(self) -> None:
        self.spent_usd = 0.0
        """On live calls, the agent's and our own."""
        self.unpriced: str | None = None
        """A model that answered at an unknown cost."""
        self.on_spend: Callable[[], None] | None = None
        self.halted: PlatformError | None = None
        """Set this, and no further call is sent."""
        self.stalled_ms = 0.0

    def charge(self, model: str, answer: Answer) -> None:
        if answer.cost_usd is not None:
            self.spent_usd += answer.cost_usd
        elif answer.reply.error is None:
            self.unpriced = model
        if self.on_spend:
            self.on_spend()

    @contextmanager
    def stall(self) -> Iterator[None]:
        """Wraps work that blocks the event loop, such as a slow import, so that no agent is billed for it."""
        started = perf_counter()
        try:
            yield
        finally:
            self.stalled_ms += (perf_counter() - started) * 1000
