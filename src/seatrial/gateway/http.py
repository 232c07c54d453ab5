"""Read HTTP/1.1 requests, plain or in TLS, from an agent's connection, and write the responses.

A general web server drops a request whose client has gone. Here it is evidence, so the socket is read
directly: `Connection.read` hands over every request that has been sent, whenever it is called.
"""

import asyncio
import socket
import ssl
from collections.abc import Callable, Mapping
from contextlib import suppress
from http import HTTPStatus
from typing import Protocol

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
_NOT_YET = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
_TLS_HANDSHAKE = b"\x16"
_HTTP2_PREFACE = b"PRI "
_ESTABLISHED = b"HTTP/1.1 200 Connection established\r\n\r\n"


class Multiplexer(Protocol):
    """Takes the place of the parser on a connection that speaks HTTP/2."""

    @property
    def unfinished(self) -> int | None:
        """The size of the requests that are still arriving, or None if there is none."""

    def feed(self, data: bytes) -> bool:
        """Returns whether the data was valid."""


class Owner(Protocol):
    """What a connection reports to."""

    def on_request(self, connection: "Connection", exchange: "Exchange") -> None: ...

    def on_close(self, connection: "Connection") -> None: ...

    def on_large_read(self, connection: "Connection") -> None: ...

    def secure(self, client: socket.socket, host: str) -> ssl.SSLSocket: ...

    def multiplex(self, connection: "Connection") -> Multiplexer: ...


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
        self.origin = ""
        """The scheme, host and port that it addressed, where that is not the gateway."""
        self.body = b""
        self.too_large = False
        """Whether the body passed `MAX_BODY` and was dropped."""
        self.keep_alive = keep_alive
        self.is_last = False
        """Whether to ask the client to close the connection after the answer."""
        self.answered = False
        self._connection = connection

    @property
    def abandoned(self) -> bool:
        """Whether the client has hung up."""
        return not self._connection.reading

    async def send(self, status: int, body: bytes, headers: Mapping[str, str] = _JSON) -> None:
        await self._connection.write(self, self._head(status, headers, f"content-length: {len(body)}") + body)
        self.answered = True

    async def send_json(self, status: int, value: Json) -> None:
        await self.send(status, msgspec.json.encode(value))

    async def start_stream(self, status: int, headers: Mapping[str, str]) -> None:
        await self._connection.write(self, self._head(status, headers, "transfer-encoding: chunked"))

    async def stream(self, chunk: bytes) -> None:
        if chunk:
            await self._connection.write(self, b"%x\r\n%b\r\n" % (len(chunk), chunk))

    async def end_stream(self) -> None:
        """End a chunked response. Without this, the client sees the stream cut."""
        await self._connection.write(self, b"0\r\n\r\n")
        self.answered = True

    def take_socket(self) -> socket.socket | None:
        """Accept a CONNECT, and return a copy of the socket, or None if the connection has been closed."""
        return self._connection.open_tunnel()

    def stand_in_for(self, host: str) -> None:
        """Accept a CONNECT, and read what follows as requests to `host`."""
        self.answered = self.keep_alive = True
        self._connection.start_over(host)

    async def closed(self) -> None:
        await self._connection.closed()

    def release(self) -> None:
        """Let the connection go on to its next answer."""
        self._connection.release(self)

    def _head(self, status: int, headers: Mapping[str, str], framing: str) -> bytes:
        lines = "".join([f"{name}: {value}\r\n" for name, value in headers.items()])
        if self.is_last:
            lines += "connection: close\r\n"
        head = f"HTTP/1.1 {status} {_PHRASES.get(status, '')}\r\n{lines}{framing}\r\n\r\n"
        return head.encode(errors="replace")


