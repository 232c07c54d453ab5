"""One attempt at a call, over HTTP. Importing this is slow, so it waits for the first call."""

from collections.abc import Callable, Mapping
from urllib.parse import urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import aiohttp

from seatrial.wire.call import Answer, Caller, Request, StreamReader, refusal
from seatrial.wire.secrets import Scrubber

MAX_REPLY = 64 << 20
_TIMEOUT = aiohttp.ClientTimeout(total=3600, sock_connect=10, sock_read=600)
_BROKEN = (aiohttp.ClientError, OSError, TimeoutError)
_SHOWN_HEADERS = (
    "content-type",
    "request-id",
    "x-request-id",
    "retry-after",
    "retry-after-ms",
    "x-should-retry",
)


class Transport:
    def __init__(self, base_url: str, environ: Mapping[str, str], keys: Scrubber) -> None:
        self._keys = keys
        self._host = urlsplit(base_url).netloc
        self._proxy = proxy_for(base_url, environ)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0), cookie_jar=aiohttp.DummyCookieJar(), timeout=_TIMEOUT
        )

    async def close(self) -> None:
        await self._session.close()

    async def send(
        self,
        request: Request,
        url: str,
        headers: Mapping[str, str],
        content: bytes | None,
        caller: Caller,
        on_headers: Callable[[Mapping[str, str]], None],
        hide_usage: bool,
    ) -> Answer:
        """A provider that cannot be reached is answered for with a 502."""
        method = "GET" if content is None else "POST"
        try:
            # A redirect would take the key to an address that the user never named.
            async with self._session.request(
                method, url, data=content, headers=headers, proxy=self._proxy, allow_redirects=False
            ) as response:
                on_headers(response.headers)
                shown = {
                    name: self._keys.text(response.headers[name])
                    for name in _SHOWN_HEADERS
                    if name in response.headers
                }
                if response.status < 300 and _is_stream(request, shown.get("content-type", "")):
                    reader = StreamReader(request.api, self._keys.raw, hide_usage)
                    return await _relay_stream(response, shown, reader, caller)
                body = self._keys.raw(await read_body(response))
        except _BROKEN as error:
            reason = self._keys.text(f"No answer from {self._host}: {str(error) or type(error).__name__}")
            return refusal(request, 502, "provider_unreachable", reason)
        return Answer(response.status, shown, body, request.api.read_whole(response.status, body))


def _is_stream(request: Request, content_type: str) -> bool:
    asked = bool(request.body and request.body.get("stream"))
    return "event-stream" in content_type or (asked and "json" not in content_type)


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
    except _BROKEN:
        cut = True
    rest, reply = reader.end(cut)
    await caller.stream(rest)
    return Answer(response.status, headers, b"".join([*passed, rest]), reply, streamed=True, cut=cut)


def proxy_for(url: str, environ: Mapping[str, str]) -> str | None:
    """Found once: aiohttp would look again, in a thread, for every request."""
    parts = urlsplit(url)
    proxy, exempt = (
        environ.get(name) or environ.get(name.upper()) for name in (f"{parts.scheme}_proxy", "no_proxy")
    )
    exempt = "*" if exempt == "*" else f"{exempt or ''},localhost,127.0.0.1,[::1]"
    return None if not proxy or proxy_bypass_environment(parts.netloc, {"no": exempt}) else proxy
