"""A worker's slots, and the batches that fill them."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from time import monotonic

from seatrial.core.errors import PlatformError
from seatrial.runner.options import RunOptions
from seatrial.runner.schedule import Turn
from seatrial.store.store import Store
from seatrial.team.workers import run_queue
from seatrial.team.workers.coordinator import partner_id
from seatrial.team.workers.host_process import HostProcess
from seatrial.team.workers.live import Live
from seatrial.team.workers.messages import Reply
from seatrial.team.workers.outages import patiently
from seatrial.team.workers.run_queue import Batch, QueuedRun

_SLICE_SECONDS = 2
"""Trials that a worker has not begun by then go back to the queue, if anyone there is waiting."""
_MOST_SLICES = 5
"""After so many they go back in any case, which keeps the queue's depth true."""
_IDLE_SECONDS = 30
_MOST_IDLE_HOSTS = 4
_LOOK_SECONDS = 1


class HostLost(Exception):
    def __init__(self) -> None:
        super().__init__("the process that made its trials ended early; see the worker's log")


class Slots:
    def __init__(self, store: Store, live: Live, count: int, variables: Mapping[str, str]) -> None:
        self.store, self.live = store, live
        self.draining = False
        self.feeding: int | None = None
        """The batch that has trials yet to begin. There is only ever one, so that a worker hoards nothing."""
        self.changed = asyncio.Event()
        """Set when there may be room for another job."""
        self._count = self._free = count
        self._freed = asyncio.Event()
        self._variables = variables
        self._hosts: dict[int, HostProcess] = {}
        self._spare: HostProcess | None = None
        """Started ahead, so that the next run does not wait for Python to load its libraries."""
        self._closing: set[asyncio.Task[None]] = set()

    @property
    def has_room(self) -> bool:
        return self._free > 0 and self.feeding is None

    def drain(self) -> None:
        self.draining = True
        self._freed.set()
        self.changed.set()

    def fed(self, key: int) -> None:
        if self.feeding == key:
            self.feeding = None
            self.changed.set()

    async def make(self, batch: Batch) -> None:
        """When this returns, each of its trials is stored or handed back, or else the run is stopping."""
        ticket, db = batch.ticket, self.store.db
        todo = await patiently(self._lacking, batch) if batch.taken_before else batch.trials
        if ticket.stop or (not todo and (batch.trials or ticket.begun)):
            return
        host = self._host_for(ticket)
        host.batches += 1
        try:
            replies = [await asyncio.shield(host.ready)]
            if replies[0] and not replies[0].stop:
                replies += await self._make_on(host, batch, todo)
        finally:
            host.batches -= 1
            host.used_at = monotonic()
        if why := next((reply.stop for reply in replies if reply and reply.stop), None):
            if not host.batches:
                host.close()
            await host.ended
            await patiently(run_queue.stop, db, ticket.key, why)
        elif None in replies and ticket.key in await patiently(run_queue.going, db, [ticket.key]):
            raise HostLost

    async def keep_tidy(self) -> None:
        """Close the hosts of runs that have stopped, and those that have had nothing to do."""
        while True:
            if self._spare is None and all(host.ready.done() for host in self._hosts.values()):
                self._spare = HostProcess(self._variables)
            await asyncio.sleep(_LOOK_SECONDS)
            if keys := list(self._hosts):
                with suppress(PlatformError):
                    going = await asyncio.to_thread(run_queue.going, self.store.db, keys)
                    self._dismiss([key for key in keys if key not in going])
            idle = [(host.used_at, key) for key, host in self._hosts.items() if not host.batches]
            newest = sorted(idle)[-_MOST_IDLE_HOSTS:]
            self._dismiss(
                [key for at, key in idle if (at, key) not in newest or monotonic() - at > _IDLE_SECONDS]
            )

    async def close(self) -> None:
        self._dismiss(list(self._hosts))
        if self._spare:
            self._spare.close()
            await self._spare.ended
        await asyncio.gather(*self._closing)

    def _dismiss(self, keys: Sequence[int]) -> None:
        for key in keys:
            if host := self._hosts.pop(key, None):
                host.close()
                self._closing.add(host.ended)
                host.ended.add_done_callback(self._closing.discard)

    def _host_for(self, ticket: QueuedRun) -> HostProcess:
        if ticket.key in self._hosts and self._hosts[ticket.key].closed:
            self._dismiss([ticket.key])
        if ticket.key not in self._hosts:
            asked = ticket.order.options.concurrency
            lanes = self._count if asked == RunOptions().concurrency else min(asked, self._count)
            host = self._spare if self._spare and not self._spare.closed else HostProcess(self._variables)
            host.assign(ticket, lanes)
            self._hosts[ticket.key], self._spare = host, None
        return self._hosts[ticket.key]

    async def _make_on(self, host: HostProcess, batch: Batch, todo: Sequence[Turn]) -> list[Reply | None]:
        db = self.store.db
        answers: list[asyncio.Future[Reply | None]] = []
        for _ in range(_MOST_SLICES):
            answers += (begun := await self._feed(host, todo[len(answers) :]))
            more = begun and len(answers) < len(todo)
            if not (more and await patiently(run_queue.may_hold_on, db, batch.ticket.key)):
                break
        if rest := todo[len(answers) :]:
            await patiently(run_queue.hand_back, db, batch, todo[: len(answers)], rest)
        self.fed(batch.key)
        return [*await asyncio.gather(*answers), await host.ask(None)] if answers else []

    async def _feed(self, host: HostProcess, todo: Sequence[Turn]) -> "list[asyncio.Future[Reply | None]]":
        """Begin trials as slots come free, until the slice is over."""
        answers: list[asyncio.Future[Reply | None]] = []
        release = self._releaser(host)
        with suppress(TimeoutError):
            async with asyncio.timeout(_SLICE_SECONDS):
                while len(answers) < len(todo) and not (self.draining or host.closed):
                    if self._free and host.free_lanes and not host.halted:
                        self._free -= 1
                        host.free_lanes -= 1
                        answers.append(host.ask(todo[len(answers)]))
                        answers[-1].add_done_callback(release)
                    else:
                        self._freed.clear()
                        await self._freed.wait()
        return answers

    def _releaser(self, host: HostProcess) -> "Callable[[asyncio.Future[Reply | None]], None]":
        def release(answer: "asyncio.Future[Reply | None]") -> None:
            if (reply := answer.result()) and reply.stop:
                host.halt()
            self._free += 1
            host.free_lanes += 1
            self._freed.set()
            if self.feeding is None:
                self.changed.set()

        return release

    def _lacking(self, batch: Batch) -> list[Turn]:
        store, run_id = self.store.of_team(batch.ticket.team), batch.ticket.run_id
        sides = {side for side, _ in batch.trials}
        done = {side: store.finished_trials(partner_id(run_id) if side else run_id) for side in sides}
        return [(side, key) for side, key in batch.trials if key not in done[side]]
