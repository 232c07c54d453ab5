"""Relay an agent's model calls to the provider, and record them."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractContextManager

import msgspec
from msgspec.structs import replace

from seatrial.core.errors import PlatformError
from seatrial.core.trace import Gap, ModelCall, Usage
from seatrial.gateway.http import MAX_BODY, Exchange
from seatrial.gateway.recorder import UNANSWERED, PlatformFailure, TrialRecorder
from seatrial.providers.api import Body, HostedCall, undated
from seatrial.providers.base import NOT_RELAYED, Request
from seatrial.providers.call import Answer, Caller, error_answer
from seatrial.providers.decoding import decode_or_text
from seatrial.providers.provider import Provider
from seatrial.providers.retry import Cause, describe

KEPT_REQUESTS = 32 << 20
"""A trace keeps this much of a trial's requests. Each repeats the history, so they add up quickly."""

NOTICEABLE_WAIT_MS = 1000


class RelayedCall(Caller):
    """Keep one model call's step up to date, since the trial may end at any moment."""

    def __init__(self, exchange: Exchange, recorder: TrialRecorder, request: Request) -> None:
        self.request = request
        self.recorder = recorder
        self.skipped_ms = 0.0
        """How long the call took when it was recorded, if it is replayed."""
        self._exchange = exchange
        self._clock = recorder.clock
        self._given_up = True
        """True until an answer comes while the agent is still connected."""
        self._retry_reason = ""
        """Why the provider's last attempt had to be made again."""
        self._heard_at_ms: float | None = None
        """When the provider last sent anything, while its answer is incomplete."""
        self._kind = "generation" if request.format.generates else request.format.name
        self.sent_at_ms = self._clock.now_ms
        recorder.request_bytes += len(exchange.body)
        kept = recorder.request_bytes <= KEPT_REQUESTS
        self.step = ModelCall(
            turn=recorder.next_turn(),
            at_ms=self.sent_at_ms,
            api=request.format.name,
            provider=request.provider.name,
            model=request.model[:200],
            request=request.body if kept else {"omitted_bytes": len(exchange.body)},
            status=0,
            usage=Usage(),
            cost_usd=0.0,
            error=UNANSWERED,
        )
        self._place = recorder.open_step(self.step, len(exchange.body) if kept else 0)
        if recorder.awaited and request.body:
            self._note_results(request, kept)

    def _note_results(self, request: Request, kept: bool) -> None:
        """Pair the tool results in the request with the calls that earlier replies asked for."""
        recorder = self.recorder
        # Newest first, since some servers use the same ids in every reply.
        for call_id, result in reversed(list(request.format.tool_results(request.body or {}))):
            if (asked_at := recorder.awaited.pop(call_id, None)) is not None:
                recorder.shown[asked_at, call_id] = (self._place, "" if result is None else result)
                if not kept:
                    recorder.grow(len(msgspec.json.encode(result)))

    def held(self) -> AbstractContextManager[object]:
        return self._clock.held()

    def sending(self) -> None:
        self.sent_at_ms = self._heard_at_ms = self._clock.now_ms
        self.step = replace(self.step, usage=None, cost_usd=None)

    def retrying(self, reason: str) -> None:
        self._retry_reason, self._heard_at_ms = reason, None
        self._clock.excuse(self.sent_at_ms)
        self.step = replace(self.step, usage=Usage(), cost_usd=0.0)

    async def start_stream(self, status: int, headers: Mapping[str, str]) -> None:
        self._given_up = self._exchange.abandoned
        self.step = replace(self.step, status=status, streamed=True)
        await self._exchange.start_stream(status, headers)

    async def stream(self, events: bytes) -> None:
        self._heard_at_ms = self._clock.now_ms
        await self._exchange.stream(events)

    def record(self, answer: Answer, ours: bool) -> None:
        """Record the answer. `ours` means that the gateway refused the call, so the provider did not fail."""
        recorder, reply = self.recorder, answer.reply
        self._heard_at_ms = None
        self.step = replace(
            self.step,
            model=reply.model or self.step.model,
            status=answer.status,
            text=reply.text,
            requested=reply.requested,
            stop_reason=reply.stop_reason,
            usage=reply.usage,
            raw_usage=reply.raw_usage,
            cost_usd=answer.cost_usd,
            error=None if reply.error is None else describe(reply.error),
            shared=answer.shared,
        )
        for call in reply.requested:
            recorder.awaited[call.id] = self._place
        # A search model always searches, and its reply does not say so.
        implied = () if reply.error else self.request.format.unreported_uses(self.request.body or {})
        if hosted := (*reply.hosted_calls, *(HostedCall(name, {}) for name in implied)):
            recorder.hosted[self._place] = hosted
        if reply.unread_call:
            fix = "Use a server that keeps to its API's format, and ask for one choice."
            recorder.observe(Gap("transcript", f"a tool call may be missing: {reply.unread_call}. {fix}"))
        if not answer.streamed:
            self._given_up = self._exchange.abandoned
        if reply.error is None:
            if not self._given_up:
                recorder.succeeded_at[self._kind] = max(
                    recorder.succeeded_at.get(self._kind, 0), self.step.at_ms
                )
        elif not ours and self._cause(answer, reply.error) is not Cause.REQUEST:
            detail = f"The model provider failed: {answer.status} {self.step.error}"
            recorder.failures.append(PlatformFailure(self._kind, self._clock.now_ms, detail))
        recorder.grow(len(reply.text) + len(msgspec.json.encode(reply.requested + hosted)))

    def _cause(self, answer: Answer, error: Body) -> Cause:
        return self.request.provider.classify(answer.status, error, answer.headers)

    def close(self) -> None:
        recorder, step, now = self.recorder, self.step, self._clock.now_ms
        if self._heard_at_ms is not None and now - self._heard_at_ms > NOTICEABLE_WAIT_MS:
            recorder.silence_ms = max(recorder.silence_ms, now - self._heard_at_ms)
        # The duration is that of the last attempt, without any waiting.
        was_sent = step.status or step.usage is None
        sent_at = self.sent_at_ms if was_sent else now
        recorder.close_step(
            self._place, replace(step, at_ms=sent_at, duration_ms=max(now - sent_at, self.skipped_ms))
        )
        if self._given_up and (self._retry_reason or sent_at - step.at_ms > NOTICEABLE_WAIT_MS):
            cause = self._retry_reason or "the rate limit"
            detail = f"The agent gave up on a model call that was held back by {cause}"
            recorder.failures.append(PlatformFailure(self._kind, step.at_ms, detail, only_delay=True))


