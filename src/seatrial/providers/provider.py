"""Call one provider within its rate limits, retry its failures, and count what the calls cost."""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from time import monotonic, perf_counter
from typing import TYPE_CHECKING

import msgspec

from seatrial.core.errors import PlatformError
from seatrial.core.providers import Price, ProviderSettings, assumed_cost
from seatrial.core.trace import Usage
from seatrial.providers.base import SERVED_MODEL_HEADER, Prompt, ProviderApi, Request
from seatrial.providers.call import Answer, Caller
from seatrial.providers.limiter import Limiter, Permit, SharedLimit
from seatrial.providers.prices import cost_of
from seatrial.providers.retry import Cause, backoff, describe
from seatrial.providers.secrets import Scrubber
from seatrial.providers.window import Window, Windows

if TYPE_CHECKING:
    from seatrial.providers.transport import Transport

ATTEMPTS = {Cause.OUTAGE: 4, Cause.RATE: 8}
_PATIENCE_SECONDS = 900
_LONGEST_WAIT_SECONDS = 150
_BYTES_A_TOKEN = 4
_PROBE_SECONDS = 30
_SILENT = "silent"


class Meter:
    """Count what a run's model calls cost, and the time for which Seatrial blocked its own event loop."""

    def __init__(self) -> None:
        self.spent_usd = 0.0
        """On live calls, the agent's and our own."""
        self.unpriced: str | None = None
        """A model that answered at an unknown cost."""
        self.lacks_usage = False
        """Whether that model reported no usage, so that a price for its tokens would not help."""
        self.assumed_usd = 0.0
        """What the calls of unknown cost count as, towards a limit that the user did not set as a cap."""
        self.on_spend: Callable[[], None] | None = None
        self.halted: PlatformError | None = None
        """Set this, and no further call is sent."""
        self.stalled_ms = 0.0
        self.alongside: list[Meter] = []
        """The meters of other runs on the same event loop, which a stall holds up too."""

    @property
    def counted_usd(self) -> float:
        return self.spent_usd + self.assumed_usd

    def abandon(self) -> None:
        """Count a call that was sent and then given up. The provider may still bill it."""
        self.assumed_usd += assumed_cost(None, None)
        if self.on_spend:
            self.on_spend()

    def charge(self, model: str, answer: Answer) -> None:
        if answer.cost_usd is not None:
            self.spent_usd += answer.cost_usd
        else:
            usage = answer.reply.usage or Usage()
            self.assumed_usd += assumed_cost(usage.total_input, usage.total_output)
            if answer.reply.error is None:
                self.unpriced, self.lacks_usage = model, answer.reply.usage is None
        if self.on_spend:
            self.on_spend()

    @contextmanager
    def stall(self) -> Iterator[None]:
        """Wrap work that blocks the event loop, such as a slow import, so that no agent is billed for it."""
        started = perf_counter()
        try:
            yield
        finally:
            stalled_ms = (perf_counter() - started) * 1000
            for meter in (self, *self.alongside):
                meter.stalled_ms += stalled_ms


class _Probe(Caller):
    """Starts its time limit when it is first sent, so that waiting for the rate limit does not count."""

    limit: asyncio.Timeout

    def sending(self) -> None:
        if self.limit.when() is None:
            self.limit.reschedule(asyncio.get_running_loop().time() + _PROBE_SECONDS)


