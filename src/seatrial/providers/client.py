"""Make Seatrial's own model calls: for judges, simulated users and embeddings."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from seatrial.core.base import Json, Record, as_text
from seatrial.core.errors import InputError, PlatformError, SeatrialError
from seatrial.core.trace import Usage
from seatrial.providers.api import Body, Reply
from seatrial.providers.base import NOT_RELAYED, Prompt, ProviderApi, Request
from seatrial.providers.call import Answer, Caller
from seatrial.providers.decoding import decode
from seatrial.providers.recording import Recording, identity, recorded_call
from seatrial.providers.retry import describe
from seatrial.providers.upstream import Upstream


class Completion(Record, frozen=True):
    model: str
    text: str
    stop_reason: str | None = None
    """In the provider's own words."""
    usage: Usage | None = None
    cost_usd: float | None = None
    whole: bool = True
    """False if the model refused, or was stopped by a length limit or a filter."""
    shared_usd: float = 0
    """The cost, if the other trial of a pair paid it."""


class Embeddings(Record, frozen=True):
    vectors: list[list[float]]
    usage: Usage | None = None
    cost_usd: float | None = None


def strict_object(properties: Body) -> Body:
    """Return a schema in the subset that providers enforce: every key required, and no bounds."""
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }


class Client:
    """Each method raises `PlatformError` if no usable reply comes, after a bounded number of retries."""

    def __init__(self, upstream: Upstream, recording: Recording | None = None) -> None:
        self._upstream = upstream
        self.store_scrubber = upstream.store_scrubber
        self._recording = recording
        self._workarounds: dict[str, frozenset[str]] = {}
        """What each model has been found to need."""

    @property
    def halted(self) -> PlatformError | None:
        """Why no further call is sent, once a cap on spending is reached."""
        return self._upstream.meter.halted

    def address(self, model: str) -> str:
        return self._upstream.resolve(model)[0].endpoint.base_url

    def why_not_composed(self, model: str, parts: list[Body]) -> str | None:
        """Say why one of a message's parts would not reach `model`. None if all would."""
        return next(filter(None, map(self._upstream.resolve(model)[0].why_not_composed, parts)), None)

    async def complete(
        self,
        model: str,
        messages: Sequence[Body],
        *,
        schema: Body | None = None,
        max_tokens: int | None = None,
        options: Mapping[str, Json] | None = None,
        caller: Caller | None = None,
        trial: tuple[str, int] | None = None,
        formerly: Callable[[Prompt], Prompt] | None = None,
    ) -> Completion:
        """Given the case and repeat as `trial`, a recorded reply is replayed to that trial alone.

        A reply is also shared with the other agent's trial of that case and repeat, if one is running.
        `formerly` gives the prompt as an earlier version worded it, for a recording that has only that.
        """
        api, name = self._upstream.resolve(model)
        known = self._workarounds.get(model, frozenset())
        prompt: Prompt | None = Prompt(name, messages, (), schema, max_tokens, options or {}, known)
        with self._provider_code(model):
            while prompt:
                request = api.compose(prompt)
                if formerly and self._is_unrecorded(request, trial):
                    request = api.compose(formerly(prompt))
                answer = await self._call(model, request, caller, trial)
                # In a recording every call starts afresh, since a replay may make them in another order.
                if not (answer.reply.error or self._recording):
                    self._workarounds[model] = prompt.workarounds
                prompt = worked_around(api, prompt, answer.status, answer.reply)
        reply = _usable(model, answer)
        whole = reply.stop_reason is None or reply.stop_reason in request.format.natural_stops
        model, shared_usd = reply.model or request.model, (answer.cost_usd or 0) if answer.shared else 0
        return Completion(
            model, reply.text, reply.stop_reason, reply.usage, answer.cost_usd, whole, shared_usd
        )

    def agree(self, trial: tuple[str, int], key: str, cached: bytes | None) -> bytes | None:
        """Return what a cache holds for `key`, or what it held when the other trial of a pair looked."""
        paired = self._upstream.paired.get(trial)
        return paired.agree(key, cached) if paired else cached

    def embedding_request(self, model: str, texts: Sequence[str]) -> Request:
        """Raises `InputError` if the model's provider has no embeddings."""
        api, name = self._upstream.resolve(model)
        if request := api.compose_embeddings(name, texts):
            return request
        raise InputError(
            f"{model!r} gives no embeddings. Write local, local:MODEL or another provider's model."
        )

    async def embed(self, model: str, texts: Sequence[str]) -> Embeddings:
        api, name = self._upstream.resolve(model)
        if (most := api.embeds_at_once(name)) and len(texts) > most:
            parts = [await self.embed(model, texts[at : at + most]) for at in range(0, len(texts), most)]
            tokens = [part.usage.input for part in parts if part.usage]
            costs = [part.cost_usd for part in parts if part.cost_usd is not None]
            return Embeddings(
                [vector for part in parts for vector in part.vectors],
                Usage(sum(tokens)) if len(tokens) == len(parts) else None,
                sum(costs) if len(costs) == len(parts) else None,
            )
        with self._provider_code(model):
            request = self.embedding_request(model, texts)
            answer = await self._call(model, request)
            _usable(model, answer)
            vectors = request.provider.read_embeddings(decode(answer.body))
        if len(vectors) != len(texts):
            raise PlatformError(f"{model} gave {len(vectors)} embeddings for {len(texts)} texts.")
        return Embeddings(vectors, answer.reply.usage, answer.cost_usd)

    @contextmanager
    def _provider_code(self, model: str) -> Iterator[None]:
        """Report a bug in a provider's class as a failed call."""
        try:
            yield
        except SeatrialError:
            raise
        except Exception as error:
            raise PlatformError(self._upstream.scrubber.text(f"{model} failed: {error!r}")) from error

    def _is_unrecorded(self, request: Request, trial: tuple[str, int] | None) -> bool:
        if not (self._recording and self._recording.replay):
            return False
        return not self._recording.has_own([identity(request, self._upstream.scrubber), trial])

    async def _call(
        self, model: str, request: Request, caller: Caller | None = None, trial: tuple[str, int] | None = None
    ) -> Answer:
        if request.format is NOT_RELAYED:
            raise PlatformError(f"{model} failed: POST {request.path} is not among its provider's `routes`.")
        recording, scrubber = self._recording, self._upstream.scrubber
        file = recording and recording.own_file(
            [identity(request, scrubber), trial], repeatable=not request.format.generates
        )
        if recording and file and recording.replay:
            if not (calls := recording.load(file)):
                raise PlatformError(
                    f"The recording has no reply of {model} to this request. Record it again."
                )
            answer = calls[0].answer()
        else:
            answer = await self._upstream.call(request, caller or Caller(), trial, by_agent=False)
            if recording and file:
                recording.save(file, [recorded_call(request, answer, scrubber)])
        return answer


def worked_around(api: ProviderApi, prompt: Prompt, status: int, reply: Reply) -> Prompt | None:
    """Return the prompt to send in place of one that was refused for its form, if there is one left to try."""
    if status not in (400, 422) or not reply.error:
        return None
    found = api.workaround(prompt, as_text(reply.error))
    if found is None or found in prompt.workarounds:
        return None
    return replace(prompt, workarounds=prompt.workarounds | {found})


def _usable(model: str, answer: Answer) -> Reply:
    if error := answer.reply.error:
        raise PlatformError(f"{model} failed: {answer.status} {describe(error)}")
    return answer.reply
