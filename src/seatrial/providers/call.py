"""One call to a provider: the request, and the answer as it came."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext

import msgspec

from seatrial.providers.api import Body, Reply, WireFormat, failure
from seatrial.providers.decoding import text


class Request(msgspec.Struct):
    provider: str
    api: WireFormat
    path: str
    """From the base URL on, such as `/chat/completions`."""
    body: Body | None
    """None for a GET."""
    query: str = ""
    headers: Mapping[str, str] = {}

    @property
    def model(self) -> str:
        return text(self.body.get("model")) if self.body else ""


class Answer(msgspec.Struct):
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


def refusal(request: Request, status: int, kind: str, message: str) -> Answer:
    """An error of our own, in a shape that every SDK reads."""
    body = msgspec.json.encode({"type": "error", "error": failure(kind, message)})
    reply = request.api.read_whole(status, body)
    return Answer(status, {"content-type": "application/json"}, body, reply, cost_usd=0.0)
