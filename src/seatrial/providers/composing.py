"""A chat request of Seatrial's own, in the form that its provider takes."""

from collections.abc import Mapping, Sequence

from seatrial.core.base import Json, as_text
from seatrial.core.errors import InputError
from seatrial.core.ports import ToolSchema
from seatrial.core.providers import is_model_name
from seatrial.providers.api import Body, requested_call, text_of
from seatrial.providers.builtin.anthropic import MESSAGES
from seatrial.providers.builtin.openai.chat import CHAT
from seatrial.providers.call import Request
from seatrial.providers.decoding import mapping, objects

_ANTHROPIC_HEADERS = {"anthropic-version": "2023-06-01", "x-api-key": ""}
_ANTHROPIC_MAX_TOKENS = 4096


def split_model(model: str) -> tuple[str, str]:
    if not is_model_name(model):
        raise InputError(f"Write the model {model!r} as openai:MODEL or anthropic:MODEL.")
    provider, _, name = model.partition(":")
    return provider, name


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
        body = _chat_body(messages, tools, schema, max_tokens)
        request = Request(provider, CHAT, "/chat/completions", None)
    else:
        body = _messages_body(messages, tools, schema, max_tokens)
        request = Request(provider, MESSAGES, "/v1/messages", None, headers=_ANTHROPIC_HEADERS)
    fields = {key: value for key, value in body.items() if value}
    request.body = {"model": name, **fields, **(options or {})}
    return request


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
