"""Convert model APIs' messages to the form of OpenTelemetry's GenAI conventions."""

from collections.abc import Iterator

from seatrial.core.base import Json, as_text
from seatrial.providers.api import Body
from seatrial.providers.decoding import mapping, objects, text

_TEXT_BLOCKS = ("text", "input_text", "output_text")


def text_message(role: str, content: Json) -> Body:
    return {"role": role, "parts": [{"type": "text", "content": as_text(content)}]}


def call_part(id: Json, name: Json, arguments: Json) -> Body:
    return {"type": "tool_call", "id": id, "name": name, "arguments": arguments}


def genai_message(message: Body) -> Body:
    role, kind = message.get("role"), text(message.get("type"))
    if "parts" in message:
        parts = [_part(each) for each in objects(message["parts"])]
        beside = [] if any(part.get("type") == "tool_call" for part in parts) else _calls(message)
        return {"role": role, "parts": [*parts, *beside]}
    if kind.endswith("_call"):
        return {"role": "assistant", "parts": [_call(message)]}
    if kind.endswith("_call_output"):
        return {"role": "tool", "parts": [_response(message.get("call_id"), message.get("output"))]}
    if role == "tool":
        id = message.get("tool_call_id") or message.get("id")
        return {"role": role, "parts": [_response(id, message.get("content"))]}
    parts = list(_parts(message.get("content")))
    # LangChain gives Anthropic's calls both as blocks and as `tool_calls`.
    beside = [call for call in _calls(message) if not (call["id"] and call in parts)]
    return {"role": role or "assistant", "parts": [*parts, *beside]}


def _calls(message: Body) -> list[Body]:
    calls = message.get("tool_calls") or message.get("function_call") or []
    return [_call(mapping(each)) for each in (calls if isinstance(calls, list) else [calls])]


def _part(part: Body) -> Body:
    """Give a part the conventions' form, if it is a call or a text in a provider's own."""
    kind = text(part.get("type"))
    if call := mapping(part.get("function_call") or part.get("functionCall")):
        return _call(call)
    if kind.endswith(("call", "tool_use")):
        return _call(part)
    return {"type": "text", "content": part["text"]} if "text" in part and kind in ("", "text") else part


def _parts(content: Json) -> Iterator[Body]:
    blocks = objects(content) or ([{"type": "text", "text": as_text(content)}] if content else [])
    for block in blocks:
        kind = text(block.get("type"))
        if kind in _TEXT_BLOCKS or (not kind and "text" in block):
            yield {"type": "text", "content": block.get("text")}
        elif kind.endswith(("call", "tool_use")):
            yield _call(block)
        elif kind == "tool_result":
            yield _response(block.get("tool_use_id"), block.get("content"))
        else:
            yield {"type": kind}


def call_fields(call: Body) -> tuple[Json, Json, Json]:
    """Return the id, name and arguments of a tool call, under any provider's or framework's keys."""

    def first(holder: Body, *keys: str) -> Json:
        return next((holder[key] for key in keys if holder.get(key) is not None), None)

    inner = mapping(call.get("function")) or mapping(call.get("custom")) or call
    return (
        first(call, "call_id", "id", "toolCallId"),
        first(inner, "name", "toolName", "function"),
        first(inner, "arguments", "args", "input", "parameters"),
    )


def _call(call: Body) -> Body:
    return call_part(*call_fields(call))


def _response(id: Json, response: Json) -> Body:
    return {"type": "tool_call_response", "id": id, "response": response}
