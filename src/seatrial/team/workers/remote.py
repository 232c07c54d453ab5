"""Send a project to a team's server and follow its run to the verdict, for `run --remote`."""

import asyncio
import os
import re
from collections import Counter
from contextlib import suppress
from time import monotonic
from typing import TypeVar
from urllib.parse import quote

import aiohttp
import msgspec

from seatrial.core.base import batched
from seatrial.core.errors import InputError, PlatformError, SeatrialError
from seatrial.core.evaluation import Evaluation
from seatrial.core.run import Run
from seatrial.report.progress import ProgressDisplay
from seatrial.runner.options import RunOptions
from seatrial.team.bundles.packed import Packed
from seatrial.team.bundles.packing import pack
from seatrial.team.workers.records import Order, Priority, QueuedRunStatus, Submission

T = TypeVar("T")

_POLL_SECONDS = 0.3
_RETRY_SECONDS = 600
_DIGESTS_PER_REQUEST = 1000
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=10, sock_read=120)


async def run_remotely(
    url: str,
    suite_file: str,
    options: RunOptions,
    priority: Priority,
    resume: str | None,
    progress: ProgressDisplay,
) -> Evaluation:
    """Submit or resume a run and return its evaluation. Cancelling this task, as Ctrl-C does, cancels the run."""
    async with aiohttp.ClientSession(timeout=_TIMEOUT, headers=_credentials(), trust_env=True) as session:
        server = _Server(session, url)
        if resume:
            run = await server.ask("POST", f"queue/{quote(resume, safe='')}/resume", Run, options)
        else:
            packed, portable = pack(suite_file, options)
            await _send(server, packed)
            order = Order(packed.digest, portable, priority)
            run = await server.ask("POST", "queue", Run, Submission(order, packed.suite_name))
        progress.note(f"Run {run.id} is queued at {server.url}.")
        try:
            stop = (await _follow(server, run.id, progress)).stop
        except asyncio.CancelledError:
            with suppress(SeatrialError):
                await server.ask("POST", f"runs/{run.id}/cancel", Run)
                progress.note(f"Run {run.id} is cancelled. To go on, add --resume {run.id}")
            raise
        if stop and stop.kind != "limit":
            raise stop.error
        return await server.get_with_retries(f"queue/{run.id}/evaluation", Evaluation)


def _credentials() -> dict[str, str]:
    token = os.environ.get("SEATRIAL_TOKEN", "").strip()
    if not (token.isascii() and token.isprintable()):
        raise InputError("SEATRIAL_TOKEN holds characters that no token has. Copy it again.")
    return {"Authorization": f"Bearer {token}"} if token else {}


class _Refusal(msgspec.Struct):
    error: str


class _Server:
    def __init__(self, session: aiohttp.ClientSession, url: str) -> None:
        self._session, self.url = session, url.strip().rstrip("/")
        if not re.fullmatch(r"https?://[^\s/?#@]+(/[^\s?#]*)?", self.url):
            raise InputError("--remote takes an address such as https://seatrial.example.com, with no login.")

    async def ask(self, method: str, path: str, kind: type[T], body: object = None) -> T:
        url, raw = f"{self.url}/api/{path}", isinstance(body, bytes)
        headers = {"Content-Type": "application/octet-stream" if raw else "application/json"}
        content = body if raw or body is None else msgspec.json.encode(body)
        try:
            async with self._session.request(
                method, url, data=content, headers=headers, allow_redirects=False
            ) as reply:
                status, answer = reply.status, await reply.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise PlatformError(f"Cannot reach {self.url}: {error or 'it timed out'}") from error
        try:
            if status < 300:
                return msgspec.json.decode(answer or b"null", type=kind)
            message = msgspec.json.decode(answer, type=_Refusal).error
        except msgspec.DecodeError:
            message = (
                f"{self.url} answered {status}, and not as this version of Seatrial would. Check the address."
            )
        if status == 401:
            message = f"{self.url} needs a valid token of an editor in SEATRIAL_TOKEN."
        raise (PlatformError if status >= 500 or status == 429 else InputError)(message)

    async def get_with_retries(self, path: str, kind: type[T]) -> T:
        """GET a path, retrying while the server is unreachable, since the run continues through a restart."""
        give_up_at = monotonic() + _RETRY_SECONDS
        while True:
            try:
                return await self.ask("GET", path, kind)
            except PlatformError:
                if monotonic() > give_up_at:
                    raise
                await asyncio.sleep(1)


async def _send(server: _Server, packed: Packed) -> None:
    for digests in batched(packed.parts, _DIGESTS_PER_REQUEST):
        for digest in await server.ask("POST", "parts/missing", list[str], digests):
            await server.ask("PUT", f"parts/{digest}", object, packed.read(digest))


async def _follow(server: _Server, run_id: str, progress: ProgressDisplay) -> QueuedRunStatus:
    begun, notes_shown = False, 0
    while True:
        status = await server.get_with_retries(f"queue/{run_id}", QueuedRunStatus)
        totals = status.totals
        if status.begun and not begun:
            begun = True
            progress.started(status.run, 0)
        for note in status.notes[notes_shown:]:
            progress.note(note)
        notes_shown = len(status.notes)
        if begun:
            if status.run.nearness:
                progress.adding(status.run, status.run.nearness)
            counts = Counter(
                passed=totals.passed, failed=totals.failed, errored=totals.errored, extra=totals.reruns
            )
            progress.counted(status.run, counts)
        if status.ended:
            return status
        await asyncio.sleep(_POLL_SECONDS)
