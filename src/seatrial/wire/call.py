"""One call to a provider: the request, and the answer as it came."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field

import msgspec

from seatrial.wire.api import Api, Body, Reply, failure
from seatrial.wire.decoding import text
from seatrial.wire.sse import Splitter


@dataclass(slots=True)
class Request:
    provider: str
    api: Api
    path: str
    """From the base URL on, such as `/chat/completions`."""
    body: Body | None
    """None for a GET."""
    query: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)

    @property
    def model(self) -> str:
        return text(self.body.get("model")) if self.body else ""


@dataclass(slots=True)
class Answer:
    status: int
    headers: Mapping[str, str]
    body: bytes
    """All that the caller was, or is to be, given."""
    reply: Reply
    streamed: bool = False
    cut: bool = False
    """Whether the connection broke during the stream."""
    cost_usd: float | None = None


class Caller:
    """Follows a call as it goes. This one takes no interest."""

    def held(self) -> AbstractContextManager[object]:
        """Wraps a wait for the rate limit or before a retry."""
        return nullcontext()

    def sending(self) -> None:
        """An attempt starts."""

    def retrying(self, reason: str) -> None:
        """The attempt failed, and another will follow."""

    async def start_stream(self, status: int, headers: Mapping[str, str]) -> None:
        """The answer is a stream."""

    async def stream(self, events: bytes) -> None:
        """Whole events have come."""


class StreamReader:
    """Reads a stream as it passes, and gives back what the caller should see."""

    def __init__(self, api: Api, scrub: Callable[[bytes], bytes], hide_usage: bool) -> None:
        self._api = api
        self._scrub = scrub
        self._hide_usage = hide_usage
        self._splitter = Splitter()
        self._stream = api.stream()

    def feed(self, chunk: bytes) -> bytes:
        return b"".join(map(self._read, self._splitter.feed(chunk)))

    def end(self, cut: bool) -> tuple[bytes, Reply]:
        closed, error = self._stream.closed, self._stream.error
        rest = self._read(self._splitter.rest())
        if not closed and not error and (self._stream.error or {}).get("type") == "unreadable_reply":
            # Half an event is a cut, not a garbled reply.
            self._stream.error = None
        return rest, self._api.read_stream(self._stream, cut)

    def _read(self, event: bytes) -> bytes:
        event = self._scrub(event)
        data = self._stream.feed(event)
        return b"" if self._hide_usage and data.get("usage") and not data.get("choices") else event


def refusal(request: Request, status: int, kind: str, message: str) -> Answer:
    """An error of our own, in a shape that every SDK reads."""
    body = msgspec.json.encode({"type": "error", "error": failure(kind, message)})
    reply = request.api.read_whole(status, body)
    return Answer(status, {"content-type": "application/json"}, body, reply, cost_usd=0.0)
