"""The record of one model call of the agent's, from its request to its end."""

from collections.abc import Mapping
from contextlib import AbstractContextManager

import msgspec
from msgspec.structs import replace

from seatrial.core.trace import ModelCall, Usage
from seatrial.gateway.http import Exchange
from seatrial.gateway.recorder import UNANSWERED, Fault, TrialRecorder
from seatrial.providers.call import Answer, Caller, Request
from seatrial.providers.retry import Cause, cause_of, describe

KEPT_REQUESTS = 32 << 20
"""A trace keeps this much of a trial's requests. Each repeats the history, so they add up quickly."""

NOTICEABLE_WAIT_MS = 1000


class RelayedCall(Caller):
    """Keeps one call's step true at each moment, since the trial may end at any of them."""

    def __init__(self, exchange: Exchange, recorder: TrialRecorder, request: Request) -> None:
        self.request = request
        self.recorder = recorder
        self.skipped_ms = 0.0
        """How long the call took when it was recorded, if it is replayed."""
        self._exchange = exchange
        self._clock = recorder.clock
        self._given_up = True
        """Until an answer finds the agent still listening."""
        self._setback = ""
        """Why the provider's last attempt had to be made again."""
        self._heard_at_ms: float | None = None
        """When the provider last gave a sign of life, while it owes an answer."""
        self._kind = "generation" if request.api.generates else request.api.name
        self.sent_at_ms = self._clock.now_ms
        recorder.request_bytes += len(exchange.body)
        kept = recorder.request_bytes <= KEPT_REQUESTS
        self.step = ModelCall(
            turn=recorder.next_turn(),
            at_ms=self.sent_at_ms,
            api=request.api.name,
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
        for call_id, result in reversed(list(request.api.tool_results(request.body or {}))):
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
        self._setback, self._heard_at_ms = reason, None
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
        """`ours` if the gateway refused the call, which is then no fault of the provider's."""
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
        )
        for call in reply.requested:
            recorder.awaited[call.id] = self._place
        if not answer.streamed:
            self._given_up = self._exchange.abandoned
        if reply.error is None:
            if not self._given_up:
                recorder.succeeded_at[self._kind] = max(
                    recorder.succeeded_at.get(self._kind, 0), self.step.at_ms
                )
        elif not ours and cause_of(answer.status, reply.error) is not Cause.REQUEST:
            detail = f"The model provider failed: {answer.status} {self.step.error}"
            recorder.faults.append(Fault(self._kind, self._clock.now_ms, detail))
        recorder.grow(len(reply.text) + len(msgspec.json.encode(reply.requested)))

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
        if self._given_up and (self._setback or sent_at - step.at_ms > NOTICEABLE_WAIT_MS):
            cause = self._setback or "the rate limit"
            detail = f"The agent gave up on a model call that was held back by {cause}"
            recorder.faults.append(Fault(self._kind, step.at_ms, detail, only_delay=True))
