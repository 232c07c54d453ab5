import asyncio
import time
from contextlib import nullcontext

import pytest
import redis

from seatrial.core.providers import ProviderSettings
from seatrial.providers.upstream import Upstream
from seatrial.store.runs import Totals
from seatrial.team.workers.live import KEPT_SECONDS, RedisClient, run_key
from seatrial.team.workers.records import Counts
from seatrial.team.workers.shared_rate_limit import SharedRateLimit


@pytest.fixture
async def live(request, monkeypatch, redis_url, closed_port):
    away = getattr(request, "param", None) == "away"
    monkeypatch.setenv("SEATRIAL_REDIS", f"redis://127.0.0.1:{closed_port}" if away else redis_url)
    opened = RedisClient()
    yield opened
    await opened.close()


async def test_totals_never_go_back_and_counts_add_up_for_a_day(live, redis_url):
    async with live.changes("a", "r", seconds=600) as changed:
        await changed()  # Subscribing counts as a change, since one may have been missed.
        await live.report("a", "r", Totals(total=5, passed=5), call_retries=2)
        await changed()
    await live.report("a", "r", Totals(total=3, passed=3), call_retries=1, batch_errors=1)
    assert await live.read("a", "r") == (Totals(total=5, passed=5), Counts(batch_errors=1, call_retries=3))
    assert await live.read("b", "r") == (None, Counts())
    with redis.Redis.from_url(redis_url) as client:
        assert 0 <= KEPT_SECONDS - client.ttl(run_key("a", "r")) < 600


@pytest.mark.parametrize("live", ["away"], indirect=True)
async def test_without_redis_counts_are_unknown_and_nothing_fails(live):
    await live.report("a", "r", Totals(total=1))
    assert await live.read("a", "r") == (None, None)
    async with live.changes("a", "r", seconds=0.01) as changed:
        await changed()


@pytest.mark.parametrize("live", ["there", "away"], indirect=True)
@pytest.mark.parametrize("limit", [{"requests_per_minute": 3000}, {"tokens_per_minute": 300_000}])
async def test_three_workers_keep_one_limit_between_them(live, limit, closed_port):
    """At 80% of either limit a call is due every 25 ms. Each call uses 90 tokens more than was expected."""

    async def three():
        return 3

    async def worker():
        variables = {"OPENAI_API_KEY": "key", "OPENAI_BASE_URL": f"http://127.0.0.1:{closed_port}/v1"}
        shared = SharedRateLimit(
            Upstream(variables, {"openai": ProviderSettings(**limit)}).providers["openai"], live, three
        )
        for _ in range(10):
            await shared.wait(10, nullcontext)
            shared.settle(90)

    started = time.monotonic()
    await asyncio.gather(worker(), worker(), worker())
    assert time.monotonic() - started > 24 * 0.025
