"""The model providers of a run, shared by the relay and by Seatrial's own calls."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from time import monotonic, perf_counter
from typing import TYPE_CHECKING

import msgspec

from seatrial.core.errors import PlatformError
from seatrial.core.providers import Price, Providers, ProviderSettings
from seatrial.providers.call import Answer, Caller, Request
from seatrial.providers.endpoint import BASE_URL_VARIABLES, Endpoint, find_endpoint
from seatrial.providers.limiter import Limiter, Permit, SharedLimit
from seatrial.providers.prices import cost_of
from seatrial.providers.retry import Cause, backoff, cause_of, describe
from seatrial.providers.secrets import Scrubber

if TYPE_CHECKING:
    from seatrial.providers.transport import Transport

ATTEMPTS = {Cause.OUTAGE: 4, Cause.RATE: 8}
_PATIENCE_SECONDS = 900
_LONGEST_WAIT_SECONDS = 150
_BYTES_A_TOKEN = 4


class Meter:
    def __init__(self) -> None:
        self.spent_usd = 0.0
        """On live calls, the agent's and our own."""
        self.unpriced: str | None = None
        """A model that answered at an unknown cost."""
        self.on_spend: Callable[[], None] | None = None
        self.halted: PlatformError | None = None
        """Set this, and no further call is sent."""
        self.stalled_ms = 0.0

    def charge(self, model: str, answer: Answer) -> None:
        if answer.cost_usd is not None:
            self.spent_usd += answer.cost_usd
        elif answer.reply.error is None:
            self.unpriced = model
        if self.on_spend:
            self.on_spend()

    @contextmanager
    def stall(self) -> Iterator[None]:
        """Wraps work that blocks the event loop, such as a slow import, so that no agent is billed for it."""
        started = perf_counter()
        try:
            yield
        finally:
            self.stalled_ms += (perf_counter() - started) * 1000


class Provider:
    def __init__(
        self,
        endpoint: Endpoint,
        settings: ProviderSettings,
        prices: Mapping[str, Price],
        environ: Mapping[str, str],
        keys: Scrubber,
        meter: Meter,
    ) -> None:
        self.settings = settings
        self.fatal: PlatformError | None = None
        """Set once no call can succeed until the user acts."""
        self.endpoint = endpoint
        self.shared: SharedLimit | None = None
        self.retries = 0
        self._prices = prices
        self._environ = environ
        self._keys = keys
        self._meter = meter
        self._priced: set[str] = set()
        self._limiter = Limiter(() if endpoint.problem else endpoint.keys, settings)
        self._transport: Transport | None = None
        self._takes_stream_options = True
        self._successes = 0

    async def close(self) -> None:
        if self._transport:
            await self._transport.close()
            self._transport = None

    async def call(self, request: Request, caller: Caller) -> Answer:
        """The last attempt's answer. Raises `PlatformError` if there is no key that works."""
        give_up_at = monotonic() + _PATIENCE_SECONDS
        failures, successes = 0, self._successes
        while True:
            permit, answer = await self._attempt(request, caller)
            if (error := answer.reply.error) is None:
                self._successes += 1
                return answer
            cause, reason = cause_of(answer.status, error), f"{answer.status} {describe(error)}"
            if cause is Cause.KEY:
                self._retire(permit.key, reason)
            if answer.status < 300 or (cause is Cause.KEY and self.fatal):
                return answer
            if cause is not Cause.KEY:
                # A rate limit that lets other calls through is a queue, not an outage.
                failures = 1 if cause is Cause.RATE and self._successes > successes else failures + 1
                successes = self._successes
                wait = backoff(failures, answer.headers)
                hopeless = answer.headers.get("x-should-retry") == "false" or wait > _LONGEST_WAIT_SECONDS
                if hopeless or failures >= ATTEMPTS.get(cause, 1) or monotonic() > give_up_at:
                    return answer
            self.retries += 1
            caller.retrying(reason)
            if cause is Cause.RATE:
                permit.pause(wait)
            elif cause is Cause.OUTAGE:
                with caller.held():
                    await asyncio.sleep(wait)

    async def _attempt(self, request: Request, caller: Caller) -> tuple[Permit, Answer]:
        changed = request.api.asking_for_usage(request.body or {}) if self._takes_stream_options else None
        # Encoded anew, so that the provider reads just what we checked and recorded.
        content = None if request.body is None else msgspec.json.encode(changed or request.body)
        expected = len(content or b"") / _BYTES_A_TOKEN
        if self.shared and self._limiter.keys:
            await self.shared.wait(expected, caller.held)
        permit = await self._limiter.acquire(request.model, expected, caller.held)
        if permit is None:
            self.fatal = self.fatal or PlatformError(self.endpoint.problem)
            raise PlatformError(str(self.fatal))
        try:
            if self._meter.halted:
                raise PlatformError(str(self._meter.halted))
            transport = self._transport or self._connect()
            caller.sending()
            answer = await transport.send(request, content, permit, caller, hide_usage=bool(changed))
        finally:
            permit.answered({})
        if usage := answer.reply.usage:
            uncounted = usage.cache_read if self.endpoint.name == "anthropic" else 0
            permit.settle(used := usage.total_input + usage.total_output - uncounted)
            if self.shared:
                self.shared.settle(used - expected)
        if changed and answer.status in (400, 422) and b"stream_options" in answer.body:
            # Some compatible servers refuse the option that we added. Their streams go uncounted.
            self._takes_stream_options = False
            return await self._attempt(request, caller)
        self._charge(request, answer)
        return permit, answer

    def _connect(self) -> "Transport":
        with self._meter.stall():
            from seatrial.providers.transport import Transport

            self._transport = Transport(self.endpoint, self._environ, self._keys)
        return self._transport

    def _charge(self, request: Request, answer: Answer) -> None:
        reply, model = answer.reply, request.model
        reply.hosted_uses |= request.api.unreported_uses(request.body or {})
        # A model's first price may load the price list.
        with nullcontext() if model in self._priced else self._meter.stall():
            answer.cost_usd = cost_of(reply, model, self.endpoint, self._prices)
        if reply.raw_usage:
            self._priced.add(model)
        self._meter.charge(reply.model or model, answer)

    def _retire(self, key: str, reason: str) -> None:
        if key in self._limiter.keys:
            self._limiter.keys.remove(key)
        if not self._limiter.keys and not self.fatal:
            name = self.endpoint.name
            self.fatal = PlatformError(
                f"The {name} provider refused the key: {reason}\nCheck {name.upper()}_API_KEY and its quota."
            )


class Upstream:
    def __init__(
        self,
        environ: Mapping[str, str],
        settings: Providers | None = None,
        prices: Mapping[str, Price] | None = None,
        secrets: Iterable[str] = (),
    ) -> None:
        endpoints = [find_endpoint(name, environ) for name in BASE_URL_VARIABLES]
        keys = [key for endpoint in endpoints for key in endpoint.keys]
        self.scrubber = Scrubber([*keys, *secrets])
        """For all that is stored."""
        self.meter = Meter()
        self.providers = {
            each.name: Provider(
                each,
                getattr(settings or Providers(), each.name),
                prices or {},
                environ,
                Scrubber(keys),
                self.meter,
            )
            for each in endpoints
        }

    @property
    def fatal(self) -> PlatformError | None:
        """A missing or bad key, or a spent quota, that some call has met; or the meter's halt."""
        for provider in self.providers.values():
            if provider.fatal:
                return provider.fatal
        return self.meter.halted

    async def close(self) -> None:
        for provider in self.providers.values():
            await provider.close()
