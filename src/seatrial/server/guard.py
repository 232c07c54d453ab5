"""Check every request's host, origin and rate, and add security headers to its response."""

import ipaddress
import math
import re
import time
from collections import Counter

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from seatrial.core.errors import Problem
from seatrial.server.errors import refuse
from seatrial.server.site import Site

_HEADERS = {
    "content-security-policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data: blob:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
}
_PORT = re.compile(r":\d*\Z")
_MINUTE = 60
MOST_SOCKETS = 200


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


class Guard:
    def __init__(self, app: ASGIApp, site: Site) -> None:
        self._app, self._site = app, site
        self._requests: Counter[str] = Counter()
        self._minute_ends = 0.0
        self._sockets = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        refusal = None if scope["type"] == "lifespan" else self._refusal(HTTPConnection(scope))
        is_socket = scope["type"] == "websocket"
        self._sockets += is_socket
        try:
            await (refusal or self._app)(scope, receive, send_with_headers)
        finally:
            self._sockets -= is_socket

    def _refusal(self, connection: HTTPConnection) -> ASGIApp | None:
        if not self._site.sign_in and not _is_local(connection):
            message = (
                "Open this server as localhost, or start it with --sign-in to serve other names or a proxy."
            )
            return refuse(connection, 403, [Problem(message)])
        if _is_from_another_site(connection):
            return refuse(connection, 403, [Problem("Another site's page may not use this server.")])
        # Counted last, so that another site's page cannot use up its visitor's share.
        if wait := self._wait(connection.client.host if connection.client else ""):
            message = f"Over {self._site.rate_limit:,} requests a minute. Try again in {wait} s."
            return refuse(connection, 429, [Problem(message)], {"Retry-After": str(wait)})
        if connection.scope["type"] == "websocket" and self._sockets >= MOST_SOCKETS:
            return refuse(connection, 429, [Problem(f"{MOST_SOCKETS} WebSockets are open. Close one first.")])
        return None

    def _wait(self, address: str) -> int:
        now = time.monotonic()
        if now >= self._minute_ends:
            self._requests.clear()
            self._minute_ends = now + _MINUTE
        self._requests[address] += 1
        return math.ceil(self._minute_ends - now) if self._requests[address] > self._site.rate_limit else 0


def _is_local(connection: HTTPConnection) -> bool:
    """Return whether the request names a loopback host and has no proxy headers.

    The socket's address is not enough: DNS rebinding or a proxy can bring anyone to 127.0.0.1.
    """
    headers = connection.headers
    proxied = any(name in headers for name in ("forwarded", "x-forwarded-for", "x-real-ip"))
    return is_loopback(_PORT.sub("", headers.get("host", ""))) and not proxied


def _is_from_another_site(connection: HTTPConnection) -> bool:
    """Detect a cross-site request by headers that browsers set. Another port is another site. Links are allowed."""
    headers = connection.headers
    if source := headers.get("sec-fetch-site"):
        is_link = connection.scope.get("method") == "GET" and headers.get("sec-fetch-dest") == "document"
        return source not in ("same-origin", "none") and not is_link
    origin = headers.get("origin")
    return origin is not None and origin.partition("://")[2].lower() != headers.get("host", "").lower()
