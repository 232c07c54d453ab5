"""Make every form of the dashboard safe to send twice.

A page's forms carry a random key. When a form with a key succeeds, the address that it led to is stored, and
the same form with the same values is led there again without being acted on.
"""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from seatrial.core.base import digest, digest_bytes
from seatrial.core.errors import PlatformError
from seatrial.server.access import identify
from seatrial.server.pages.forms import is_from_script
from seatrial.store import figures
from seatrial.store.database import Database

_KEY = re.compile(rb"(?:^|&)form_key=([\w-]{1,64})(?:&|$)")


class Resending:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST" or not _is_form(scope):
            await self._app(scope, receive, send)
            return
        request = Request(scope, receive)
        messages = await self._answer(request, await request.body())
        headers = Headers(raw=messages[0]["headers"])
        if messages[0]["status"] == 303 and is_from_script(request):
            answer = JSONResponse({"location": headers["location"]})
            answer.raw_headers += [each for each in headers.raw if each[0] == b"set-cookie"]
            await answer(scope, receive, send)
            return
        for message in messages:
            await send(message)

    async def _answer(self, request: Request, body: bytes) -> list[Message]:
        key, caller = _KEY.search(body), None
        with suppress(PlatformError):  # The route meets the same fault, and reports it.
            caller = await asyncio.to_thread(identify, request) if key else None
        if not (key and caller):
            return await _collected(self._app, request, body)
        db, name = caller.store.db, f"form {digest([caller.name, key[1].decode()])}"
        content = digest([request.url.path, request.url.query, digest_bytes(body)])
        async with _alone(db, name):
            if location := await asyncio.to_thread(figures.load, db, name, content):
                return await _collected(RedirectResponse(location.decode(), 303), request, body)
            messages = await _collected(self._app, request, body)
            headers = Headers(raw=messages[0]["headers"])
            if messages[0]["status"] == 303 and "set-cookie" not in headers:
                with suppress(PlatformError):  # The write itself is done, and must not be reported as failed.
                    await asyncio.to_thread(figures.save, db, name, content, headers["location"].encode())
            return messages


def _is_form(scope: Scope) -> bool:
    kind = Headers(scope=scope).get("content-type", "")
    return kind.startswith("application/x-www-form-urlencoded") and not scope["path"].startswith("/api/")


@asynccontextmanager
async def _alone(db: Database, name: str) -> AsyncIterator[None]:
    """Wait for a lock that all servers share. It polls, so that waiting requests hold no thread."""
    while True:
        held = ExitStack()
        try:
            if await asyncio.to_thread(held.enter_context, db.lock(name, wait=False)):
                yield
                return
        finally:
            await asyncio.to_thread(held.close)
        await asyncio.sleep(0.1)


async def _collected(app: ASGIApp, request: Request, body: bytes) -> list[Message]:
    """Run `app` on a body that has been read already, and return what it sends."""
    unread: list[Message] = [{"type": "http.request", "body": body}]
    sent: list[Message] = []

    async def receive() -> Message:
        return unread.pop() if unread else await request.receive()

    async def send(message: Message) -> None:
        sent.append(message)

    await app(request.scope, receive, send)
    return sent
