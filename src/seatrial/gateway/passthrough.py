"""Forward requests that a suite has approved to a real server. Importing this is slow."""

from collections.abc import Mapping
from functools import partial
from string import Template

import aiohttp
from yarl import URL

from seatrial.core.errors import InputError, PlatformError
from seatrial.core.ports import ToolReply
from seatrial.core.tools import Forwarding
from seatrial.files.credentials import secrets_among
from seatrial.gateway.forwarded_models import note_model_call
from seatrial.gateway.http import Exchange
from seatrial.gateway.recorder import TrialRecorder
from seatrial.gateway.tools import call_tool
from seatrial.providers.api import Reply
from seatrial.providers.call import Answer
from seatrial.providers.decoding import decode_or_text
from seatrial.providers.recording import ServiceReply
from seatrial.providers.secrets import Scrubber
from seatrial.providers.transport import BROKEN, headers_of, no_answer, open_session, proxy_for, read_body

# Others, such as a method override, could make an approved request mean something else.
_SENT = ("accept", "accept-language", "content-type", "user-agent")
_RETURNED = ("content-type", "link", "retry-after")
_ERROR_LENGTH = 2000


class Passthrough:
    def __init__(self, approved: Mapping[str, Forwarding], environ: Mapping[str, str]) -> None:
        self._approved = approved
        self._proxies = {name: proxy_for(each.url, environ) for name, each in approved.items()}
        self._headers = {name: _filled(name, each.headers, environ) for name, each in approved.items()}
        templates = [Template(value) for each in approved.values() for value in each.headers.values()]
        named = (environ[name].strip() for each in templates for name in each.get_identifiers())
        self._keys = Scrubber(
            [*named, *(key for each in self._headers.values() for key in secrets_among(each))]
        )
        self._session: aiohttp.ClientSession | None = None

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def forward(
        self, name: str, path: str, arguments: bytes, exchange: Exchange, recorder: TrialRecorder
    ) -> None:
        status, headers, body = 502, dict[str, str](), b""
        base, sent_at_ms = self._approved[name].url, recorder.clock.now_ms
        url = base if path == "/" else base.rstrip("/") + path

        async def ask() -> ToolReply:
            nonlocal status, headers, body
            send = partial(self._request, name, url, exchange, recorder.scrubber)
            recorded = recorder.services
            reply = await (recorded.request(name, arguments, exchange, send) if recorded else send())
            status, headers, body = reply.status, reply.headers, reply.content
            if status >= 300:
                return ToolReply(error=f"{status} {body[:_ERROR_LENGTH].decode(errors='replace')}".strip())
            return ToolReply(decode_or_text(body))

        await call_tool(recorder, name, arguments, answer=ask)
        note_model_call(name, url, exchange, Answer(status, headers, body, Reply()), sent_at_ms, recorder)
        await exchange.send(status, body, headers)

    async def _request(self, name: str, url: str, exchange: Exchange, scrubber: Scrubber) -> ServiceReply:
        base = self._approved[name].url
        url += f"?{exchange.query}" if exchange.query else ""
        sent = {header: exchange.headers[header] for header in _SENT if header in exchange.headers}
        self._session = self._session or open_session()
        try:
            async with self._session.request(
                exchange.method,
                URL(url.replace("#", "%23"), encoded=True),
                data=exchange.body or None,
                headers=sent | self._headers[name],
                proxy=self._proxies[name],
                allow_redirects=False,  # A redirect leads to an address that nobody approved.
            ) as response:
                body = scrubber.raw(self._keys.raw(await read_body(response)))
                return ServiceReply.of(response.status, headers_of(response, _RETURNED, self._keys), body)
        except BROKEN as error:
            raise PlatformError(self._keys.text(f"{no_answer(base, error)} (tool {name!r})")) from None


def _filled(tool: str, headers: Mapping[str, str], environ: Mapping[str, str]) -> dict[str, str]:
    try:
        return {name.lower(): Template(value).substitute(environ).strip() for name, value in headers.items()}
    except KeyError as missing:
        raise InputError(
            f"The tool {tool!r} needs the variable {missing.args[0]}. Set it, or put it in `env_file`."
        ) from None
    except ValueError:
        raise InputError(
            f"A header of the tool {tool!r} has a stray $. Write $NAME, or $$ for a dollar."
        ) from None
