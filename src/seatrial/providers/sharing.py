"""Give the two trials of one case and repeat the same reply to the same request.

A call that one trial makes is offered to the other, which takes it at most once. So the n-th identical request
of one pairs with the n-th of the other, and each trial on its own still sees independent samples.
"""

import asyncio
import re
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from time import perf_counter

import msgspec
from msgspec.structs import replace

from seatrial.core.base import Json, digest_bytes
from seatrial.core.held_out import is_held_out
from seatrial.core.run import TrialKey
from seatrial.core.trace import RequestMatch, Trace
from seatrial.providers.base import Request
from seatrial.providers.call import Answer, Caller
from seatrial.providers.provider import Provider
from seatrial.providers.recording import differences, identity
from seatrial.providers.retry import Cause, describe
from seatrial.providers.secrets import Scrubber

_KEPT_REQUESTS = 32 << 20
"""A trial keeps this many bytes of its requests, to say how they differ from the other trial's."""
_MOST_DIFFERENCES = 20
"""A report shows one difference, so only the first few are stored."""
_encode = msgspec.json.Encoder(order="deterministic").encode
_NO_SECRETS = Scrubber(())


def _property_orders(value: Json) -> Iterator[str]:
    """Yield the names in each JSON Schema's `properties`. A model fills them in that order, so it counts."""
    if isinstance(value, dict):
        for key in sorted(value):
            if key == "properties" and isinstance(value[key], dict):
                yield ", ".join(value[key])
            yield from _property_orders(value[key])
    elif isinstance(value, list):
        for each in value:
            yield from _property_orders(each)


class _Attempt(msgspec.Struct):
    """One attempt at a call. Times are in seconds after it was sent."""

    sent_at: float
    head: tuple[float, int, Mapping[str, str]] | None = None
    """The time, status and headers of a streamed answer."""
    events: list[tuple[float, bytes]] = []
    took: float = 0
    failure: str = ""


