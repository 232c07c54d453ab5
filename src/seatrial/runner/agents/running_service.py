"""Call a service that is already running. Nothing confines it, and only its spans show what it did."""

import asyncio
import socket
from collections.abc import Callable, Mapping
from time import monotonic

import aiohttp
import msgspec
from msgspec.structs import replace
from yarl import URL

from seatrial.core.agent import REQUEST_KEYS
from seatrial.core.base import Json
from seatrial.core.errors import InputError, PlatformError
from seatrial.core.ports import AgentResult, TaskInput
from seatrial.core.service_replies import BadReply
from seatrial.core.service_requests import BadRequest, ServiceSession
from seatrial.core.tools import Signature
from seatrial.core.trace import EARLY_ENDINGS, Ending, Event, Gap, ReplyField, Trace
from seatrial.providers.transport import no_answer, open_session, proxy_for
from seatrial.providers.upstream import Upstream
from seatrial.runner.agents.service_spans import with_spans
from seatrial.runner.agents.span_receiver import SentRequest, SpanReceiver
from seatrial.runner.trial.environment import PLACEHOLDER
from seatrial.sandbox.config import SandboxConfig
from seatrial.sandbox.endings import Stop, over_output
from seatrial.sandbox.forking import allow_many_files
from seatrial.sandbox.gaps import unwatched_processes

_NOT_ITS_DOING = (401, 403, 404, 405, 429, 502, 503, 504)
"""Statuses that blame the suite's settings, or what stands between Seatrial and the agent."""
_CONNECT_SECONDS = 10
_UNSEEN = (
    *unwatched_processes("in a service that runs elsewhere"),
    Gap("state", "A `url` agent uses its own data, and not the world's. Start the service with `serve`."),
)
_NO_SPANS = Gap(
    "transcript",
    "The calls of a `url` agent are not seen. Start the service with `serve`, or have it send its `spans`.",
)


class ServiceHost:
    """Stands in for a sandbox. `secrets` are the variables that the agent's headers name."""

    kind = "none"

    def __init__(
        self,
        config: SandboxConfig,
        secrets: Mapping[str, str],
        variables: Mapping[str, str],
        upstream: Upstream,
    ) -> None:
        self.notes = ["The service runs outside the sandbox, so all that it does is real."]
        self.signatures: dict[str, Signature] = {}
        self.config, self.secrets, self.upstream = config, secrets, upstream
        self.url = config.agent.url or ""
        self.proxy = proxy_for(self.url, variables)
        self.receiver: SpanReceiver | None = None
        self.http: aiohttp.ClientSession | None = None
        self._slots: list[ServiceSlot] = []

    async def start(self) -> None:
        allow_many_files()
        self.http = open_session(aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS))
        address = URL(self.proxy or self.url)
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                (await asyncio.open_connection(address.host, address.port))[1].close()
        except OSError as error:
            raise InputError(
                f"Nothing answers at {address.host}:{address.port} ({error or 'timed out'}). Start the service, "
                "or have Seatrial start it with `serve`."
            ) from None
        if spans := self.config.agent.spans:
            self.receiver = await SpanReceiver.shared(spans.listen)

    def with_placeholders(self, answer: bytes) -> bytes:
        """Mark the headers' secrets in JSON as a sandbox would. Merely redacted, a leak would pass every check."""
        for secret in self.secrets.values():
            if self.upstream.scrubber.text(secret) != secret and not secret.isdecimal():
                answer = answer.replace(msgspec.json.encode(secret)[1:-1], PLACEHOLDER.encode())
        return answer

    async def open_slot(self) -> "ServiceSlot":
        try:
            self._slots.append(ServiceSlot(self))
        except OSError as error:
            raise PlatformError(f"Could not open a port: {error}. Try a lower --concurrency.") from error
        return self._slots[-1]

    async def close(self) -> None:
        if self.http:
            await self.http.close()
        if receiver := self.receiver:
            self.receiver = None
            await receiver.release()
        for slot in self._slots:
            slot.listener.close()


class _Ended(Exception):
    """Its arguments are the trial's ending and detail."""


