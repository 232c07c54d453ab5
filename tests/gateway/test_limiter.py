"""The limiter on a simulated clock."""

from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from seatrial.core.providers import ProviderSettings
from seatrial.providers import limiter
from seatrial.providers.builtin.anthropic import Anthropic
from seatrial.providers.limiter import Limiter
from seatrial.providers.retry import backoff, retry_after

HEADERS = Anthropic.rate_limit_headers


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1000.0)

    async def sleep(seconds):
        clock.now += seconds

    monkeypatch.setattr(limiter, "monotonic", lambda: clock.now)
    monkeypatch.setattr(limiter, "asyncio", SimpleNamespace(sleep=sleep, Lock=limiter.asyncio.Lock))
    return clock


async def test_a_configured_request_limit_holds_over_all_keys_and_models(clock):
    gate = Limiter(["a", "b"], ProviderSettings(requests_per_minute=600), HEADERS)
    for call in range(960):
        await gate.acquire(f"model-{call % 3}", 1, nullcontext)
    assert clock.now - 1000 == pytest.approx(120, abs=0.5)


async def test_a_token_limit_counts_real_use_not_the_estimate(clock):
    gate = Limiter(["a"], ProviderSettings(tokens_per_minute=10_000), HEADERS)
    for _ in range(17):
        (await gate.acquire("m", 10, nullcontext)).settle(1000)
    assert clock.now - 1000 == pytest.approx(120, abs=0.5)


@pytest.mark.parametrize("window", [60, 1])
async def test_a_learned_limit_is_used_to_about_80_percent_of_each_window(clock, window):
    gate, used = Limiter(["a"], ProviderSettings(), HEADERS), {}
    while clock.now < 1020 + 10 * window:
        permit = await gate.acquire("m", 1, nullcontext)
        number = int(clock.now // window)
        used[number] = used.get(number, 0) + 1
        permit.answered(
            {
                "x-ratelimit-limit-requests": "100",
                "x-ratelimit-remaining-requests": str(100 - used[number]),
                "x-ratelimit-reset-requests": f"{(number + 1) * window - clock.now:.3f}s",
            }
        )
    whole = list(used.values())[1:-1]
    assert 76 <= sum(whole) / len(whole) <= 90
    assert max(used.values()) <= 100


async def test_a_key_or_model_that_is_used_up_does_not_hold_the_others(clock):
    gate = Limiter(["a", "b"], ProviderSettings(), HEADERS)
    spent = {"anthropic-ratelimit-tokens-limit": "1000", "anthropic-ratelimit-tokens-remaining": "0"}
    (await gate.acquire("m", 1, nullcontext)).answered(spent)
    assert [(await gate.acquire(model, 1, nullcontext)).key for model in ("m", "m", "other")] == [
        "b",
        "b",
        "a",
    ]
    assert clock.now == 1000


@pytest.mark.parametrize("junk", ["", "soon", "-1", "nan", "inf", "0", "12:99"])
async def test_headers_that_make_no_sense_are_ignored(clock, junk):
    gate = Limiter(["a"], ProviderSettings(), HEADERS)
    headers = {f"x-ratelimit-{part}-requests": junk for part in ("limit", "remaining", "reset")}
    (await gate.acquire("m", 1, nullcontext)).answered(headers)
    await gate.acquire("m", 1, nullcontext)
    assert clock.now == 1000
    assert backoff(1, retry_after({"retry-after": junk})) < 1


def test_backoff_grows_varies_and_heeds_the_provider():
    assert backoff(5, None) > backoff(1, None) != backoff(1, None)
    assert 30 <= backoff(1, retry_after({"retry-after": "30"})) <= 36
    assert backoff(1, retry_after({"retry-after": "Fri, 01 Jan 2100 00:00:00 GMT"})) > 3600