class _SharedCall(Caller):
    """A call in a task of its own, so that neither trial's end nor its slow reading holds up the other."""

    def __init__(self, provider: Provider, request: Request, leader: Caller) -> None:
        self._provider, self._leader = provider, leader
        self._attempt: _Attempt | None = None
        self._changed = asyncio.Event()
        self.abandoned = False
        """Whether the trial that made the call stopped waiting, and so did not record its cost."""
        self.task = asyncio.create_task(self._call(request))
        self.task.add_done_callback(self._ended)

    def held(self) -> AbstractContextManager[object]:
        return self._leader.held()

    def sending(self) -> None:
        self._leader.sending()
        self._attempt = _Attempt(self._now())
        self._notify()

    def retrying(self, reason: str) -> None:
        assert self._attempt
        self._leader.retrying(reason)
        self._attempt.failure, self._attempt = reason, None
        self._notify()

    async def start_stream(self, status: int, headers: Mapping[str, str]) -> None:
        assert self._attempt
        self._attempt.head = (self._now() - self._attempt.sent_at, status, headers)
        self._notify()

    async def stream(self, events: bytes) -> None:
        assert self._attempt
        self._attempt.events.append((self._now() - self._attempt.sent_at, events))
        self._notify()

    @property
    def failure(self) -> str:
        """Why the call gave nothing to share. A refusal of the request itself is a reply like any other."""
        if not self.task.done():
            return ""
        if self.task.cancelled() or self.task.exception():
            return "the other agent's call was not completed"
        answer = self.task.result()
        if (error := answer.reply.error) is None:
            return ""
        refused = self._provider.api.classify(answer.status, error, answer.headers) is Cause.REQUEST
        return "" if refused else f"{answer.status} {describe(error)}"

    async def lead(self) -> Answer:
        """Pass the answer to the caller that made the call, as it comes."""
        try:
            await self._until(lambda: self._attempt and self._attempt.head)
            if self._attempt:
                await self._pass_stream(self._attempt, self._leader, None)
            return self.task.result()
        except asyncio.CancelledError:
            self._leader, self.abandoned = Caller(), True
            raise

    async def follow(self, caller: Caller, paced: bool) -> Answer | None:
        """Pass the answer to a second caller. Returns None if the call fails before any of it was passed.

        With `paced`, each part takes as long to come as it did from the provider. An agent can tell an early
        reply from a real one: by its own timeouts, or by the order in which parallel calls end.
        """
        while True:
            if not self._attempt:
                with caller.held():
                    await self._until(lambda: self._attempt)
            if not (attempt := self._attempt):
                return None
            caller.sending()
            began = self._now() if paced else None
            await self._until(lambda: attempt.head or self._attempt is not attempt)
            if attempt.head:
                await self._pace(began, attempt.head[0])
            if self._attempt is attempt and not self.failure:
                break
            caller.retrying(attempt.failure or self.failure or "the request was sent again")
            if self.failure:
                return None
        await self._pass_stream(attempt, caller, began)
        await self._pace(began, attempt.took)
        return replace(self.task.result(), shared=not self.abandoned)

    async def _call(self, request: Request) -> Answer:
        answer = await self._provider.call(request, self)
        if self._attempt:
            self._attempt.took = self._now() - self._attempt.sent_at
        return answer

    async def _pass_stream(self, attempt: _Attempt, caller: Caller, began: float | None) -> None:
        if not attempt.head:
            return
        await caller.start_stream(*attempt.head[1:])
        passed = 0
        while passed < len(attempt.events) or not self.task.done():
            if passed == len(attempt.events):
                await self._changed.wait()
                continue
            at, events = attempt.events[passed]
            await self._pace(began, at)
            await caller.stream(events)
            passed += 1

    async def _pace(self, began: float | None, seconds: float) -> None:
        if began is not None and (early := began + seconds - self._now()) > 0:
            await asyncio.sleep(early)

    async def _until(self, condition: Callable[[], object]) -> None:
        while not (condition() or self.task.done()):
            await self._changed.wait()

    def _now(self) -> float:
        return perf_counter() - self._provider.meter.stalled_ms / 1000

    def _notify(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    def _ended(self, task: "asyncio.Task[Answer]") -> None:
        if not task.cancelled():
            task.exception()  # Marks it as seen, since both trials may have gone.
        self._notify()


_REPR = (
    r"""\s*(?:[\[(]*(?:[A-Z][\w.]*(?:\[[\w., ]+\])?\((?:\w+=|['"{\[])|\{'[^'\n]+': |<[\w.]+ object )"""
    r"""|\['.*'\]$|\w+=['"\[].* \w+=|RunResult(?:Streaming)?:\n)"""
)
"""How Python starts to print an object, a dict or a list."""


def _output_of(trace: Trace) -> tuple[bool, str] | None:
    """Return whether a completed trial's answer is prose, as JSON or a `repr` is not, and the answer's digest."""
    if trace.ending != "completed":
        return None
    output = trace.output
    if isinstance(output, str) and output.lstrip().startswith(("{", "[")):
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            output = msgspec.json.decode(output)
    work = [output, trace.workspace.changes] if trace.workspace else output
    return isinstance(output, str) and not re.match(_REPR, output), digest_bytes(_encode(work))


class PairedTrial:
    """One trial's side of a pair."""

    partner: "PairedTrial"

    def __init__(self, pairs: "Pairs", case: str, side: int, lookups: dict[str, bytes | None]) -> None:
        self._pairs, self._case, self._side, self._lookups = pairs, case, side, lookups
        self._offers: dict[str, deque[_SharedCall]] = {}
        """By request, the calls that the partner made and this trial has not taken."""
        self._under_way: set[asyncio.Task[Answer]] = set()
        self._sent: list[tuple[str, Json]] = []
        """The digest of each of the agent's requests, with the request while there is room."""
        self._sent_bytes = 0
        self._scrubber: Scrubber | None = None
        """Set once the agent has ended."""
        self._output: tuple[bool, str] | None = None
        self.ended = False

    async def call(self, provider: Provider, request: Request, caller: Caller, by_agent: bool) -> Answer:
        """Take the partner's reply to this request, or else call the provider and offer the reply."""
        endpoint = provider.endpoint
        # Stricter than a recording, which may be replayed to another server. An SDK's version changes no reply.
        headers = {name: value for name, value in request.headers.items() if name != "user-agent"}
        asked = identity(request, _NO_SECRETS) | headers | {"query": request.query}
        # Only a digest of the address, since a report may show a request and the address may hold a key.
        asked["base_url_or_key"] = digest_bytes(_encode([endpoint.url(), endpoint.keys]))[:8]
        asked["order_of_schema_properties"] = list(_property_orders(request.body))
        encoded = _encode([by_agent, endpoint.url(), endpoint.keys, asked])
        key, sent = digest_bytes(encoded), self._sent
        if by_agent:
            self._sent_bytes += len(encoded)
            sent.append(entry := (key, asked if self._sent_bytes <= _KEPT_REQUESTS else None))
        answer = await self._answer(key, provider, request, caller, by_agent)
        error = answer.reply.error
        if (
            by_agent
            and error
            and provider.api.classify(answer.status, error, answer.headers) is not Cause.REQUEST
        ):
            sent.remove(entry)  # Asking again after an outage is no change of behaviour.
        return answer

    def agree(self, key: str, found: bytes | None) -> bytes | None:
        """Return what the pair's first look-up of `key` found, since a cache can change between the two."""
        return self._lookups.setdefault(key, found)

    def match_requests(self, scrubber: Scrubber, trace: Trace) -> RequestMatch | None:
        """Note that the agent has ended. If both have, and either called a model, compare their requests."""
        self._scrubber, partner = scrubber, self.partner
        self._output = _output_of(trace)
        if partner._scrubber is None or not (self._sent or partner._sent):
            return None
        candidate, baseline = (partner, self) if self._side else (self, partner)
        old, new = baseline._unmatched(), candidate._unmatched()
        if not (old or new):
            if not (self._output and partner._output) or self._output == partner._output:
                return RequestMatch(same=True)
            retyped = self._output[0] != partner._output[0]
            return RequestMatch(same=True, answer="retyped" if retyped else "different")
        if not (old and old[0] and new and new[0] and self._pairs.may_describe(self._case)):
            return RequestMatch(same=False)
        before, after = (partner._scrubber.data(scrubber.data(each[0])) for each in (old, new))
        return RequestMatch(same=False, difference=next(differences(before, after), None))

    def end(self) -> None:
        """Drop the replies that this trial did not take, and cancel the calls that nobody can now use."""
        self.ended = True
        for offers in self._offers.values():
            for call in offers:
                if call.abandoned:
                    call.task.cancel()
        self._offers.clear()
        if self.partner.ended:
            for task in self._under_way | self.partner._under_way:
                task.cancel()
            # The two refer to each other, so this would otherwise wait for the garbage collector.
            self._sent, self.partner._sent = [], []

    async def _answer(
        self, key: str, provider: Provider, request: Request, caller: Caller, paced: bool
    ) -> Answer:
        while offers := self._offers.get(key):
            call = offers.popleft()
            if not call.failure and (answer := await call.follow(caller, paced)):
                return answer
        if self.partner.ended:
            return await provider.call(request, caller)
        call = _SharedCall(provider, request, caller)
        self._under_way.add(call.task)
        call.task.add_done_callback(self._under_way.discard)
        self.partner._offers.setdefault(key, deque()).append(call)
        # If this trial ends first the call goes on. A second draw would spare the partner every slow reply.
        return await call.lead()

    def _unmatched(self) -> list[Json]:
        """Return the agent's requests that the other agent did not send, in order."""
        theirs, found = Counter(key for key, _ in self.partner._sent), []
        for key, asked in self._sent:
            theirs[key] -= 1
            if theirs[key] < 0:
                found.append(asked)
        return found


class Pairs:
    """Brings together the two trials of each pair. It holds a pair only until its second trial starts."""

    def __init__(self) -> None:
        self.awaited: dict[tuple[int, TrialKey], PairedTrial] = {}
        """The trials that have yet to start, though their partners have."""
        self._described = 0

    @contextmanager
    def join(self, side: int, key: TrialKey) -> Iterator[PairedTrial]:
        """Enter one trial of a pair: side 0 for the candidate, and 1 for the baseline."""
        if (trial := self.awaited.pop((side, key), None)) is None:
            lookups: dict[str, bytes | None] = {}
            trial, other = (PairedTrial(self, key[0], each, lookups) for each in (side, 1 - side))
            trial.partner, other.partner = other, trial
            self.awaited[1 - side, key] = other
        try:
            yield trial
        finally:
            trial.end()

    def may_describe(self, case: str) -> bool:
        """Return whether to store how a pair's requests differ, and count it if so."""
        if is_held_out(case):
            return False
        self._described += 1
        return self._described <= _MOST_DIFFERENCES

    def close(self) -> None:
        """Cancel the calls that were kept going for trials which will now never start."""
        while self.awaited:
            self.awaited.popitem()[1].end()
