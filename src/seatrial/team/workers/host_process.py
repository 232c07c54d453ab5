"""A worker's handle on the process that hosts a run: it starts it, asks it for trials, and ends it."""

import asyncio
import itertools
import socket
import sys
from collections.abc import Mapping
from contextlib import suppress
from time import monotonic

from seatrial.runner.schedule import GRACE_SECONDS, Turn
from seatrial.team.workers.messages import (
    LONGEST_LINE,
    SECONDS_TO_STOP,
    Brief,
    Reply,
    Request,
    line,
    read_reply,
)
from seatrial.team.workers.run_queue import QueuedRun


class HostProcess:
    """Its process starts when it is made. An answer of None means that the process has ended."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        self.free_lanes = 0
        self.batches = 0
        self.used_at = monotonic()
        self.halted = self.closed = False
        self._numbers = itertools.count(1)
        self.ready: asyncio.Future[Reply | None] = asyncio.Future()
        self._asked = {0: self.ready}
        self._writer: asyncio.StreamWriter | None = None
        self._hung_up = asyncio.Event()
        self._unsent = b""
        self.ended = asyncio.create_task(self._live(variables))

    def assign(self, ticket: QueuedRun, lanes: int) -> None:
        """Once, before anything else."""
        self.free_lanes = lanes
        self._send(line(Brief(ticket.team, ticket.run_id, ticket.key, lanes)))

    def ask(self, trial: Turn | None) -> "asyncio.Future[Reply | None]":
        """Only once it is ready."""
        answer: asyncio.Future[Reply | None] = asyncio.Future()
        if self.ended.done():
            answer.set_result(None)
            return answer
        self._asked[number := next(self._numbers)] = answer
        self._send(line(Request(number, trial)))
        return answer

    def halt(self) -> None:
        """It is to get no further trial, and closes once those under way have had their grace."""
        self.halted = True
        asyncio.get_running_loop().call_later(GRACE_SECONDS, self.close)

    def close(self) -> None:
        """Trials under way are dropped, and finished ones are saved."""
        self.closed = True
        self._hung_up.set()

    def _send(self, message: bytes) -> None:
        if self._writer is None:
            self._unsent += message
        elif not (self.closed or self._writer.is_closing()):
            self._writer.write(message)

    async def _live(self, variables: Mapping[str, str]) -> None:
        ours, theirs = socket.socketpair()
        try:
            with theirs:
                process = await asyncio.create_subprocess_exec(
                    *(sys.executable, "-P", "-m", "seatrial.team.workers.host", str(theirs.fileno())),
                    stdin=asyncio.subprocess.DEVNULL,
                    env=dict(variables),
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,  # Ctrl-C drains the worker, and must not stop its trials.
                )
            reader, self._writer = await asyncio.open_connection(sock=ours, limit=LONGEST_LINE)
            self._send(self._unsent)
            listening = asyncio.create_task(self._listen(reader))
            await self._hung_up.wait()
            with suppress(OSError):
                ours.shutdown(socket.SHUT_WR)
            try:
                await asyncio.wait_for(process.wait(), SECONDS_TO_STOP)
            except TimeoutError:
                process.kill()
                await process.wait()
            listening.cancel()
        finally:
            self.closed = True
            (self._writer or ours).close()
            for answer in self._asked.values():
                answer.set_result(None)

    async def _listen(self, reader: asyncio.StreamReader) -> None:
        try:
            with suppress(ConnectionError):
                async for text in reader:
                    reply = read_reply(text)
                    self._asked.pop(reply.number).set_result(reply)
        finally:
            self.close()
