"""Find the chat messages in what tracing tools log as a call's input or output."""

from collections.abc import Iterator

from seatrial.core.base import Json, as_text
from seatrial.providers.api import Body
from seatrial.providers.decoding import mapping, objects, parse_if_json, text

_ROLES = {"human": "user", "ai": "assistant", "model": "assistant"}
_LANGCHAIN_TYPES = ("human", "ai", "system", "tool")
_HOLDERS = ("messages", "generations", "choices", "candidates", "contents", "message", "output")
_GEMINI_FILES = ("inline_data", "inlineData", "file_data", "fileData")
_BLOCKS = ("text", "output_text", "input_text", "tool_use", "tool-call", "thinking")


def messages_in(logged: Json, role: str) -> list[Body]:
    """Return the messages in OpenAI's form. Bare text or data is one message of `role`."""
    decoded = parse_if_json(parse_if_json(logged))  # Langfuse encodes some twice.
    if decoded in (None, "", {}, []):
        return []
    found = list(_messages(decoded, role)) if isinstance(decoded, dict | list) else []
    if found or (role == "user" and isinstance(decoded, dict | list)):
        return found
    return [{"role": role, "content": as_text(decoded)}]


def _messages(value: Json, role: str) -> Iterator[Body]:
    if isinstance(value, list):
        blocks = objects(value)
        if blocks and all(each.get("type") in _BLOCKS and "role" not in each for each in blocks):
            yield {"role": role, "content": blocks}
        elif len(value) == 2 and value[0] in ("user", "human") and isinstance(value[1], str):
            yield {"role": "user", "content": value[1]}
        else:
            yield from (message for each in value for message in _messages(each, role))
    elif isinstance(value, dict):
        yield from _in_object(value, role)


def _in_object(value: Body, role: str) -> Iterator[Body]:
    kind = text(value.get("type"))
    if kind == "constructor":
        name = as_text(value.get("id")).lower().rpartition(',"')[2]
        yield from _messages({"type": name.partition("message")[0]} | mapping(value.get("kwargs")), role)
    elif any("part_kind" in each for each in objects(value.get("parts"))):
        yield from _from_pydantic_ai(value)
    elif kind in _LANGCHAIN_TYPES and "content" in mapping(value.get("data")):
        yield from _chat(value["data"], kind)
    elif isinstance(value.get("parts"), list) and not any("type" in each for each in objects(value["parts"])):
        yield from _from_gemini(value, role)
    elif isinstance(value.get("role"), str) or kind in _LANGCHAIN_TYPES or kind == "AIMessageChunk":
        yield from _chat(value, text(value.get("role")) or kind.lower().removesuffix("messagechunk"))
    elif kind.endswith(("_call", "_call_output")):
        yield value
    elif "toolName" in value:
        yield {"role": "assistant", "tool_calls": [value]}
    elif (key := next((each for each in _HOLDERS if value.get(each)), None)) and not isinstance(
        value[key], str
    ):
        yield from _messages(value[key], role)
    elif "parts" in mapping(value.get("content")):
        yield from _messages(value["content"], role)
    elif said := text(value.get("prompt") or value.get("input") if role == "user" else value.get("output")):
        yield {"role": role, "content": said}
    elif role == "user":
        yield from _messages(value.get("prompt") or value.get("input"), role)


def _chat(message: Body, role: str) -> Iterator[Body]:
    role, content = _ROLES.get(role, role), message.get("content")
    results = [each for each in objects(content) if each.get("type") == "tool-result"]
    for each in results:  # Vercel's.
        output = each.get("output", each.get("result"))
        value = mapping(output)["value"] if mapping(output).keys() >= {"type", "value"} else output
        yield {"role": "tool", "tool_call_id": each.get("toolCallId"), "content": value}
    # Langfuse lists each tool that is offered as a message.
    is_definition = mapping(content).keys() & {"function", "input_schema"} and not message.get("tool_call_id")
    if not (results or (role == "tool" and is_definition)):
        extra = mapping(message.get("additional_kwargs"))
        calls = message.get("tool_calls") or extra.get("tool_calls") or extra.get("function_call")
        yield message | {"role": role, "type": None, "tool_calls": calls}


def _from_pydantic_ai(message: Body) -> Iterator[Body]:
    said, calls = [], []
    for part in objects(message["parts"]):
        kind, content = text(part.get("part_kind")), part.get("content")
        if kind == "user-prompt":
            pieces = content if isinstance(content, list) else [content]
            blocks = [
                {"type": "text", "text": each} if isinstance(each, str) else {"type": "file"}
                for each in pieces
            ]
            yield {"role": "user", "content": blocks}
        elif kind in ("tool-return", "retry-prompt") and part.get("tool_name"):
            failed = kind == "retry-prompt" or part.get("outcome", "success") != "success"
            yield {
                "role": "tool",
                "tool_call_id": part.get("tool_call_id"),
                "content": content,
                "is_error": failed,
            }
        elif kind in ("system-prompt", "retry-prompt"):
            yield {"role": "system", "content": as_text(content)}
        elif kind == "tool-call":
            function = {"name": part.get("tool_name"), "arguments": part.get("args") or {}}
            calls.append({"id": part.get("tool_call_id"), "function": function})
        elif kind == "text":
            said.append(text(content))
    if message.get("kind") == "response":
        yield {"role": "assistant", "content": "".join(said), "tool_calls": calls}


def _from_gemini(content: Body, role: str) -> Iterator[Body]:
    parts, role = objects(content["parts"]), text(content.get("role")) or role
    results = objects([part.get("function_response") or part.get("functionResponse") for part in parts])
    for result in results:
        yield {"role": "tool", "tool_call_id": result.get("id"), "content": result.get("response")}
    said = "".join(text(part.get("text")) for part in parts if not part.get("thought"))
    calls = list(filter(None, (part.get("function_call") or part.get("functionCall") for part in parts)))
    if any(part.get(key) for part in parts for key in _GEMINI_FILES) and role == "user":
        yield {"role": role, "content": [{"type": "text", "text": said}, {"type": "file"}]}
    elif said or calls or (role == "user" and not results):
        yield {"role": _ROLES.get(role, role), "content": said, "tool_calls": calls}
