"""Seatrial's own model calls: judges, simulated users and embeddings."""

from collections.abc import Mapping, Sequence

from seatrial.core.base import Json, Record
from seatrial.core.errors import InputError, PlatformError
from seatrial.core.trace import Usage
from seatrial.providers.api import EMBEDDINGS, Body
from seatrial.providers.call import Answer, Caller, Request
from seatrial.providers.composing import chat_request, split_model
from seatrial.providers.decoding import count, decode, objects
from seatrial.providers.recording import Recording, identity, recorded_call
from seatrial.providers.retry import describe
from seatrial.providers.upstream import Upstream

_NATURAL_ENDS = (None, "stop", "tool_calls", "function_call", "end_turn", "tool_use", "stop_sequence")


class Completion(Record, frozen=True):
    model: str
    text: str
    stop_reason: str | None = None
    """In the provider's own words."""
    usage: Usage | None = None
    cost_usd: float | None = None

    @property
    def whole(self) -> bool:
        """False if the model refused, or was stopped by a length limit or a filter."""
        return self.stop_reason in _NATURAL_ENDS


class Embeddings(Record, frozen=True):
    vectors: list[list[float]]
    usage: Usage | None = None
    cost_usd: float | None = None


def strict_object(properties: Body) -> Body:
    """A reply's schema, in the subset that both providers enforce: every key required, and no bounds."""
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
        self._recording = recording

    @property
    def halted(self) -> PlatformError | None:
        """Why no further call is sent, once a cap on spending is reached."""
        return self._upstream.meter.halted

    def address(self, model: str) -> str:
        return self._upstream.providers[split_model(model)[0]].endpoint.base_url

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
    ) -> Completion:
        """Given the case and repeat as `trial`, a recorded reply is replayed to that trial alone."""
        request = chat_request(model, messages, schema=schema, max_tokens=max_tokens, options=options)
        answer = await self._call(model, request, caller, trial)
        reply = answer.reply
        return Completion(
            reply.model or request.model, reply.text, reply.stop_reason, reply.usage, answer.cost_usd
        )

    async def embed(self, model: str, texts: Sequence[str]) -> Embeddings:
        provider, name = split_model(model)
        if provider != "openai":
            raise InputError(f"{model!r} gives no embeddings. Name a model as openai:MODEL.")
        body = {"model": name, "input": list(texts), "encoding_format": "float"}
        answer = await self._call(model, Request(provider, EMBEDDINGS, "/embeddings", body))
        rows = sorted(objects(decode(answer.body).get("data")), key=lambda row: count(row.get("index")))
        vectors = [row["embedding"] for row in rows if isinstance(row.get("embedding"), list)]
        if len(vectors) != len(texts):
            raise PlatformError(f"{model} gave {len(vectors)} embeddings for {len(texts)} texts.")
        return Embeddings(vectors, answer.reply.usage, answer.cost_usd)

    async def _call(
        self, model: str, request: Request, caller: Caller | None = None, trial: tuple[str, int] | None = None
    ) -> Answer:
        recording, scrubber = self._recording, self._upstream.scrubber
        file = recording and recording.own_file(
            [identity(request, scrubber), trial], repeatable=request.api is EMBEDDINGS
        )
        if recording and file and recording.replay:
            if not (calls := recording.load(file)):
                raise PlatformError(
                    f"The recording has no reply of {model} to this request. Record it again."
                )
            answer = calls[0].answer()
        else:
            answer = await self._upstream.providers[request.provider].call(request, caller or Caller())
            if recording and file:
                recording.save(file, [recorded_call(request, answer, scrubber)])
        if error := answer.reply.error:
            raise PlatformError(f"{model} failed: {answer.status} {describe(error)}")
        return answer
