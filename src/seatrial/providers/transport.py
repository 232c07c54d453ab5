"""Send one attempt at a call over HTTP. Importing this is slow, so it waits for the first call."""

import re
import socket
from collections.abc import Iterable, Mapping
from contextlib import suppress
from urllib.parse import urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import aiohttp
from yarl import URL

from seatrial.providers.base import HttpRequest, ProviderApi, Request
from seatrial.providers.call import Answer, Caller, error_answer
from seatrial.providers.limiter import Permit
from seatrial.providers.secrets import Scrubber
from seatrial.providers.streams import StreamReader

MAX_REPLY = 64 << 20
BROKEN = (aiohttp.ClientError, OSError, TimeoutError)

_TIMEOUT = aiohttp.ClientTimeout(total=600, sock_connect=10)
_STREAM_TIMEOUT = aiohttp.ClientTimeout(total=3600, sock_connect=10)
_KEEPALIVE = {"TCP_KEEPIDLE": 60, "TCP_KEEPALIVE": 60, "TCP_KEEPINTVL": 20, "TCP_KEEPCNT": 6}
"""Linux and macOS have different names for the seconds before the first probe."""
_LOGIN_OR_QUERY = re.compile(r"(?<=://)[^/\s]*@|\?[^\s']+")
_SHOWN_HEADERS = (
    "content-type",
    "request-id",
    "x-request-id",
    "retry-after",
    "retry-after-ms",
    "x-should-retry",
)


class Transport:
    def __init__(self, api: ProviderApi, keys: Scrubber) -> None:
        self._endpoint = api.endpoint
        self._shown = (*_SHOWN_HEADERS, *api.returned_headers)
        self._keys = keys
        self._proxy = proxy_for(api.endpoint.base_url, api.environ)
        self._session = open_session()

    async def close(self) -> None:
        await self._session.close()

    async def send(
        self, request: Request, content: bytes | None, permit: Permit, caller: Caller, hide_usage: bool
    ) -> Answer:
        """Return the provider's answer, or a 502 of Seatrial's own if it cannot be reached."""
        wire_format = request.format
        asks_for_stream = wire_format.asks_for_stream(request.body or {})
        # Normalised first, since a signature may cover the address as it is sent.
        url = URL(self._endpoint.url(request.path, request.query))
        headers = {"content-type": "application/json", **request.headers, **request.provider.added_headers}
        method = "GET" if content is None else "POST"
        sent = HttpRequest(method, address := str(url), headers, content, request, held=caller.held)
        try:
            await request.provider.sign(sent, permit.key)
            if sent.secrets:
                self._keys.add(sent.secrets)
            async with (
                self._session.request(
                    sent.method,
                    url if sent.url is address else URL(sent.url, encoded=True),
                    data=sent.body,
                    headers=sent.headers,
                    proxy=self._proxy,
                    timeout=_STREAM_TIMEOUT if asks_for_stream else _TIMEOUT,
                    allow_redirects=False,  # A redirect would take the key to an address that the user never named.
                ) as response
            ):
                permit.answered(response.headers)
                shown = headers_of(response, self._shown, self._keys)
                kind = shown.get("content-type", "")
                if response.status < 300 and (
                    wire_format.stream_type in kind or (asks_for_stream and "json" not in kind)
                ):
                    reader = StreamReader(wire_format, self._keys.raw, hide_usage)
                    return await _relay_stream(response, shown, reader, caller)
                body = self._keys.raw(await read_body(response))
        except BROKEN as error:
            reason = self._keys.text(no_answer(sent.url, error))
            return error_answer(502, "provider_unreachable", reason)
        reply = wire_format.read_whole(response.status, body)
        wire_format.read_headers(reply, shown)
        return Answer(response.status, shown, body, reply)


def open_session(timeout: aiohttp.ClientTimeout = _TIMEOUT) -> aiohttp.ClientSession:
    """Open a session for trials to share, so it keeps no cookies and queues no request."""
    connector = aiohttp.TCPConnector(limit=0, socket_factory=_kept_alive)
    return aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar(), timeout=timeout)


def _kept_alive(address: aiohttp.AddrInfoType) -> socket.socket:
    """A NAT forgets a connection that is silent for a few minutes, as it is while a model thinks."""
    made = socket.socket(*address[:3])
    made.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _KEEPALIVE.items():
        with suppress(AttributeError, OSError):
            made.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return made


def headers_of(response: aiohttp.ClientResponse, names: Iterable[str], keys: Scrubber) -> dict[str, str]:
    headers = response.headers
    return {name: keys.text(headers[name]) for name in names if name in headers}


def no_answer(url: str, error: Exception) -> str:
    """Describe a failed request for the agent, without the login or query that aiohttp quotes."""
    host = urlsplit(url).netloc.rpartition("@")[2]
    return f"No answer from {host}: {_LOGIN_OR_QUERY.sub('', str(error)) or type(error).__name__}"


async def read_body(response: aiohttp.ClientResponse) -> bytes:
    body = bytearray()
    while chunk := await response.content.readany():
        body += chunk
        if len(body) > MAX_REPLY:
            raise aiohttp.ClientPayloadError(f"the reply is larger than {MAX_REPLY >> 20} MB")
    return bytes(body)


async def _relay_stream(
    response: aiohttp.ClientResponse, headers: Mapping[str, str], reader: StreamReader, caller: Caller
) -> Answer:
    await caller.start_stream(response.status, headers)
    passed: list[bytes] = []
    size, cut = 0, False
    try:
        while not cut and (chunk := await response.content.readany()):
            passed.append(reader.feed(chunk))
            await caller.stream(passed[-1])
            size += len(chunk)
            cut = size > MAX_REPLY
    except BROKEN:
        cut = True
    rest, reply = reader.end(cut)
    await caller.stream(rest)
    return Answer(response.status, headers, b"".join([*passed, rest]), reply, streamed=True, cut=cut)


def proxy_for(url: str, environ: Mapping[str, str]) -> str | None:
    """Find the proxy once: aiohttp would look again, in a thread, for every request."""
    parts = urlsplit(url)
    proxy, exempt = (
        environ.get(name) or environ.get(name.upper()) for name in (f"{parts.scheme}_proxy", "no_proxy")
    )
    exempt = "*" if exempt == "*" else f"{exempt or ''},localhost,127.0.0.1,[::1]"
    if not proxy or proxy_bypass_environment(parts.netloc, {"no": exempt}):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
