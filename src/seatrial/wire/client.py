"""Seatrial's own model calls: judges, simulated users, `model` agents and embeddings."""

from collections.abc import Mapping, Sequence

from seatrial.core.base import Json, Record, as_text
from seatrial.core.errors import InputError, PlatformError
from seatrial.core.model_names import is_model_name
from seatrial.core.ports import ToolSchema
from seatrial.core.trace import RequestedCall, Usage
from seatrial.wire.api import Api, Body, requested_call, text_of
from seatrial.wire.call import Answer, Caller, Request
from seatrial.wire.chat import CHAT
from seatrial.wire.decoding import count, decode, mapping, objects
from seatrial.wire.faults import describe
from seatrial.wire.messages import MESSAGES
from seatrial.wire.recording import Recording, identity, take_of
from seatrial.wire.upstream import Upstream

EMBEDDINGS = Api("openai-embeddings")
_ANTHROPIC_HEADERS = {"anthropic-version": "2023-06-01", "x-api-key": ""}
_ANTHROPIC_MAX_TOKENS = 4096
_NATURAL_ENDS = (None, "stop", "tool_calls", "function_call", "end_turn", "tool_use", "stop_sequence")


class Completion(Record, frozen=True):
    model: str
    text: str
    tool_calls: tuple[RequestedCall, ...] = ()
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


def split_model(model: str) -> tuple[str, str]:
    if not is_model_name(model):
        raise InputError(f"Write the model {model!r} as openai:MODEL or anthropic:MODEL.")
    provider, _, name = model.partition(":")
    return provider, name


def strict_object(properties: Body) -> Body:
    """A reply's schema, in the subset that both providers enforce: every key required, and no bounds."""
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }


def chat_request(
    model: str,
    messages: Sequence[Body],
    tools: Sequence[ToolSchema] = (),
    schema: Body | None = None,
    max_tokens: int | None = None,
    options: Mapping[str, Json] | None = None,
) -> Request:
    """`messages` are in the Chat Completions form for either provider. `options` go into the request."""
    provider, name = split_model(model)
    if provider == "openai":
        request = Request(
            provider, CHAT, "/chat/completions", _chat_body(messages, tools, schema, max_tokens)
        )
    else:
        body = _messages_body(messages, tools, schema, max_tokens)
        request = Request(provider, MESSAGES, "/v1/messages", body, headers=_ANTHROPIC_HEADERS)
    fields = {key: value for key, value in (request.body or {}).items() if value}
    request.body = {"model": name, **fields, **(options or {})}
    return request


class Client:
    """Each method raises `PlatformError` if no usable reply comes, after a bounded number of retries."""

    def __init__(self, upstream: Upstream, recording: Recording | None = None) -> None:
        self._upstream = upstream
        self._recording = recording

    async def close(self) -> None:
        await self._upstream.close()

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
        tools: Sequence[ToolSchema] = (),
        schema: Body | None = None,
        max_tokens: int | None = None,
        options: Mapping[str, Json] | None = None,
        caller: Caller | None = None,
        trial: tuple[str, int] | None = None,
    ) -> Completion:
        """Given the case and repeat as `trial`, a recorded reply is replayed to that trial alone."""
        request = chat_request(model, messages, tools, schema, max_tokens, options)
        answer = await self._call(model, request, caller, trial)
        reply = answer.reply
        return Completion(
            reply.model or request.model,
            reply.text,
            reply.requested,
            reply.stop_reason,
            reply.usage,
            answer.cost_usd,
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
        tape = recording and recording.own_tape(
            [identity(request, scrubber), trial], repeatable=request.api is EMBEDDINGS
        )
        if recording and tape and recording.replay:
            if not (takes := recording.load(tape)):
                raise PlatformError(
                    f"The recording has no reply of {model} to this request. Record it again."
                )
            answer = takes[0].answer()
        else:
            answer = await self._upstream.providers[request.provider].call(request, caller or Caller())
            if recording and tape:
                recording.save(tape, [take_of(request, answer, scrubber)])
        if error := answer.reply.error:
            raise PlatformError(f"{model} failed: {answer.status} {describe(error)}")
        return answer


def _chat_body(
    messages: Sequence[Body], tools: Sequence[ToolSchema], schema: Body | None, max_tokens: int | None
) -> Body:
    functions = [
        {"name": tool.name, "description": tool.description, "parameters": _object(tool)} for tool in tools
    ]
    return {
        "messages": list(messages),
        "tools": [{"type": "function", "function": function} for function in functions],
        "response_format": schema
        and {"type": "json_schema", "json_schema": {"name": "reply", "strict": True, "schema": schema}},
        "max_completion_tokens": max_tokens,
    }


def _messages_body(
    messages: Sequence[Body], tools: Sequence[ToolSchema], schema: Body | None, max_tokens: int | None
) -> Body:
    system: list[str] = []
    turns: list[Body] = []
    for message in messages:
        role = "assistant" if message.get("role") == "assistant" else "user"
        if message.get("role") in ("system", "developer"):
            system.append(text_of(message.get("content")))
        elif turns and turns[-1]["role"] == role:
            turns[-1]["content"] += _blocks(message)
        elif blocks := _blocks(message):
            turns.append({"role": role, "content": blocks})
    return {
        "system": "\n\n".join(system),
        "messages": turns,
        "tools": [
            {"name": tool.name, "description": tool.description, "input_schema": _object(tool)}
            for tool in tools
        ],
        "output_config": schema and {"format": {"type": "json_schema", "schema": schema}},
        "max_tokens": max_tokens or _ANTHROPIC_MAX_TOKENS,
    }


def _blocks(message: Body) -> list[Body]:
    content = message.get("content")
    if message.get("role") == "tool":
        return [
            {"type": "tool_result", "tool_use_id": message.get("tool_call_id"), "content": as_text(content)}
        ]
    blocks: list[Body] = (
        [{"type": "text", "text": content}] if content and isinstance(content, str) else objects(content)
    )
    for each in objects(message.get("tool_calls")):
        function = mapping(each.get("function"))
        call = requested_call(each.get("id"), function.get("name"), function.get("arguments"))
        blocks.append({"type": "tool_use", "id": call.id, "name": call.name, "input": mapping(call.args)})
    return blocks


def _object(tool: ToolSchema) -> Body:
    return {"type": "object", "properties": {}} | tool.parameters
