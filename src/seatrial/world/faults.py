"""Inject seeded faults into one trial's tool calls."""

import asyncio
import random
import time
from collections import Counter
from collections.abc import Awaitable, Callable

import msgspec
from msgspec.structs import replace

from seatrial.core.faults import FaultKind, Faults
from seatrial.core.ports import ToolReply


class FaultInjector:
    """Injects faults that depend only on the seed, the trial, the tool and its number of calls so far.

    So two agents meet the same faults, whatever the order or the timing of their calls.
    """

    def __init__(self, faults: Faults, case: str, repeat: int) -> None:
        self._faults = faults
        self._trial = f"{faults.seed} {case} {repeat}"
        self._calls: Counter[str] = Counter()
        self._limited_until: dict[str, float] = {}

    async def call(self, name: str, answer: Callable[[], Awaitable[ToolReply]]) -> ToolReply:
        faults = self._faults
        if faults.tools and name not in (*faults.tools, *faults.fixed):
            return await answer()
        if time.monotonic() < self._limited_until.get(name, 0):
            return self._rate_limited()
        match self._draw(name):
            case "error":
                return ToolReply(error="503 Service unavailable. Try again.", fault="error")
            case "rate_limit":
                self._limited_until[name] = time.monotonic() + faults.retry_after
                return self._rate_limited()
            case "delay":
                reply = await answer()
                await asyncio.sleep(faults.delay_seconds)
                return replace(reply, fault="delay")
            case "malformed":
                reply = await answer()
                return reply if reply.error else ToolReply(_cut_short(reply), fault="malformed")
        return await answer()

    def _draw(self, name: str) -> FaultKind | None:
        self._calls[name] += 1
        if self._calls[name] <= len(fixed := self._faults.fixed.get(name, ())):
            met = fixed[self._calls[name] - 1]
            return None if met == "none" else met
        if self._faults.tools and name not in self._faults.tools:
            return None
        left = random.Random(f"{self._trial} {name} {self._calls[name]}").random()
        for kind, share in self._faults.shares.items():
            left -= share
            if left < 0:
                return kind
        return None

    def _rate_limited(self) -> ToolReply:
        message = f"429 Too many requests. Retry after {self._faults.retry_after:g} s."
        return ToolReply(error=message, fault="rate_limit")


def _cut_short(reply: ToolReply) -> str:
    whole = msgspec.json.encode(reply.result).decode()
    return whole[: len(whole) // 2]
