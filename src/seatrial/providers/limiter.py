"""Keep the calls to one provider within 80% of its limits."""

import asyncio
import math
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import datetime
from time import monotonic, time
from typing import Protocol

import msgspec

from seatrial.core.providers import ProviderSettings
from seatrial.providers.decoding import number

SHARE = 0.8
_BURST_SECONDS = 0.25
"""With this much in hand, no single second goes over a sixtieth of a configured limit."""
_POLL_SECONDS = 0.1
_ROUNDING_SECONDS = 0.002
_DURATION = re.compile(r"(\d+(?:\.\d+)?)(ms|s|m|h|$)")
_SECONDS = {"ms": 0.001, "s": 1, "": 1, "m": 60, "h": 3600}

Hold = Callable[[], AbstractContextManager[object]]
"""Wraps each stretch of waiting, so that the caller can keep it out of a latency."""


class SharedLimit(Protocol):
    """The configured limits, enforced across several machines."""

    async def wait(self, tokens: float, hold: Hold) -> None: ...

    def settle(self, further_tokens: float) -> None:
        """Count the tokens that a call used beyond its estimate."""


class Bucket:
    """A token bucket. A call larger than the bucket runs it into debt."""

    def __init__(self, per_minute: float, burst_seconds: float) -> None:
        self.per_minute = per_minute
        self._rate = SHARE * per_minute / 60
        self._level = self._capacity = self._rate * burst_seconds
        self._at = monotonic()
        self._whole_at = math.inf

    def delay(self, amount: float, now: float) -> float:
        if now >= self._whole_at:
            self._level, self._whole_at = self._capacity, math.inf
        evenly = self._whole_at == math.inf
        if evenly:
            self._level = min(self._level + (now - self._at) * self._rate, self._capacity)
        self._at = now
        lacking = min(amount, self._capacity) - self._level
        return lacking / self._rate if evenly or lacking <= 0 else self._whole_at - now

    def take(self, amount: float) -> None:
        self._level -= amount

    def correct(self, remaining: float, uncounted: float, reset: float | None, now: float) -> None:
        """Adopt the provider's own count, which covers the account's other users too."""
        self.delay(0, now)
        self._level = min(self._level, remaining - uncounted - (1 - SHARE) * self.per_minute)
        # An allowance that is due back sooner than even refilling explains comes back all at once.
        used = self.per_minute - remaining
        short = reset is not None and reset * self.per_minute < 45 * used
        self._whole_at = now + reset + _ROUNDING_SECONDS if short and reset is not None else math.inf


class _Allowance(msgspec.Struct):
    """What one key may do with one model, as the provider's headers tell it."""

    buckets: dict[str, Bucket] = {}
    under_way: dict[str, float] = msgspec.field(default_factory=lambda: {"requests": 0, "tokens": 0})
    sent: dict[str, float] = msgspec.field(default_factory=lambda: {"requests": 0, "tokens": 0})
    paused_until: float = 0
    used_at: float = 0


class Permit(msgspec.Struct):
    """Permission to make one call with one key."""

    key: str
    allowance: _Allowance
    amounts: dict[str, float]
    buckets: list[tuple[str, Bucket]]
    sent_by_then: dict[str, float]
    header_names: dict[str, list[dict[str, str]]]
    under_way: bool = True

    def answered(self, headers: Mapping[str, str]) -> None:
        """Learn from the answer's headers, or give none if no answer came. Calling this again does nothing."""
        if not self.under_way:
            return
        self.under_way = False
        for unit, amount in self.amounts.items():
            self.allowance.under_way[unit] -= amount
            for names in self.header_names[unit]:
                if names["limit"] in headers:
                    self._learn(unit, **{part: headers.get(name) for part, name in names.items()})
                    break

    def _learn(self, unit: str, limit: str | None, remaining: str | None, reset: str | None) -> None:
        if not (per_minute := number(limit)):
            return
        allowance = self.allowance
        bucket = allowance.buckets.get(unit)
        if bucket is None or bucket.per_minute != per_minute:
            bucket = allowance.buckets[unit] = Bucket(per_minute, 60)
        if (left := number(remaining)) is not None:
            # The provider has already counted the calls that went before this one.
            uncounted = min(allowance.sent[unit] - self.sent_by_then[unit], allowance.under_way[unit])
            bucket.correct(left, uncounted, _seconds_until(reset), monotonic())

    def settle(self, tokens: int) -> None:
        """Replace the estimate of tokens by the real count."""
        for unit, bucket in self.buckets:
            if unit == "tokens":
                bucket.take(tokens - self.amounts["tokens"])

    def pause(self, seconds: float) -> None:
        """Hold back every call with this key and model."""
        self.allowance.paused_until = max(self.allowance.paused_until, monotonic() + seconds)


class Limiter:
    """Hand out permits within the suite's limits and those learned from `ProviderApi.rate_limit_headers`."""

    def __init__(self, keys: Sequence[str], settings: ProviderSettings, headers: Sequence[str]) -> None:
        parts = ("limit", "remaining", "reset")
        self._header_names = {
            unit: [{part: each.format(part=part, unit=unit) for part in parts} for each in headers]
            for unit in ("requests", "tokens")
        }
        self.keys = list(keys)
        """The keys still in use. With none left, `acquire` gives None."""
        limits = {"requests": settings.requests_per_minute, "tokens": settings.tokens_per_minute}
        self._configured = [(unit, Bucket(limit, _BURST_SECONDS)) for unit, limit in limits.items() if limit]
        self._allowances: dict[tuple[str, str], _Allowance] = defaultdict(_Allowance)
        self._queues: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def acquire(self, model: str, tokens: float, hold: Hold) -> Permit | None:
        """Wait, first come first served, until some key has room."""
        amounts = {"requests": 1, "tokens": tokens}
        queue = self._queues[model]
        if self.keys and not queue.locked() and isinstance(permit := self._try(model, amounts), Permit):
            return permit
        with hold():
            async with queue:
                while self.keys:
                    if isinstance(permit := self._try(model, amounts), Permit):
                        return permit
                    await asyncio.sleep(min(max(permit, 0.001), _POLL_SECONDS))
        return None

    def _try(self, model: str, amounts: dict[str, float]) -> Permit | float:
        """Return a permit, or the seconds until there may be one."""
        now, soonest = monotonic(), math.inf
        for key in sorted(self.keys, key=lambda key: self._allowances[key, model].used_at):
            allowance = self._allowances[key, model]
            buckets = [*self._configured, *allowance.buckets.items()]
            delay = allowance.paused_until - now
            for unit, bucket in buckets:
                delay = max(delay, bucket.delay(amounts[unit], now))
            if delay <= 0:
                for unit, bucket in buckets:
                    bucket.take(amounts[unit])
                for unit, amount in amounts.items():
                    allowance.under_way[unit] += amount
                    allowance.sent[unit] += amount
                allowance.used_at = now
                return Permit(key, allowance, amounts, buckets, dict(allowance.sent), self._header_names)
            soonest = min(soonest, delay)
        return soonest


def _seconds_until(reset: str | None) -> float | None:
    """Read a duration such as `6m0s`, or a timestamp that was rounded to the second."""
    if not reset:
        return None
    if ":" not in reset:
        parts = _DURATION.findall(reset)
        return sum(float(amount) * _SECONDS[unit] for amount, unit in parts) if parts else None
    try:
        return max(datetime.fromisoformat(reset).timestamp() - time(), 0) + 1
    except ValueError:
        return None
