"""One HTTP/1.1 connection from an agent.

A general web server drops a request whose client has gone. Here it is evidence, so the socket is read
directly: `Connection.read` hands over every request that has been sent, whenever it is called.
"""

import asyncio
import socket
from collections.abc import Callable, Mapping
from contextlib import suppress
from http import HTTPStatus

import httptools
import msgspec

from seatrial.core.base import Json

MAX_BODY = 32 << 20
MAX_HEAD = 128 << 10
MAX_UNANSWERED = 2048
_READ_SIZE = 64 << 10
_SMALL = 16 << 10
_READS_AT_ONCE = 256
_PHRASES = {status.value: status.phrase for status in HTTPStatus}
_JSON = {"content-type": "application/json"}


class Exchange:
    """A request, and the means to answer it. Answering a client that has gone does nothing."""

    def __init__(self, connection: "Connection") -> None:
        self.method = ""
        self.target = ""
        """The path and query as sent, less the slot's prefix once the door has seen it."""
        self.headers: dict[str, str] = {}
        """Names are in lower case."""
        self.body = b""
        self.too_large = False
        """Whether the body passed `MAX_BODY` and was dropped."""
        self.keep_alive = True
        self.answered = False
        self._connection = connection

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    @property
    def abandoned(self) -> bool:
        """Whether the client has hung up."""
        return not self._connection.reading

    async def send(self, status: int, body: bytes, headers: Mapping[str, str] = _JSON) -> None:
        await self._connection.write(self, _head(status, headers, f"content-length: {len(body)}") + body)
        self.answered = True

    async def send_json(self, status: int, value: Json) -> None:
        await self.send(status, msgspec.json.encode(value))

    async def start_stream(self, status: int, headers: Mapping[str, str]) -> None:
        await self._connection.write(self, _head(status, headers, "transfer-encoding: chunked"))

    async def stream(self, chunk: bytes) -> None:
        if chunk:
            await self._connection.write(self, b"%x\r\n%b\r\n" % (len(chunk), chunk))

    async def end_stream(self) -> None:
        """Without this, the client sees the stream cut."""
        await self._connection.write(self, b"0\r\n\r\n")
        self.answered = True

    def take_socket(self) -> socket.socket | None:
        """After a CONNECT, a copy of the socket. None if the connection has been closed."""
        return self._connection.copy_socket()

    async def closed(self) -> None:
        await self._connection.closed()

    def release(self) -> None:
        """Let the connection go on to its next answer."""
        self._connection.release(self)