class Connection:
    """Parse one socket's requests, and send their responses in order."""

    def __init__(self, client: socket.socket, owner: Owner, host: str = "") -> None:
        self.descriptor = client.fileno()
        self.host = host
        """The host or address that the client believes it has reached, if that is not the gateway."""
        self.tls: ssl.SSLSocket | None = None
        self.has_requests = False
        self.on_database: Callable[[socket.socket], None] | None = None
        """Takes over the connection if it opens as PostgreSQL's do, with a zero byte."""
        self.buffered = 0
        """The size of the unfinished request."""
        self._socket = self._stream = client
        self._owner = owner
        self._is_new = self._is_first_read = True
        self._asked_for_tunnel = True
        self._http2: Multiplexer | None = None
        self._outgoing = bytearray()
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
        return not (self._begun or self._unanswered or self._outgoing)

    def read(self) -> None:
        """Read and parse all that has been sent."""
        for _ in range(_READS_AT_ONCE):
            if not (self.reading and self._read_once()):
                return

    def _read_once(self) -> bool:
        """Returns whether there may be more."""
        try:
            if self._is_new:
                self._choose_stream()
            data = self._stream.recv(_READ_SIZE)
        except _NOT_YET:
            return False
        except OSError:
            data = b""
        if self._is_first_read:
            self._is_first_read = False
            if data.startswith(_HTTP2_PREFACE):
                self._http2 = self._owner.multiplex(self)
        if not data:
            self._stop_reading()
        elif self._http2:
            self._feed(self._http2, data)
        else:
            self._parse(data)
        if len(data) > _LARGE_READ or self.buffered > _LARGE_READ:
            self._owner.on_large_read(self)
        return True

    def _choose_stream(self) -> None:
        first = self._socket.recv(1, socket.MSG_PEEK)
        self._is_new = False
        if first == b"\0" and self.on_database and not self.host:
            self.on_database(self._socket.dup())
            raise ConnectionAbortedError  # Ends this side of it, with nothing read.
        if first == _TLS_HANDSHAKE:
            self._stream = self.tls = self._owner.secure(
                self._socket, self.host or self._socket.getsockname()[0]
            )

    def _feed(self, http2: Multiplexer, data: bytes) -> None:
        is_valid = http2.feed(data)
        unfinished = http2.unfinished
        self._begun, self.buffered = unfinished is not None, unfinished or 0
        self._progress.set()
        if not is_valid or len(self._outgoing) > MAX_BODY or len(self._unanswered) > MAX_UNANSWERED:
            self._stop_reading()

    def hand_over(self, exchange: Exchange) -> None:
        self.has_requests = True
        self._unanswered.append(exchange)
        self._owner.on_request(self, exchange)

    def lead_to(self, target: str) -> None:
        """Treat the connection, of which nothing has been read, as a CONNECT to `host:port`."""
        self._asked_for_tunnel = False
        self.hand_over(Exchange(self, "CONNECT", target, {}, keep_alive=False))
        self._stop_reading()

    def open_tunnel(self) -> socket.socket | None:
        if self._asked_for_tunnel:
            self.send_soon(_ESTABLISHED)
        return self._socket.dup() if self._writing and not self.tls else None

    def start_over(self, host: str) -> None:
        self.send_soon(_ESTABLISHED)
        if self._writing and not (self.tls or self._http2):
            self.host, self.has_requests = host, False
            self._parser = httptools.HttpRequestParser(self)
            self.reading = self._is_new = self._is_first_read = True
            self._loop.add_reader(self.descriptor, self._read_once)

    @property
    def is_backed_up(self) -> bool:
        return bool(self._outgoing)

    def send_soon(self, data: bytes) -> None:
        """Send without regard to whose turn it is. What the socket cannot take yet is kept."""
        self._outgoing += data
        while self._writing and self._outgoing:
            try:
                del self._outgoing[: self._stream.send(self._outgoing)]
            except _NOT_YET:
                self._loop.add_writer(self.descriptor, self._writable)
                return
            except OSError:
                self._writing = False
        self._outgoing.clear()

    async def write(self, exchange: Exchange, data: bytes) -> None:
        while self._writing and self._unanswered[0] is not exchange:
            await self.wait()
        sent = 0
        while self._writing and sent < len(data):
            try:
                sent += self._stream.send(memoryview(data)[sent:] if sent else data)
            except _NOT_YET:
                self._loop.add_writer(self.descriptor, self._writable)
                await self.wait()
            except OSError:
                self._writing = False

    def release(self, exchange: Exchange) -> None:
        self._unanswered.remove(exchange)
        self._progress.set()
        if not (exchange.answered and exchange.keep_alive) or not (self.reading or self._unanswered):
            self.read()
            self.close()

    async def closed(self) -> None:
        while self._writing:
            await self.wait()

    def close(self) -> None:
        if self._socket.fileno() < 0:
            return
        self.reading = self._writing = False
        self._loop.remove_reader(self.descriptor)
        self._loop.remove_writer(self.descriptor)
        self._stream.close()
        self._socket.close()
        self._progress.set()
        self._owner.on_close(self)

    async def wait(self) -> None:
        """Wait until something has been read, sent or answered."""
        self._progress.clear()
        await self._progress.wait()

    def _writable(self) -> None:
        self._loop.remove_writer(self.descriptor)
        self.send_soon(b"")
        self._progress.set()

    def _stop_reading(self) -> None:
        self.reading = False
        self._progress.set()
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
                self._stream.send(b"HTTP/1.1 100 Continue\r\n\r\n")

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
        self.hand_over(exchange)
