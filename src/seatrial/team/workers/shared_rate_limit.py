"""Enforce a provider's configured rate limits across all workers."""

import asyncio
from collections.abc import Awaitable, Callable
from time import monotonic

from seatrial.core.base import digest
from seatrial.providers.limiter import SHARE, Hold
from seatrial.providers.provider import Provider
from seatrial.team.workers.live import RedisClient

# Each key holds the time at which its limit next has room. A call reserves the first time at which all do.
_RESERVE = """
local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6
local start = now
for _, key in ipairs(KEYS) do start = math.max(start, tonumber(redis.call('GET', key) or 0)) end
for i, key in ipairs(KEYS) do
    local free = start + ARGV[i]
    redis.call('SET', key, string.format('%.6f', free), 'EX', math.ceil(free - now) + 1)
end
return tostring(start - now)
"""


class SharedRateLimit:
    """Reserves a time for each model call in Redis. Without Redis, each worker keeps to an equal share."""

    def __init__(self, provider: Provider, live: RedisClient, workers: Callable[[], Awaitable[int]]) -> None:
        endpoint, settings = provider.endpoint, provider.settings
        limits = {"requests": settings.requests_per_minute, "tokens": settings.tokens_per_minute}
        self._seconds_each = {unit: 60 / (SHARE * limit) for unit, limit in limits.items() if limit}
        account = digest([endpoint.base_url, sorted(endpoint.keys)])
        self._keys = [f"seatrial:pace:{{{account}}}:{unit}" for unit in self._seconds_each]
        self._live, self._workers = live, workers
        self._token_balance = 0.0
        self._own_free_at = 0.0

    async def wait(self, tokens: float, hold: Hold) -> None:
        if not self._keys:
            return
        balance = self._token_balance + tokens
        amounts, self._token_balance = {"requests": 1, "tokens": max(balance, 0)}, min(balance, 0)
        costs = [amounts[unit] * seconds for unit, seconds in self._seconds_each.items()]
        with hold():
            delay = await self._live.evaluate(_RESERVE, self._keys, *costs)
            await asyncio.sleep(await self._local_delay(max(costs)) if delay is None else float(delay))

    def settle(self, further_tokens: float) -> None:
        self._token_balance += further_tokens

    async def _local_delay(self, cost: float) -> float:
        workers, now = await self._workers(), monotonic()
        start = max(now, self._own_free_at)
        self._own_free_at = start + cost * workers
        return start - now
