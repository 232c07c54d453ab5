"""Measure a trial's time, and the part of it that the agent spent waiting for Seatrial."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter

from seatrial.providers.provider import Meter


class Clock:
    """Time one trial, counting waits for rate limits and retries apart."""

    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self._stalled_before = meter.stalled_ms
        self._zero_ms = perf_counter() * 1000 - meter.stalled_ms
        self._holds = 0
        self._held_since = self._held_until = self._held_ms = 0.0

    @property
    def now_ms(self) -> float:
        """Milliseconds since the trial began, less the time for which Seatrial blocked its event loop."""
        return perf_counter() * 1000 - self._meter.stalled_ms - self._zero_ms

    @property
    def waited_ms(self) -> float:
        """How long the agent has been kept waiting, up to this moment."""
        stalled_ms = self._meter.stalled_ms - self._stalled_before
        return self._held_ms + stalled_ms + (self.now_ms - self._held_since if self._holds else 0)

    @contextmanager
    def held(self) -> Iterator[None]:
        """Count the enclosed time as waiting. Overlapping waits count once."""
        if not self._holds:
            self._held_since = self.now_ms
        self._holds += 1
        try:
            yield
        finally:
            self._holds -= 1
            self.excuse(self._held_since)

    def excuse(self, since_ms: float) -> None:
        """Count the time since then as waiting, unless it has been counted or will be."""
        if not self._holds:
            now = self.now_ms
            self._held_ms += now - max(since_ms, self._held_until)
            self._held_until = now
