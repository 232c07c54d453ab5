"""Run one run's trials in a child process of a worker. When the worker disconnects, save them and exit."""

import asyncio
import os
import signal
import socket
import sys
from contextlib import AsyncExitStack, suppress

from seatrial.core.errors import SeatrialError
from seatrial.providers.sharing import Pairs
from seatrial.runner import block_on
from seatrial.runner.schedule import Turn, run_turn
from seatrial.runner.session import Session
from seatrial.store.store import open_store
from seatrial.team.processes import SECONDS_TO_STOP, set_up_logs
from seatrial.team.workers import run_queue
from seatrial.team.workers.host_process import (
    LONGEST_LINE,
    HostConfig,
    Reply,
    Request,
    line,
    read_config,
    read_request,
)
from seatrial.team.workers.live import RedisClient
from seatrial.team.workers.outages import is_outage, log
from seatrial.team.workers.records import Stop
from seatrial.team.workers.setup import BufferedNotes, RunSuperseded, begin_run, join_run
from seatrial.team.workers.writer import TrialWriter


class _Host:
    def __init__(self, writer: asyncio.StreamWriter) -> None:
        self._writer = writer
        self._sessions: list[Session] = []
        self._trials: TrialWriter
        self._under_way = 0
        self._pairs = Pairs()

    async def serve(self, requests: "asyncio.Queue[Request]", config: HostConfig) -> None:
        async with AsyncExitStack() as stack:
            store, live = stack.enter_context(open_store()), RedisClient()
            stack.push_async_callback(live.close)
            queued, notes = run_queue.find(store.db, config.run_id), BufferedNotes(store.db, config.key)
            if queued is None or queued.key != config.key:
                raise RunSuperseded
            try:
                opening = join_run if queued.begun else begin_run
                self._sessions, spending = await opening(stack, store, queued, config.concurrency, notes)
            except SeatrialError as error:
                if queued.begun:
                    raise  # Another worker could set the run up, so others may take this batch.
                return self._refuse(0, error)
            self._trials = TrialWriter(self._sessions, spending, live, notes)
            stack.push_async_callback(self._trials.save)
            stack.callback(self._pairs.close)
            await spending.share()
            self._reply(Reply(0))
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._trials.keep_saving())
                while True:
                    tasks.create_task(self._answer(await requests.get()))

    async def _answer(self, request: Request) -> None:
        try:
            if request.trial:
                await self._run_trial(request.trial, request.paired)
            else:
                await (self._trials.next_save() if self._under_way else self._trials.save())
        except SeatrialError as error:
            self._refuse(request.number, error)
        else:
            self._reply(Reply(request.number))

    async def _run_trial(self, turn: Turn, paired: bool) -> None:
        self._under_way += 1
        try:
            trial = await run_turn(self._sessions, turn, self._pairs if paired else None)
        finally:
            self._under_way -= 1
        self._trials.add(self._sessions[turn[0]], trial)

    def _refuse(self, number: int, error: SeatrialError) -> None:
        """Reply that the run must stop. An outage is raised instead: this process ends and the batch is retried."""
        if is_outage(error):
            raise error
        self._reply(Reply(number, Stop.of(error)))

    def _reply(self, reply: Reply) -> None:
        if not self._writer.is_closing():
            self._writer.write(line(reply))


async def _serve(descriptor: int) -> None:
    link = socket.socket(fileno=descriptor)
    link.set_inheritable(False)
    reader, writer = await asyncio.open_connection(sock=link, limit=LONGEST_LINE)
    if not (first := await reader.readline()):
        writer.close()
        return
    config = read_config(first)
    os.environ["SEATRIAL_TEAM"] = config.team
    set_up_logs(run=config.run_id)
    requests: asyncio.Queue[Request] = asyncio.Queue()

    async def listen() -> None:
        with suppress(ConnectionError):
            async for text in reader:
                requests.put_nowait(read_request(text))
        signal.alarm(2 * SECONDS_TO_STOP)  # A worker that was killed is not there to end this process.
        serving.cancel()

    serving = asyncio.create_task(_Host(writer).serve(requests, config))
    listening = asyncio.create_task(listen())
    with suppress(asyncio.CancelledError, RunSuperseded):
        await serving
    listening.cancel()
    writer.close()
    with suppress(ConnectionError):
        await writer.wait_closed()


def main() -> None:
    try:
        block_on(_serve(int(sys.argv[1])))
    except* SeatrialError as errors:
        log.error("%s", errors.exceptions[0])
        sys.exit(1)


if __name__ == "__main__":
    main()
