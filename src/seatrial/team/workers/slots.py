"""Run batches of trials in a worker's slots, with one host process for each run."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from time import monotonic

from seatrial.core.errors import PlatformError
from seatrial.runner.schedule import Turn
from seatrial.store.store import Store
from seatrial.team.workers import run_queue
from seatrial.team.workers.coordinator import baseline_run_id
from seatrial.team.workers.host_process import HostProcess, Reply
from seatrial.team.workers.live import RedisClient
from seatrial.team.workers.outages import retry_in_thread
from seatrial.team.workers.run_queue import Batch, QueuedRun

_SLICE_SECONDS = 2
"""Trials that a worker has not begun by then go back to the queue, if another worker or run is waiting."""
_MOST_SLICES = 5
"""After this many slices they are requeued anyway, which keeps the queue depth accurate."""
_IDLE_SECONDS = 30
_MOST_IDLE_HOSTS = 4
_CLEANUP_SECONDS = 1


class HostLost(Exception):
    def __init__(self) -> None:
        super().__init__("the process that made its trials ended early; see the worker's log")


class Slots:
    """Shares a worker's concurrency among the batches that it holds."""

    def __init__(self, store: Store, live: RedisClient, count: int, variables: Mapping[str, str]) -> None:
        self.store, self.live = store, live
        self.draining = False
        self.starting: int | None = None
        """The batch that has trials yet to begin. There is only ever one, so that other workers get the rest."""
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
        return self._free > 0 and self.starting is None

    def drain(self) -> None:
        """Start no further trial except to complete a pair, and let those under way finish."""
        self.draining = True
        self._freed.set()
        self.changed.set()

    def finish_starting(self, key: int) -> None:
        """Note that this batch will start no more trials, so that the worker can fetch another."""
        if self.starting == key:
            self.starting = None
            self.changed.set()

    async def run_batch(self, batch: Batch) -> None:
        """Run a batch. On return, each of its trials is stored or requeued, or else the run is stopping."""
        queued, db = batch.queued, self.store.db
        todo = await retry_in_thread(self._missing_trials, batch) if batch.taken_before else batch.trials
        if queued.stop or (not todo and (batch.trials or queued.begun)):
            return
        host = self._host_for(queued)
        host.batches += 1
        try:
            replies = [await asyncio.shield(host.ready)]
            if replies[0] and not replies[0].stop:
                replies += await self._run_on_host(host, batch, todo)
        finally:
            host.batches -= 1
            host.used_at = monotonic()
        if why := next((reply.stop for reply in replies if reply and reply.stop), None):
            if not host.batches:
                host.close()
            await host.ended
            await retry_in_thread(run_queue.stop, db, queued.key, why)
        elif None in replies and queued.key in await retry_in_thread(run_queue.active, db, [queued.key]):
            raise HostLost

    async def close_idle_hosts(self) -> None:
        """Keep a spare host ready, and close the hosts that are idle or whose runs have stopped."""
        while True:
            if self._spare is None and all(host.ready.done() for host in self._hosts.values()):
                self._spare = HostProcess(self._variables)
            await asyncio.sleep(_CLEANUP_SECONDS)
            if keys := list(self._hosts):
                with suppress(PlatformError):
                    active = await asyncio.to_thread(run_queue.active, self.store.db, keys)
                    self._close_hosts([key for key in keys if key not in active])
            idle = [(host.used_at, key) for key, host in self._hosts.items() if not host.batches]
            newest = sorted(idle)[-_MOST_IDLE_HOSTS:]
            self._close_hosts(
                [key for at, key in idle if (at, key) not in newest or monotonic() - at > _IDLE_SECONDS]
            )

    async def close(self) -> None:
        self._close_hosts(list(self._hosts))
        if self._spare:
            self._spare.close()
            await self._spare.ended
        await asyncio.gather(*self._closing)

    def _close_hosts(self, keys: Sequence[int]) -> None:
        for key in keys:
            if host := self._hosts.pop(key, None):
                host.close()
                self._closing.add(host.ended)
                host.ended.add_done_callback(self._closing.discard)

    def _host_for(self, queued: QueuedRun) -> HostProcess:
        if queued.key in self._hosts and self._hosts[queued.key].closed:
            self._close_hosts([queued.key])
        if queued.key not in self._hosts:
            concurrency = min(queued.order.options.concurrency or self._count, self._count)
            host = self._spare if self._spare and not self._spare.closed else HostProcess(self._variables)
            host.assign(queued, concurrency)
            self._hosts[queued.key], self._spare = host, None
        return self._hosts[queued.key]

    async def _run_on_host(self, host: HostProcess, batch: Batch, todo: Sequence[Turn]) -> list[Reply | None]:
        db = self.store.db
        answers: list[asyncio.Future[Reply | None]] = []
        for _ in range(_MOST_SLICES):
            answers += (begun := await self._start_trials(host, todo, len(answers)))
            more = begun and len(answers) < len(todo)
            if not (more and await retry_in_thread(run_queue.may_keep_batch, db, batch.queued.key)):
                break
        while _is_second_of_pair(todo, len(answers)) and not host.closed:
            answers += await self._start_trials(host, todo[: len(answers) + 1], len(answers))
        if rest := todo[len(answers) :]:
            await retry_in_thread(run_queue.requeue_trials, db, batch, todo[: len(answers)], rest)
        self.finish_starting(batch.key)
        return [*await asyncio.gather(*answers), await host.ask(None)] if answers else []

    async def _start_trials(
        self, host: HostProcess, todo: Sequence[Turn], at: int
    ) -> "list[asyncio.Future[Reply | None]]":
        """Start the trials from `todo[at]` on as slots come free, until the time slice ends."""
        answers: list[asyncio.Future[Reply | None]] = []
        release = self._releaser(host)
        with suppress(TimeoutError):
            async with asyncio.timeout(_SLICE_SECONDS):
                while at < len(todo) and not host.closed:
                    second = _is_second_of_pair(todo, at)
                    if self.draining and not second:
                        break
                    if self._free and host.free_slots and not host.halted:
                        self._free -= 1
                        host.free_slots -= 1
                        answers.append(host.ask(todo[at], second or _is_second_of_pair(todo, at + 1)))
                        at += 1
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
            host.free_slots += 1
            self._freed.set()
            if self.starting is None:
                self.changed.set()

        return release

    def _missing_trials(self, batch: Batch) -> list[Turn]:
        store, run_id = self.store.of_team(batch.queued.team), batch.queued.run_id
        sides = {side for side, _ in batch.trials}
        done = {side: store.finished_trials(baseline_run_id(run_id) if side else run_id) for side in sides}
        return [(side, key) for side, key in batch.trials if key not in done[side]]


def _is_second_of_pair(trials: Sequence[Turn], at: int) -> bool:
    return 0 < at < len(trials) and trials[at - 1][1] == trials[at][1]
