"""Read HTTP/1.1 requests from an agent's connection, and write the responses.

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
_LARGE_READ = 16 << 10
_READS_AT_ONCE = 256
_PHRASES = {status.value: status.phrase for status in HTTPStatus}
_JSON = {"content-type": "application/json"}


class Exchange:
    """A request, and the means to answer it. Answering a client that has gone does nothing."""

    def __init__(
        self, connection: "Connection", method: str, target: str, headers: dict[str, str], keep_alive: bool
    ) -> None:
        self.method = method
        self.path, _, self.query = target.partition("?")
        """As sent. The listener takes the slot's prefix off the path."""
        self.headers = headers
        """Names are in lower case."""
        self.host = ""
        """The host that the agent addressed, where that is not the gateway."""
        self.body = b""
        self.too_large = False
        """Whether the body passed `MAX_BODY` and was dropped."""
        self.keep_alive = keep_alive
        self.answered = False
        self._connection = connection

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
        """End a chunked response. Without this, the client sees the stream cut."""
        await self._connection.write(self, b"0\r\n\r\n")
        self.answered = True

    def take_socket(self) -> socket.socket | None:
        """Return a copy of the socket after a CONNECT, or None if the connection has been closed."""
        return self._connection.copy_socket()

    async def closed(self) -> None:
        await self._connection.closed()

    def release(self) -> None:
        """Let the connection go on to its next answer."""
        self._connection.release(self)


class Connection:
    """Parse one socket's requests, and send their responses in order."""

    def __init__(
        self,
        client: socket.socket,
        on_request: Callable[[Exchange], None],
        on_close: Callable[["Connection"], None],
        on_large_read: Callable[["Connection"], None],
    ) -> None:
        self.descriptor = client.fileno()
        self.on_database: Callable[[socket.socket], None] | None = None
        """Takes over the connection if it opens as PostgreSQL's do, with a zero byte."""
        self.buffered = 0
        """The size of the unfinished request."""
        self._socket = client
        self._on_request = on_request
        self._on_close = on_close
        self._on_large_read = on_large_read
        self._loop = asyncio.get_running_loop()
        self._begun = False
        self._target = b""
        self._headers: dict[bytes, bytes] = {}
        self._head_size = 0
        self._incoming: Exchange | None = None
        """The request whose head has come, and whose body has not."""
        self._parts: list[bytes] = []
        self.on_header = self._headers.__setitem__  # The parser calls this some twenty times a request.
        self._parser = httptools.HttpRequestParser(self)
        self._unanswered: list[Exchange] = []
        self._progress = asyncio.Event()
        self.reading = self._writing = True
        client.setblocking(False)
        if client.family != socket.AF_UNIX:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._loop.add_reader(self.descriptor, self._read_once)

    @property
    def idle(self) -> bool:
        return not (self._begun or self._unanswered)

    def read(self) -> None:
        """Read and parse all that has been sent."""
        for _ in range(_READS_AT_ONCE):
            if not (self.reading and self._read_once()):
                return

    def _read_once(self) -> bool:
        """Returns whether there may be more."""
        try:
            if self.on_database and self._socket.recv(1, socket.MSG_PEEK) == b"\0":
                self.on_database(self._socket.dup())
                raise ConnectionAbortedError  # Ends this side of it, with nothing read.
            self.on_database = None
            data = self._socket.recv(_READ_SIZE)
        except BlockingIOError:
            return False
        except OSError:
            data = b""
        if data:
            self._parse(data)
        else:
            self._stop_reading()
        if len(data) > _LARGE_READ or self.buffered > _LARGE_READ:
            self._on_large_read(self)
        return True

    async def write(self, exchange: Exchange, data: bytes) -> None:
        while self._writing and self._unanswered[0] is not exchange:
            await self._wait()
        sent = 0
        while self._writing and sent < len(data):
            try:
                sent += self._socket.send(memoryview(data)[sent:] if sent else data)
            except BlockingIOError:
                self._loop.add_writer(self.descriptor, self._writable)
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
        if self._socket.fileno() < 0:
            return
        self.reading = self._writing = False
        self._loop.remove_reader(self.descriptor)
        self._loop.remove_writer(self.descriptor)
        self._socket.close()
        self._progress.set()
        self._on_close(self)

    async def _wait(self) -> None:
        self._progress.clear()
        await self._progress.wait()

    def _writable(self) -> None:
        self._loop.remove_writer(self.descriptor)
        self._progress.set()

    def _stop_reading(self) -> None:
        self.reading = False
        if self._unanswered:
            self._loop.remove_reader(self.descriptor)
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
            # Headers after a head are trailers, which are dropped at the request's end.
            if self._begun and (self._incoming is None or self._headers):
                self._head_size += len(data)
                self.buffered += len(data)
                if self._head_size > MAX_HEAD:
                    self._stop_reading()

    def _decline_upgrade(self, rest: bytes) -> None:
        """Some clients offer HTTP/2 with each request. The parser then skips the body, so start again."""
        offer = self._incoming
        if offer is None:
            self._stop_reading()
            return
        lines = [f"{name}: {value}\r\n" for name, value in offer.headers.items() if name != "upgrade"]
        self._parser = httptools.HttpRequestParser(self)
        head = f"{offer.method} {self._target.decode('latin-1')} HTTP/1.1\r\n{''.join(lines)}\r\n"
        self._incoming = None
        self._parse(head.encode("latin-1") + rest)

    # The parser calls the methods below.

    def on_message_begin(self) -> None:
        self._begun, self._target, self._head_size = True, b"", 0

    def on_url(self, part: bytes) -> None:
        self._target += part

    def on_headers_complete(self) -> None:
        # Decoded together, which is quicker. The parser lets no header hold a line break.
        names = b"\n".join(self._headers).decode().lower().split("\n")
        values = b"\n".join(self._headers.values()).decode("latin-1").split("\n")
        headers = dict(zip(names, values, strict=True))
        self._headers.clear()
        self.buffered = 0
        method, target = self._parser.get_method().decode(), self._target.decode("latin-1")
        self._incoming = Exchange(self, method, target, headers, self._parser.should_keep_alive())
        if headers.pop("expect", None) and not self._unanswered:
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
        self._begun, self._incoming, self._parts, self.buffered = False, None, [], 0
        self._headers.clear()
        self._unanswered.append(exchange)
        self._on_request(exchange)


def _head(status: int, headers: Mapping[str, str], framing: str) -> bytes:
    lines = "".join([f"{name}: {value}\r\n" for name, value in headers.items()])
    return f"HTTP/1.1 {status} {_PHRASES.get(status, '')}\r\n{lines}{framing}\r\n\r\n".encode(
        errors="replace"
    )
