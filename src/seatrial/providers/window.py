"""Find how many calls at once a model's server takes before they queue there.

A call that queues in the server looks slow, and may time out. One that waits here counts towards neither.
"""

import asyncio
import math
from collections import deque
from ipaddress import ip_address
from statistics import median
from time import monotonic
from urllib.parse import urlsplit

from seatrial.providers.limiter import Hold

_FIRST_HOSTED, _FIRST_LOCAL = 4, 1
"""Levels. At level k, up to 2**k calls are under way."""
_HIGHEST = 12
_WORTH_A_LEVEL = 0.4 * math.log(2)
"""Twice as many calls at once are worth up to a third more latency."""
_QUICK_SECONDS = 0.05
"""Below this, latency is mostly this machine's own."""
_FIXED_TOKENS = 30
"""A call takes about as long to begin as to write this many tokens."""
_SAMPLES = 16
_FEW = 3
_FIRST_PATIENCE = 8
"""Rounds of calls after which other levels are measured again. It doubles each time."""


class Window:
    """Limits the calls to one model. It doubles while latency holds, and falls back to where it did."""

    def __init__(self, base_url: str) -> None:
        self._level = _FIRST_LOCAL if is_nearby(base_url) else _FIRST_HOSTED
        self._latencies: dict[int, deque[float]] = {}
        """By the level at which they were sent, the logarithms of the latest calls' seconds a token."""
        self._rate_limit = math.inf
        self._limited_at = self.crowded_at = -math.inf
        """When calls were last seen to have queued in the server."""
        self._entered = self._sent = 0
        self._queue: deque[asyncio.Future[None]] = deque()
        self._rounds, self._patience = 0.0, _FIRST_PATIENCE

    @property
    def size(self) -> int:
        return int(min(1 << self._level, self._rate_limit))

    @property
    def waiting(self) -> int:
        """How many calls are held back, here or by the rate limit."""
        return len(self._queue) + self._entered - self._sent

    async def enter(self, hold: Hold) -> None:
        """Wait for a place, first come first served."""
        if not self._queue and self._entered < self.size:
            self._entered += 1
            return
        self._queue.append(turn := asyncio.get_running_loop().create_future())
        try:
            with hold():
                await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.leave()
            elif turn in self._queue:
                self._queue.remove(turn)
            raise

    def send(self) -> int:
        """Count a call as under way, and return its level."""
        self._sent += 1
        return (self._sent - 1).bit_length()

    def ended(self) -> None:
        self._sent -= 1

    def leave(self) -> None:
        self._entered -= 1
        while self._queue and self._entered < self.size:
            if not (turn := self._queue.popleft()).cancelled():
                self._entered += 1
                turn.set_result(None)

    def refused(self, sent_at: float) -> None:
        """Halve the window after a rate limit, once for all the calls that were then under way."""
        if sent_at > self._limited_at:
            self._rate_limit, self._limited_at = max(2, self._sent / 2), monotonic()

    def answered(self, level: int, seconds: float, output_tokens: int) -> None:
        self._rate_limit += 0.25
        latency = math.log(max(seconds, _QUICK_SECONDS) / (_FIXED_TOKENS + output_tokens))
        self._latencies.setdefault(level, deque(maxlen=_SAMPLES)).append(latency)
        if level > self._level:
            self.crowded_at = monotonic()
        elif seconds > _QUICK_SECONDS:
            self._choose_level(level)
        elif level == self._level:
            self._grow()

    def _choose_level(self, level: int) -> None:
        middles = {each: median(values) for each, values in self._latencies.items()}
        scores = {each: each * _WORTH_A_LEVEL - middle for each, middle in middles.items()}
        best = max(scores, key=scores.__getitem__)
        if best < level:
            if scores[best] - scores[level] > self._noise(middles, best, level):
                # The best level so far may queue too, if those below it have hardly been tried.
                self._level = best - (best > 0 and len(self._latencies.get(best - 1, ())) < _FEW)
                self._rounds, self.crowded_at = 0, monotonic()
                return
            if self._level <= _FIRST_LOCAL:  # A small suite may end before it is certain.
                self.crowded_at = monotonic()
        if level < self._level:
            return
        self._rounds += 1 / self.size
        if best > level:
            self._level, self._rounds = best, 0
        elif best == level == max(scores):
            # A level's first calls hardly queue, so a server that has queued before gets a whole round.
            if self.crowded_at == -math.inf or self._rounds >= 1:
                self._grow()
        elif self._rounds >= self._patience:
            self._latencies = {level: self._latencies[level]}
            self._patience *= 2
            self._grow()

    def _noise(self, middles: dict[int, float], one: int, other: int) -> float:
        """Return two standard errors of the difference between two levels."""
        off = [
            abs(value - middles[level])
            for level, values in self._latencies.items()
            for value in values
            if len(values) > 1
        ]
        spread = max(1.5 * median(off or [0]), 0.3 / math.sqrt(1 + len(off)))
        return 2 * spread * math.sqrt(1 / len(self._latencies[one]) + 1 / len(self._latencies[other]))

    def _grow(self) -> None:
        never_queued = self.crowded_at == -math.inf and self._level > _FIRST_LOCAL
        self._level, self._rounds = min(self._level + 1 + never_queued, _HIGHEST), 0


class Windows(dict[tuple[str, str], Window]):
    """By address and model. Two agents that run side by side share them."""

    def __missing__(self, key: tuple[str, str]) -> Window:
        window = self[key] = Window(key[0])
        return window


def is_nearby(base_url: str) -> bool:
    """Whether an address is on this machine or its network, where a server may take one call at a time."""
    host = urlsplit(base_url).hostname or ""
    try:
        return not ip_address(host).is_global
    except ValueError:
        return bool(host) and ("." not in host or host.endswith((".local", ".internal", ".lan")))