class ServiceSlot:
    """Sends one request for each `run`, which is one turn of a conversation."""

    on_log: Callable[[bytes], None] | None = None

    def __init__(self, host: ServiceHost) -> None:
        self._host = host
        # Every slot has a gateway, though nothing is told the address of this one.
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.prefix = f"/{SentRequest.new_id()}"
        self._session: ServiceSession | None = None
        self._sent: list[SentRequest] = []
        self._beside: list[dict[str, str]] = []
        """For each reply, its other fields."""
        self._work: asyncio.Task[Json] | None = None
        self._stop: Stop | None = None
        self._observe: Callable[[Gap], None] | None = None

    def watch(self, observe: Callable[[Event | Gap], None]) -> None:
        self._session, self._sent, self._observe = None, [], observe
        self._beside = []
        for gap in _UNSEEN if self._host.receiver else (_NO_SPANS, *_UNSEEN):
            observe(gap)

    async def run(self, task_input: TaskInput) -> AgentResult:
        started, self._stop = monotonic(), None
        self._work = work = asyncio.create_task(self._ask(task_input))
        try:
            await asyncio.wait([work])
        finally:
            work.cancel()
        latency = (monotonic() - started) * 1000
        error = None if work.cancelled() else work.exception()
        if stop := self._stop or (error.args if isinstance(error, _Ended) else None):
            return AgentResult(stop[0], latency, detail=stop[1])
        if error:
            return AgentResult("platform", latency, detail=f"The service could not be called: {error!r}")
        return AgentResult("completed", latency, work.result())

    def stop(self, ending: Ending, detail: str) -> None:
        self._stop = self._stop or (ending, detail)
        if self._work:
            self._work.cancel()

    async def complete(self, trace: Trace) -> Trace:
        """Add the calls and the cost that the service's spans show. Raises `PlatformError` after a late span."""
        host = self._host
        fields = (ReplyField(*each, at) for at, reply in enumerate(self._beside) for each in reply.items())
        trace = replace(trace, cost_usd=None, input_tokens=None, output_tokens=None, beside=tuple(fields))
        trace = host.upstream.scrubber.data(trace) if trace.beside else trace
        if not (host.receiver and (spans := host.config.agent.spans)):
            return trace
        await host.receiver.collect(self._sent, spans.delay_seconds + host.config.limits.background_wait)
        seen: Trace = host.upstream.scrubber.data(with_spans(trace, self._sent, host.upstream))
        return seen

    async def _ask(self, task: TaskInput) -> Json:
        host = self._host
        if self._session is None:
            settings = {key: getattr(host.config.agent, key) for key in REQUEST_KEYS}
            self._session = ServiceSession(host.url, settings, host.secrets, task.context, task.now)
        try:
            request = self._session.request(task.input, task.messages, task.attachments)
        except BadRequest as error:
            raise _Ended("platform", str(error)) from None
        if host.receiver:
            self._sent.append(host.receiver.expect())
            request.headers["traceparent"] = self._sent[-1].traceparent
        status, headers, body = await self._post(request.target, request.headers, request.body)
        try:
            answer = msgspec.json.encode(self._session.answer(status, headers, body))
            if self._observe and (gap := EARLY_ENDINGS.get(self._session.ending)):
                self._observe(gap)
            beside = host.with_placeholders(msgspec.json.encode(self._session.beside))
            self._beside.append(msgspec.json.decode(beside))
            return msgspec.json.decode(host.with_placeholders(answer))
        except BadReply as error:
            raise _Ended("platform" if status in _NOT_ITS_DOING else "crashed", str(error)) from None
        except (ValueError, RecursionError) as error:
            raise _Ended("crashed", f"The agent's answer cannot be recorded: {error}") from None

    async def _post(
        self, url: str, headers: Mapping[str, str], content: bytes
    ) -> tuple[int, list[tuple[str, str]], bytes]:
        host, body = self._host, bytearray()
        assert host.http
        try:
            # A redirect would carry the headers, with their keys, to an address that the suite does not name.
            response = await host.http.post(
                URL(url, encoded=True), data=content, headers=headers, allow_redirects=False, proxy=host.proxy
            )
        except (aiohttp.ClientError, OSError) as error:
            raise _Ended("platform", no_answer(url, error)) from None
        async with response:
            try:
                async for chunk in response.content.iter_any():
                    body += chunk
                    if len(body) > host.config.limits.output_kb << 10:
                        raise _Ended(*over_output(host.config.limits))
            except (aiohttp.ClientError, OSError):
                raise _Ended("crashed", "The service broke off its reply.") from None
        return response.status, list(response.headers.items()), bytes(body)