Source = Callable[[RelayedCall], Awaitable[Answer]]
"""Where answers come from: the provider, or a recording."""

EarlierReply = Callable[[Request, TrialRecorder], Answer | None]
"""Finds the answer to a call that is not the trial's own, and so is not recorded in it."""


async def live(call: RelayedCall) -> Answer:
    recorder = call.recorder
    request = recorder.planted.request(call.request, recorder.steps) if recorder.planted else call.request
    return await recorder.upstream.call(request, call, (recorder.case.id, recorder.repeat), by_agent=True)


class Relay:
    """The route to one provider."""

    def __init__(self, provider: Provider, source: Source, earlier_reply: EarlierReply) -> None:
        self._base = provider.api.gateway_path
        self._passed = ("accept", "user-agent", *provider.api.passed_headers)
        self._provider = provider
        self._source = source
        self._earlier_reply = earlier_reply

    async def __call__(self, exchange: Exchange, recorder: TrialRecorder) -> None:
        path = exchange.path.removeprefix(self._base)
        if (own := self._provider.api.local_reply(exchange.method, path)) is not None:
            await exchange.send_json(200, own)
            return
        body = decode_or_text(exchange.body) if exchange.method != "GET" else None
        request = self._provider.api.request(
            path,
            body if isinstance(body, dict) else None,
            method=exchange.method,
            query=exchange.query,
            headers={name: exchange.headers[name] for name in self._passed if name in exchange.headers},
        )
        request.host = exchange.host
        if earlier := self._earlier_reply(request, recorder):
            await exchange.send(earlier.status, earlier.body, earlier.headers)
            return
        call = RelayedCall(exchange, recorder, request)
        try:
            refused = self._refusal(exchange, request)
            answer = refused or await self._source(call)
            call.record(answer, ours=refused is not None)
        except PlatformError as error:
            call.step = replace(call.step, error=str(error))
            raise
        finally:
            call.close()
        if not answer.streamed:
            # We have retried as far as is wise, so the SDK must not multiply the attempts.
            headers = (
                {**answer.headers, "x-should-retry": "false"} if answer.status >= 400 else answer.headers
            )
            await exchange.send(answer.status, answer.body, headers)
        elif not answer.cut:
            await exchange.end_stream()
        if self._provider.fatal and answer.reply.error:
            raise PlatformError(str(self._provider.fatal))

    def _refusal(self, exchange: Exchange, request: Request) -> Answer | None:
        if "sec-websocket-key" in exchange.headers:
            # The request is sound, so the agent is not to blame.
            raise PlatformError(
                f"Seatrial does not relay WebSockets, as to {request.path[:200]}. Have the agent use HTTP."
            )
        if request.format is NOT_RELAYED or not exchange.path.startswith(self._base):
            # Nothing else may be done with the user's key: no files, batches, fine-tuning or administration.
            message = f"Seatrial relays only inference, not {exchange.method} {request.path[:200]}."
            return error_answer(403, "permission_error", message)
        if exchange.too_large:
            return error_answer(413, "request_too_large", f"The request is larger than {MAX_BODY >> 20} MB.")
        if request.body is None and exchange.method != "GET":
            return error_answer(400, "invalid_request_error", "The request must be a JSON object.")
        allowed = self._provider.settings.hosted_tools
        for tool in request.format.hosted_tools(request.body or {}):
            if tool not in allowed and tool not in map(undated, allowed):
                message = (
                    f"The provider would run {tool[:200]!r} outside the sandbox. To allow that, "
                    f"list it under providers.{request.provider.name}.hosted_tools in the suite."
                )
                return error_answer(403, "permission_error", message)
        return None
