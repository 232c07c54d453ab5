"""Call mock tools over the gateway's HTTP. `http.client` would double the size of a small agent."""

from __future__ import annotations

import _socket
import json
import os

from seatrial.core.tool_error import ToolError
from seatrial.sandbox.guest.values import to_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_UNRESERVED = frozenset(b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_~")
idle_connections: dict[int, list[_socket.socket]] = {}
"""Open connections by process, since an agent may fork."""


def call(name: str, args: Any) -> Any:
    return _post(_path_of(name), args)


def report(seen: dict[str, Any]) -> Any:
    """Tell the gateway of something that only this process can see, and wait until it is recorded."""
    return _post("/_report", seen)


def _path_of(name: str) -> str:
    return "/tools/" + "".join(chr(byte) if byte in _UNRESERVED else f"%{byte:02X}" for byte in name.encode())


def _post(path: str, args: Any) -> Any:
    while True:
        exchange = _Exchange(path, args, blocking=True)
        try:
            exchange.connection.sendall(exchange.request)
            while exchange.feed(exchange.connection.recv(65536)):
                pass
        except BaseException as error:
            if exchange.abandon(error):
                continue
            raise
        return exchange.result()


async def acall(name: str, args: Any) -> Any:
    import asyncio

    loop: Any = asyncio.get_running_loop()
    while True:
        exchange = _Exchange(_path_of(name), args, blocking=False)
        try:
            await loop.sock_sendall(exchange.connection, exchange.request)
            while exchange.feed(await loop.sock_recv(exchange.connection, 65536)):
                pass
        except BaseException as error:
            if exchange.abandon(error):
                continue
            raise
        return exchange.result()


def request(path: str, body: bytes) -> tuple[tuple[bytes, int], bytes]:
    authority, slash, prefix = os.environ["SEATRIAL_GATEWAY"].removeprefix("http://").partition("/")
    host, _, port = authority.partition(":")
    head = (
        f"POST {slash}{prefix}{path} HTTP/1.1\r\nHost: {authority}\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    return (host.encode(), int(port)), head.encode() + body


class _Exchange:
    def __init__(self, path: str, args: Any, blocking: bool) -> None:
        address, self.request = request(path, to_json({} if args is None else args))
        self._pool = idle_connections.setdefault(os.getpid(), [])
        try:
            self.connection, self._reused = self._pool.pop(), True
        except IndexError:
            self.connection, self._reused = _socket.socket(), False
            self.connection.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
            self.connection.connect(address)
        self.connection.setblocking(blocking)
        self._received = bytearray()
        self._body_start = self._end = 0

    def feed(self, chunk: bytes) -> bool:
        """Returns whether more is to come."""
        if not chunk:
            raise ConnectionResetError("the gateway closed the connection")
        self._received += chunk
        if not self._end:
            head, blank_line, _ = self._received.partition(b"\r\n\r\n")
            if not blank_line:
                return True
            self._body_start = len(head) + 4
            self._end = self._body_start + int(head.lower().partition(b"\ncontent-length:")[2].split()[0])
        return len(self._received) < self._end

    def abandon(self, error: BaseException) -> bool:
        """Returns whether to try again, as when the gateway had closed the connection while it was idle."""
        self.connection.close()
        return self._reused and not self._received and isinstance(error, ConnectionError)

    def result(self) -> Any:
        self._pool.append(self.connection)
        reply = json.loads(self._received[self._body_start :].decode())
        if self._received[9:12] != b"200":
            raise ToolError(reply["error"])
        return reply["result"]