class Connection:
    def __init__(
        self,
        client: socket.socket,
        on_request: Callable[[Exchange], None],
        on_close: Callable[["Connection"], None],
        on_large_read: Callable[["Connection"], None],
    ) -> None:
        self.buffered = 0
        """The size of the unfinished request."""
        self._socket = client
        self._on_request = on_request
        self._on_close = on_close
        self._on_large_read = on_large_read
        self._loop = asyncio.get_running_loop()
        self._parser = httptools.HttpRequestParser(self)
        self._incoming: Exchange | None = None
        self._parts: list[bytes] = []
        self._unanswered: list[Exchange] = []
        self._progress = asyncio.Event()
        self.reading = self._writing = True
        client.setblocking(False)
        if client.family != socket.AF_UNIX:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._loop.add_reader(client.fileno(), self.read)

    @property
    def idle(self) -> bool:
        return self._incoming is None and not self._unanswered

    def read(self) -> None:
        for _ in range(_READS_AT_ONCE):
            if not self.reading:
                return
            try:
                data = self._socket.recv(_READ_SIZE)
            except BlockingIOError:
                return
            except OSError:
                data = b""
            if data:
                self._parse(data)
            else:
                self._stop_reading()
            if len(data) > _SMALL or self.buffered > _SMALL:
                self._on_large_read(self)

    async def write(self, exchange: Exchange, data: bytes) -> None:
        while self._writing and self._unanswered[0] is not exchange:
            await self._wait()
        rest = memoryview(data)
        while self._writing and rest:
            try:
                rest = rest[self._socket.send(rest) :]
            except BlockingIOError:
                self._loop.add_writer(self._socket.fileno(), self._writable)
                await self._wait()
            except OSError:
                self._writing = False

    def release(self, exchange: Exchange) -> None:
        self._unanswered.remove(exchange)
        self._progress.set()
        if not (exchange.answered and exchange.keep_alive) or not (self.reading or self._unanswered):
            self.read()
            self.close()

    def copy_socket(self) -> socket.socket | None:
        return self._socket.dup() if self._writing else None

    async def closed(self) -> None:
        while self._writing:
            await self._wait()

    def close(self) -> None:
        if (descriptor := self._socket.fileno()) < 0:
            return
        self.reading = self._writing = False
        self._loop.remove_reader(descriptor)
        self._loop.remove_writer(descriptor)
        self._socket.close()
        self._progress.set()
        self._on_close(self)

    async def _wait(self) -> None:
        self._progress.clear()
        await self._progress.wait()

    def _writable(self) -> None:
        self._loop.remove_writer(self._socket.fileno())
        self._progress.set()

    def _stop_reading(self) -> None:
        self.reading = False
        if self._unanswered:
            self._loop.remove_reader(self._socket.fileno())
        else:
            self.close()

    def _parse(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            self._decline_upgrade(data[upgrade.args[0] :])
        except httptools.HttpParserError:
            self._stop_reading()
        else:
            if self._incoming is not None and not self._incoming.method:
                self.buffered += len(data)
                if self.buffered > MAX_HEAD:
                    self._stop_reading()

    def _decline_upgrade(self, rest: bytes) -> None:
        """Some clients offer HTTP/2 with each request. The parser then skips the body, so start again."""
        offer = self._incoming
        if offer is None:
            self._stop_reading()
            return
        lines = [f"{name}: {value}\r\n" for name, value in offer.headers.items() if name != "upgrade"]
        self._parser = httptools.HttpRequestParser(self)
        self._parse(
            f"{offer.method} {offer.target} HTTP/1.1\r\n{''.join(lines)}\r\n".encode("latin-1") + rest
        )

    # The parser calls the methods below.

    def on_message_begin(self) -> None:
        self._incoming = Exchange(self)

    def on_url(self, part: bytes) -> None:
        assert self._incoming
        self._incoming.target += part.decode("latin-1")

    def on_header(self, name: bytes, value: bytes) -> None:
        assert self._incoming
        if not self._incoming.method:
            self._incoming.headers[name.decode("latin-1").lower()] = value.decode("latin-1")

    def on_headers_complete(self) -> None:
        assert self._incoming
        self.buffered = 0
        self._incoming.method = self._parser.get_method().decode()
        self._incoming.keep_alive = self._parser.should_keep_alive()
        if self._incoming.headers.pop("expect", None) and not self._unanswered:
            with suppress(OSError):
                self._socket.send(b"HTTP/1.1 100 Continue\r\n\r\n")

    def on_body(self, part: bytes) -> None:
        assert self._incoming
        if self.buffered + len(part) > MAX_BODY:
            self._incoming.too_large = True
            self._parts, self.buffered = [], 0
        if not self._incoming.too_large:
            self._parts.append(part)
            self.buffered += len(part)

    def on_message_complete(self) -> None:
        exchange = self._incoming
        assert exchange
        if self._parser.should_upgrade() and exchange.method != "CONNECT":
            return
        if len(self._unanswered) >= MAX_UNANSWERED:
            raise ConnectionError("the client sends without reading")
        exchange.body = b"".join(self._parts)
        self._incoming, self._parts, self.buffered = None, [], 0
        self._unanswered.append(exchange)
        self._on_request(exchange)


def _head(status: int, headers: Mapping[str, str], framing: str) -> bytes:
    lines = "".join([f"{name}: {value}\r\n" for name, value in headers.items()])
    return f"HTTP/1.1 {status} {_PHRASES.get(status, '')}\r\n{lines}{framing}\r\n\r\n".encode(
        errors="replace"
    )
