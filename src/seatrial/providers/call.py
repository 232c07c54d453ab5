"""A provider's HTTP answer, and the hooks through which a caller follows a call."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext

import msgspec

from seatrial.core.trace import Usage
from seatrial.providers.api import Reply, failure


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
    shared: bool = False
    """Whether the other trial of a pair made this call, and paid for it."""


class Caller:
    """Hooks for the stages of a call. By default they do nothing."""

    def held(self) -> AbstractContextManager[object]:
        """Wrap a wait for the rate limit or before a retry."""
        return nullcontext()

    def sending(self) -> None:
        """Note that an attempt starts."""

    def retrying(self, reason: str) -> None:
        """Note that the attempt failed, and that another will follow."""

    async def start_stream(self, status: int, headers: Mapping[str, str]) -> None:
        """Receive the status and headers of a streamed answer."""

    async def stream(self, events: bytes) -> None:
        """Receive one or more whole events."""


def error_answer(status: int, kind: str, message: str) -> Answer:
    """Return an error of Seatrial's own, in a shape that SDKs read."""
    error = failure(kind, message)
    body = msgspec.json.encode({"type": "error", "error": error})
    reply = Reply(error=error, usage=Usage())
    return Answer(status, {"content-type": "application/json"}, body, reply, cost_usd=0.0)
