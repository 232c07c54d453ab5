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
        return {"role": role, "parts": objects(message["parts"])}
    if kind == "function_call":
        return {"role": "assistant", "parts": [_call(message | {"id": message.get("call_id")})]}
    if kind == "function_call_output":
        return {"role": "tool", "parts": [_response(message.get("call_id"), message.get("output"))]}
    if role == "tool":
        id = message.get("tool_call_id") or message.get("id")
        return {"role": role, "parts": [_response(id, message.get("content"))]}
    calls = objects(message.get("tool_calls")) or objects([message.get("function_call")])
    return {"role": role or "assistant", "parts": [*_parts(message.get("content")), *map(_call, calls)]}


def _parts(content: Json) -> Iterator[Body]:
    blocks = objects(content) or ([{"type": "text", "text": as_text(content)}] if content else [])
    for block in blocks:
        kind = text(block.get("type"))
        if kind in _TEXT_BLOCKS or (not kind and "text" in block):
            yield {"type": "text", "content": block.get("text")}
        elif kind.endswith("tool_use"):
            yield call_part(block.get("id"), block.get("name"), block.get("input"))
        elif kind == "tool_result":
            yield _response(block.get("tool_use_id"), block.get("content"))
        else:
            yield {"type": kind}


def _call(call: Body) -> Body:
    function = mapping(call.get("function")) or call
    return call_part(call.get("id"), function.get("name"), function.get("arguments"))


def _response(id: Json, response: Json) -> Body:
    return {"type": "tool_call_response", "id": id, "response": response}
