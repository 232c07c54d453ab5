"""Runs an agent for no longer than its time."""

import asyncio

from seatrial.core.ports import AgentResult, Slot, TaskInput
from seatrial.gateway.clock import Clock


async def run_in_time(slot: Slot, clock: Clock, task_input: TaskInput, used: float = 0) -> AgentResult:
    """`used` is how many seconds of the timeout have gone on earlier turns."""
    deadline = _Deadline(slot, clock, task_input.timeout, used)
    try:
        return await slot.run(task_input)
    finally:
        deadline.cancel()


class _Deadline:
    """Waiting for a rate limit or for the user is not the agent's time."""

    def __init__(self, slot: Slot, clock: Clock, seconds: float, used: float) -> None:
        self._slot, self._clock, self._seconds = slot, clock, seconds
        self._granted = clock.waited_ms / 1000
        self._timer = asyncio.get_running_loop().call_later(seconds - used, self._expire)

    def cancel(self) -> None:
        self._timer.cancel()

    def _expire(self) -> None:
        owed = self._clock.waited_ms / 1000 - self._granted
        if owed > 0:
            self._granted += owed
            self._timer = asyncio.get_running_loop().call_later(max(owed, 0.01), self._expire)
        else:
            self._slot.stop("timeout", f"no answer within {self._seconds:g} s")
