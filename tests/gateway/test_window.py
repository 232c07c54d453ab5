"""The window against simulated servers, in simulated time."""

import asyncio
import heapq
import random
from contextlib import nullcontext
from statistics import fmean

import pytest

from seatrial.providers import window as module
from seatrial.providers.window import Window, is_nearby

LOCAL, HOSTED = "http://localhost:11434/v1", "https://api.example.com/v1"


def sizes(monkeypatch, address, seed, at_once=4096, spread=0.0, calls=400, seconds=lambda number: 1):
    """Keep the window full against a server that serves `at_once` calls in order. Return its size at each call."""
    chance, window, now = random.Random(seed), Window(address), 0
    monkeypatch.setattr(module, "monotonic", lambda: now)
    free, under_way, seen = [0] * at_once, [], []
    while len(seen) < calls:
        while len(under_way) < min(window.size, 256):
            ends = max(now, heapq.heappop(free)) + seconds(len(seen)) * chance.lognormvariate(0, spread)
            heapq.heappush(free, ends)
            heapq.heappush(under_way, (ends, now, window.send()))
            seen.append(window.size)
        now, sent_at, level = heapq.heappop(under_way)
        window.ended()
        window.answered(level, now - sent_at, 10)
    return seen


@pytest.mark.parametrize("address", [LOCAL, HOSTED])
@pytest.mark.parametrize("spread", [0, 0.3, 0.6])
def test_it_opens_wide_for_a_server_that_never_queues(monkeypatch, address, spread):
    last = [sizes(monkeypatch, address, seed, spread=spread)[-1] for seed in range(20)]
    assert sum(size >= 64 for size in last) >= 19


@pytest.mark.parametrize("address", [LOCAL, HOSTED])
@pytest.mark.parametrize("at_once", [1, 4, 16])
@pytest.mark.parametrize("spread", [0, 0.3])
def test_it_settles_near_what_a_server_takes(monkeypatch, address, at_once, spread):
    for seed in range(5):
        seen = sizes(monkeypatch, address, seed, at_once, spread, calls=800)
        assert at_once * 0.7 <= fmean(seen[400:]) <= at_once * 2.1


def test_a_local_server_that_takes_one_call_is_sent_at_most_two(monkeypatch):
    seen = sizes(monkeypatch, LOCAL, 0, at_once=1)
    assert max(seen) == 2
    assert fmean(seen) < 1.1


def test_a_model_that_takes_long_to_load_does_not_pass_for_a_wide_server(monkeypatch):
    seen = sizes(monkeypatch, LOCAL, 0, at_once=1, seconds=lambda number: 1 if number else 20)
    assert max(seen) <= 16
    assert fmean(seen[100:]) < 1.3


def test_a_provider_that_slows_down_by_itself_keeps_its_window(monkeypatch):
    seen = sizes(monkeypatch, HOSTED, 0, calls=3000, seconds=lambda number: 1 if number < 600 else 3)
    assert seen[-1] >= 128


async def test_a_rate_limit_halves_it_once_and_a_cancelled_wait_frees_its_place():
    window = Window(HOSTED)
    for _ in range(16):
        await window.enter(nullcontext)
        window.send()
    for _ in range(3):
        window.refused(sent_at=0)
    first, second = (asyncio.create_task(window.enter(nullcontext)) for _ in range(2))
    await asyncio.sleep(0)
    assert (window.size, window.waiting) == (8, 2)
    for _ in range(9):
        window.ended()
        window.leave()
    first.cancel()  # It has just been given the one free place.
    await second
    assert window.waiting == 1


def test_which_addresses_are_nearby():
    near = [LOCAL, "http://[::1]:80", "http://10.0.0.7", "http://ollama:11434", "http://gpu.local"]
    assert all(map(is_nearby, near))
    assert not any(map(is_nearby, [HOSTED, "https://8.8.8.8", ""]))
