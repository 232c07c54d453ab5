"""Start and stop the process that hosts a run, and exchange lines of JSON with it."""

import asyncio
import itertools
import socket
from collections.abc import Mapping
from contextlib import suppress
from time import monotonic

import msgspec

from seatrial.runner.schedule import GRACE_SECONDS, Turn
from seatrial.team.processes import SECONDS_TO_STOP, module_command
from seatrial.team.workers.records import Stop
from seatrial.team.workers.run_queue import QueuedRun


class HostConfig(msgspec.Struct, frozen=True, array_like=True):
    """The first message to a host: which queued run it serves, and how many trials at once."""

    team: str
    run_id: str
    key: int
    concurrency: int


class Request(msgspec.Struct, frozen=True, array_like=True):
    number: int
    """Number 0 is never sent, and is answered once the host is ready."""
    trial: Turn | None
    """None asks for every finished trial to be in the store."""
    paired: bool = False
    """Whether this host is also asked for the other trial of the pair."""


class Reply(msgspec.Struct, frozen=True, array_like=True):
    number: int
    stop: Stop | None = None
    """Why the run cannot go on."""


LONGEST_LINE = 1 << 24
read_config = msgspec.json.Decoder(HostConfig).decode
read_request = msgspec.json.Decoder(Request).decode
read_reply = msgspec.json.Decoder(Reply).decode


def line(message: HostConfig | Request | Reply) -> bytes:
    """Encode a message as one line of JSON."""
    return msgspec.json.encode(message) + b"\n"


class HostProcess:
    """A worker's handle on a host process, which starts at once. A reply of None means that it has ended."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        self.free_slots = 0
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

    def assign(self, queued: QueuedRun, concurrency: int) -> None:
        """Tell the host which run it serves. Call it once, before any other method."""
        self.free_slots = concurrency
        self._send(line(HostConfig(queued.team, queued.run_id, queued.key, concurrency)))

    def ask(self, trial: Turn | None, paired: bool = False) -> "asyncio.Future[Reply | None]":
        """Request one trial, or with None a save of all finished trials. The host must be `ready`."""
        answer: asyncio.Future[Reply | None] = asyncio.Future()
        if self.ended.done():
            answer.set_result(None)
            return answer
        self._asked[number := next(self._numbers)] = answer
        self._send(line(Request(number, trial, paired)))
        return answer

    def halt(self) -> None:
        """Start no further trial, and close after a grace period for those under way."""
        self.halted = True
        asyncio.get_running_loop().call_later(GRACE_SECONDS, self.close)

    def close(self) -> None:
        """Stop the host. It drops the trials under way and saves the finished ones."""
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
                    *module_command("seatrial.team.workers.host", str(theirs.fileno())),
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
