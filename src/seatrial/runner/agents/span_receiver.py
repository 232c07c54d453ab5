"""Receive a running service's spans over OTLP/HTTP, and sort them by the request that caused them."""

import asyncio
import json
import os
from base64 import b64decode
from collections.abc import Sequence
from contextlib import suppress
from time import monotonic
from typing import ClassVar

from aiohttp import web

from seatrial.core.errors import InputError, PlatformError, install_hint
from seatrial.providers.spans.otlp import Span, spans_in

_MOST_BYTES = 64 << 20
_MOST_SPANS = 20_000
_MARGIN_SECONDS = 1
"""For an export that is on its way."""
_MOST_WAITS = 10
_PROTOBUF = "application/x-protobuf"


class SentRequest:
    """One request to the service, which begins a trace, and the spans of that trace so far."""

    def __init__(self) -> None:
        self.trace, self.parent = self.new_id(), self.new_id()[:16]
        self.spans: dict[str, Span] = {}
        self.last_heard = 0.0
        self.lost: str | None = None
        """Why some of its spans may be missing, if the receiver knows."""

    @staticmethod
    def new_id() -> str:
        return os.urandom(16).hex()

    @property
    def traceparent(self) -> str:
        return f"00-{self.trace}-{self.parent}-01"


class SpanReceiver:
    """Listens on one address. Two agents that run side by side may share it."""

    _open: ClassVar[dict[str, "SpanReceiver"]] = {}

    def __init__(self, address: str) -> None:
        self._address, self._users = address, 0
        self._awaited: dict[str, SentRequest] = {}
        self._closed: set[str] = set()
        self._late: str | None = None
        application = web.Application(client_max_size=_MOST_BYTES)
        application.router.add_post("/v1/traces", self._receive)
        self._runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.1)
        self._starting = asyncio.create_task(self._start())

    @classmethod
    async def shared(cls, address: str) -> "SpanReceiver":
        """Start to listen, unless this process does already. Call `release` afterwards."""
        receiver = cls._open[address] = cls._open.get(address) or cls(address)
        receiver._users += 1
        try:
            await asyncio.shield(receiver._starting)
        except BaseException:
            await receiver.release()
            raise
        return receiver

    async def release(self) -> None:
        self._users -= 1
        if not self._users:
            del self._open[self._address]
            with suppress(InputError):
                await self._starting
            await self._runner.cleanup()

    def expect(self) -> SentRequest:
        request = SentRequest()
        self._awaited[request.trace] = request
        return request

    async def collect(self, requests: Sequence[SentRequest], quiet_seconds: float) -> None:
        """Wait until no span has come for these requests in that long. Nothing in OTLP marks a trace's end.

        Raises `PlatformError` once any span has come too late, since a trial was then scored without it.
        """
        began, patience = monotonic(), quiet_seconds + _MARGIN_SECONDS
        while (left := max([began, *(each.last_heard for each in requests)]) + patience - monotonic()) > 0:
            if monotonic() > began + _MOST_WAITS * patience:
                requests[-1].lost = "spans were still arriving long after the answer"
                break
            await asyncio.sleep(left)
        for request in requests:
            del self._awaited[request.trace]
            if not request.lost:
                self._closed.add(request.trace)
        if self._late:
            raise PlatformError(
                f"The span {self._late!r} came after its trial was scored, so this run's checks of calls cannot be "
                "trusted. Raise `spans.delay_seconds`, or `limits.background_seconds` for work after the answer."
            )

    async def _start(self) -> None:
        host, _, port = self._address.rpartition(":")
        await self._runner.setup()
        try:
            await web.TCPSite(self._runner, host, int(port)).start()
        except OSError as error:
            raise InputError(
                f"Cannot receive spans at {self._address}: {error.strerror}. Give `spans` a free address."
            ) from None

    async def _receive(self, request: web.Request) -> web.Response:
        is_protobuf = request.content_type == _PROTOBUF
        try:
            body = await request.read()
            spans = list(spans_in(_protobuf_as_json(body) if is_protobuf else body.decode(), None))
        except (ValueError, OSError, web.HTTPException, web.RequestPayloadError) as error:
            for each in self._awaited.values():  # It may have been any trial's.
                each.lost = f"an export of spans could not be read ({str(error)[:200]})"
            return web.Response(status=400, text=str(error))
        for span in spans:
            self._keep(span)
        return web.Response(content_type=_PROTOBUF) if is_protobuf else web.json_response({})

    def _keep(self, span: Span) -> None:
        trace = span.trace.lower()
        if (request := self._awaited.get(trace)) is None:
            self._late = self._late or (span.name[:100] or span.id if trace in self._closed else None)
        elif len(request.spans) < _MOST_SPANS:
            request.spans[span.id], request.last_heard = span, monotonic()
        else:
            request.lost = f"there were more than {_MOST_SPANS:,} spans"


def _protobuf_as_json(body: bytes) -> str:
    try:
        from google.protobuf.json_format import MessageToDict
        from google.protobuf.message import DecodeError
        from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
    except ImportError:
        raise ValueError(f"it is protobuf. {install_hint('otel')}") from None
    try:
        resources = MessageToDict(ExportTraceServiceRequest.FromString(body)).get("resourceSpans", [])
    except DecodeError as error:
        raise ValueError(f"it is not OTLP: {error}") from None
    for scope in (scope for each in resources for scope in each.get("scopeSpans", ())):
        for span in scope.get("spans", ()):
            # OTLP's JSON has ids in hex, where protobuf's own has base64.
            span |= {
                key: b64decode(span[key]).hex()
                for key in ("traceId", "spanId", "parentSpanId")
                if key in span
            }
    return json.dumps({"resourceSpans": resources})