class Provider:
    """Call one provider within its rate limits. This is the only layer that retries."""

    def __init__(
        self,
        api: ProviderApi,
        settings: ProviderSettings,
        prices: Mapping[str, Price],
        keys: Scrubber,
        meter: Meter,
    ) -> None:
        self.settings = settings
        self.fatal: PlatformError | None = None
        """Set once no call can succeed until the user acts."""
        self.api = api
        self.endpoint = endpoint = api.endpoint
        self.shared: SharedLimit | None = None
        self.windows: Windows | None = None
        """Set unless the user has fixed the concurrency."""
        self.retries = 0
        self._prices = prices
        self._keys = keys
        self.meter = meter
        self._priced: set[str] = set()
        self._limiter = Limiter(() if endpoint.problem else endpoint.keys, settings, api.rate_limit_headers)
        self._transport: Transport | None = None
        self._may_ask_for_usage = True
        self._successes = 0
        self._in_doubt: dict[str, str] = {}
        """The models whose latest call was given up, each with how it failed."""
        self._probing = asyncio.Lock()

    async def close(self) -> None:
        if self._transport:
            await self._transport.close()
            self._transport = None

    async def call(self, request: Request, caller: Caller) -> Answer:
        """Return the last attempt's answer. Raises `PlatformError` if there is no key that works."""
        try:
            answer = await self._with_retries(request, caller)
        except asyncio.CancelledError:  # The provider may have gone silent.
            self._in_doubt.setdefault(request.model, _SILENT)
            raise
        if failure := self._own_failure(answer):
            self._in_doubt[request.model] = failure
        else:
            self._in_doubt.pop(request.model, None)
        return answer

    async def check_for_outage(self) -> None:
        """Set `fatal` if a model that failed a call fails a trivial one in the same way.

        A provider may fail one request every time. That is no outage, and no resume would get past it.
        """
        async with self._probing:
            while self._in_doubt and not self.fatal:
                model, failure = self._in_doubt.popitem()
                again, problem = await self._probe(model)
                if again == failure:
                    self.fatal = self.fatal or PlatformError(
                        self._keys.text(
                            f"The {self.api.name} provider is not serving {model}: {problem}\n"
                            "Nothing that it cut short was stored. Go on once it is back."
                        )
                    )

    async def _probe(self, model: str) -> tuple[str | None, str]:
        """Send the model a short request. Return how it failed, if it did, and that in words."""
        prompt, caller = Prompt(model, [{"role": "user", "content": "Say OK."}], (), None, 16, {}), _Probe()
        try:
            async with asyncio.timeout(None) as caller.limit:
                answer = await self._with_retries(self.api.compose(prompt), caller)
        except TimeoutError:
            return _SILENT, f"no answer in {_PROBE_SECONDS} s"
        except Exception:  # A spending cap, or a provider's class that cannot ask this, shows no outage.
            return None, ""
        return self._own_failure(answer), f"{answer.status} {describe(answer.reply.error or {})}"

    def _own_failure(self, answer: Answer) -> str | None:
        """Return the kind of failure that is the provider's own, such as `5xx`, or None."""
        error = answer.reply.error
        if error is None or self.api.classify(answer.status, error, answer.headers) is Cause.REQUEST:
            return None
        return "unreachable" if error.get("type") == "provider_unreachable" else f"{answer.status // 100}xx"

    async def _with_retries(self, request: Request, caller: Caller) -> Answer:
        give_up_at = monotonic() + _PATIENCE_SECONDS
        failures, successes = 0, self._successes
        while True:
            permit, answer = await self._attempt_in_window(request, caller)
            if (error := answer.reply.error) is None:
                self._successes += 1
                return answer
            cause = self.api.classify(answer.status, error, answer.headers)
            reason = f"{answer.status} {describe(error)}"
            if cause is Cause.KEY:
                self._retire(permit.key, reason)
            if answer.status < 300 or (cause is Cause.KEY and self.fatal):
                return answer
            if cause is not Cause.KEY:
                # A rate limit that lets other calls through is a queue, not an outage.
                failures = 1 if cause is Cause.RATE and self._successes > successes else failures + 1
                successes = self._successes
                wait = backoff(failures, self.api.retry_after(error, answer.headers))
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

    async def _attempt_in_window(self, request: Request, caller: Caller) -> tuple[Permit, Answer]:
        if self.windows is None:
            return await self._attempt(request, caller, None)
        window = self.windows[self.endpoint.base_url, request.model]
        await window.enter(caller.held)
        try:
            return await self._attempt(request, caller, window)
        finally:
            window.leave()

    async def _attempt(
        self, request: Request, caller: Caller, window: Window | None
    ) -> tuple[Permit, Answer]:
        changed = request.format.asking_for_usage(request.body or {}) if self._may_ask_for_usage else None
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
            if self.meter.halted:
                raise PlatformError(str(self.meter.halted))
            transport = self._transport or self._connect()
            caller.sending()
            level, sent_at, stalled_ms = window.send() if window else 0, monotonic(), self.meter.stalled_ms
            try:
                answer = await transport.send(request, content, permit, caller, hide_usage=bool(changed))
            except asyncio.CancelledError:
                self.meter.abandon()
                raise
            except PlatformError as error:  # There are no credentials to sign with.
                self.fatal = self.fatal or PlatformError(self._keys.text(str(error)))
                raise PlatformError(str(self.fatal)) from None
            finally:
                if window:
                    window.ended()
        finally:
            permit.answered({})
        if window and answer.status == 429:
            window.refused(sent_at)
        elif window and answer.reply.error is None:
            seconds = monotonic() - sent_at - (self.meter.stalled_ms - stalled_ms) / 1000
            window.answered(level, seconds, (answer.reply.usage or Usage()).total_output or 0)
        if usage := answer.reply.usage:
            uncounted = 0 if self.api.limits_cached_tokens else usage.cache_read
            permit.settle(used := usage.total_input + usage.total_output - uncounted)
            if self.shared:
                self.shared.settle(used - expected)
        if changed and request.format.refuses_usage(answer.status, answer.body):
            # Some compatible servers refuse the option that we added. Their streams go uncounted.
            self._may_ask_for_usage = False
            return await self._attempt(request, caller, window)
        self.charge(request, answer)
        return permit, answer

    def _connect(self) -> "Transport":
        with self.meter.stall():
            from seatrial.providers.transport import Transport

            self._transport = Transport(self.api, self._keys)
        return self._transport

    def charge(self, request: Request, answer: Answer) -> None:
        """Price an answer, and count it towards the run's spending."""
        reply, model = answer.reply, request.model
        if reply.model in ("", model):  # On Azure, that is only the name of a deployment.
            reply.model = answer.headers.get(SERVED_MODEL_HEADER) or reply.model
        reply.hosted_uses |= request.format.unreported_uses(request.body or {})
        # A model's first price may load the price list.
        with nullcontext() if model in self._priced else self.meter.stall():
            answer.cost_usd = cost_of(reply, model, self.api, self._prices, self.api.price_factor(request))
        if reply.raw_usage:
            self._priced.add(model)
        self.meter.charge(reply.model or model, answer)

    def _retire(self, key: str, reason: str) -> None:
        if key in self._limiter.keys:
            self._limiter.keys.remove(key)
        if not self._limiter.keys and not self.fatal:
            name, variable = self.api.name, self.api.key_variable
            self.fatal = PlatformError(
                f"The {name} provider refused the key: {reason}\nCheck {variable} and its quota."
            )
