"""Commits finished trials in groups, off the event loop."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress

from seatrial.core.score import Trial

_GROUP_SECONDS = 0.04
"""A commit costs about a millisecond, however few trials it holds."""
_MOST_WAITING = 2000


class TrialWriter:
    """`write_until_closed` runs beside the trials; a failure to commit raises there."""

    def __init__(
        self, commit: Callable[[Sequence[Trial]], object], committed: Callable[[Sequence[Trial]], None]
    ):
        self._commit = commit
        self._committed = committed
        self._waiting: list[Trial] = []
        self._work = asyncio.Event()
        self._room = asyncio.Event()
        self._closed = asyncio.Event()

    async def add(self, trial: Trial) -> None:
        """Queue a trial, and hold the caller back if the store is far behind."""
        self._waiting.append(trial)
        self._work.set()
        if len(self._waiting) >= _MOST_WAITING:
            self._room.clear()
            await self._room.wait()

    def close(self) -> None:
        self._closed.set()
        self._work.set()

    async def write_until_closed(self) -> None:
        loop = asyncio.get_running_loop()
        while self._waiting or not self._closed.is_set():
            if not self._waiting:
                self._work.clear()
                await self._work.wait()
            next_commit = loop.time() + _GROUP_SECONDS
            group, self._waiting = self._waiting, []
            self._room.set()
            if group:
                await asyncio.to_thread(self._commit, group)
                self._committed(group)
            with suppress(TimeoutError):
                async with asyncio.timeout_at(next_commit):
                    await self._closed.wait()
