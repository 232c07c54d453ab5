"""Publish runs' progress and counters in Redis. No result depends on them, so an outage is only logged."""

import asyncio
import math
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from time import monotonic
from typing import Any

import redis.asyncio as redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from seatrial.core.base import digest
from seatrial.core.errors import InputError
from seatrial.store import codec
from seatrial.store.runs import Totals
from seatrial.team.workers.outages import warn_unreachable
from seatrial.team.workers.records import Counts

VARIABLE = "SEATRIAL_REDIS"
KEPT_SECONDS = 24 * 3600

_TIMEOUT_SECONDS = 1
_REST_SECONDS = 3

# Workers report out of order, so totals only replace older ones.
_REPORT = """
local made, totals, kept = tonumber(ARGV[1]), ARGV[2], ARGV[3]
if made > tonumber(redis.call('HGET', KEYS[1], 'made') or 0) then
    redis.call('HSET', KEYS[1], 'made', made, 'totals', totals)
end
for i = 4, #ARGV, 2 do redis.call('HINCRBY', KEYS[1], ARGV[i], ARGV[i + 1]) end
redis.call('EXPIRE', KEYS[1], kept)
redis.call('PUBLISH', KEYS[1], made)
"""
_READ = "return redis.call('HMGET', KEYS[1], unpack(ARGV))"


def run_key(team: str, run_id: str) -> str:
    return f"seatrial:run:{digest(team)}:{run_id}"


class RedisClient:
    """A client for one event loop. It does nothing unless SEATRIAL_REDIS is set."""

    def __init__(self) -> None:
        self._client: redis.Redis | None = None
        self._retry_at = -math.inf
        if url := os.environ.get(VARIABLE):
            waits: dict[str, Any] = dict.fromkeys(
                ["socket_timeout", "socket_connect_timeout"], _TIMEOUT_SECONDS
            )
            try:
                self._client = redis.Redis.from_url(url, retry=Retry(NoBackoff(), 1), **waits)
            except ValueError:
                raise InputError(f"Write {VARIABLE} as redis://[:PASSWORD@]HOST:PORT.") from None

    async def close(self) -> None:
        if self._client:
            await self._client.aclose()

    async def report(self, team: str, run_id: str, totals: Totals | None = None, **counts: int) -> None:
        """Update a run's totals, add to its counters, and notify subscribers."""
        made = totals.total + totals.reruns if totals else 0
        added = [part for pair in counts.items() for part in pair]
        await self.evaluate(
            _REPORT, [run_key(team, run_id)], made, codec.encode(totals), KEPT_SECONDS, *added
        )

    async def read(self, team: str, run_id: str) -> tuple[Totals | None, Counts | None]:
        """Return a run's latest totals and its counters, or None for each without Redis."""
        found = await self.evaluate(_READ, [run_key(team, run_id)], "totals", *Counts.__struct_fields__)
        if found is None:
            return None, None
        totals, *counts = found
        return totals and codec.decode(totals, Totals), Counts(*(int(count or 0) for count in counts))

    @asynccontextmanager
    async def changes(
        self, team: str, run_id: str, seconds: float
    ) -> AsyncIterator[Callable[[], Awaitable[None]]]:
        """Yield a function that waits up to `seconds` for the run's next report."""
        if self._client is None:
            yield lambda: asyncio.sleep(seconds)
            return
        async with self._client.pubsub() as channel:

            async def wait() -> None:
                try:
                    if not channel.subscribed:
                        await channel.subscribe(run_key(team, run_id))
                    if await channel.get_message(timeout=seconds):
                        while await channel.get_message():
                            pass
                except redis.RedisError:
                    await asyncio.sleep(seconds)

            yield wait

    async def evaluate(self, script: str, keys: Sequence[str], *arguments: Any) -> Any:
        """Run a Lua script and return its result, or None if Redis is unset or unreachable."""
        if self._client is None or monotonic() < self._retry_at:
            return None
        try:
            return await self._client.eval(script, len(keys), *keys, *arguments)
        except redis.RedisError as error:
            warn_unreachable("Redis, so going on without it", error)
            self._retry_at = monotonic() + _REST_SECONDS
            return None
