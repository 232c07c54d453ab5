"""Commits finished trials in groups, off the event loop."""

import asyncio
from collections.abc import Callable, Sequence

from seatrial.core.score import Trial

_GROUP_SECONDS = 0.02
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
        self._closed = False

    async def add(self, trial: Trial) -> None:
        """Queue a trial, and hold the caller back if the store is far behind."""
        self._waiting.append(trial)
        self._work.set()
        if len(self._waiting) >= _MOST_WAITING:
            self._room.clear()
            await self._room.wait()

    def close(self) -> None:
        self._closed = True
        self._work.set()

    async def write_until_closed(self) -> None:
        loop = asyncio.get_running_loop()
        while self._waiting or not self._closed:
            await self._work.wait()
            started = loop.time()
            group, self._waiting = self._waiting, []
            self._room.set()
            if not self._closed:
                self._work.clear()
            if group:
                await asyncio.to_thread(self._commit, group)
                self._committed(group)
            if not self._closed:
                await asyncio.sleep(started + _GROUP_SECONDS - loop.time())
