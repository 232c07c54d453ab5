"""Edit a model request in any built-in provider's format. Each function returns a copy."""

from collections.abc import Callable, Mapping

import msgspec

from seatrial.core.base import Json, with_texts
from seatrial.providers.api import Body
from seatrial.providers.decoding import decode_or_text, mapping, objects, text
from seatrial.providers.offered import TOOL_LISTS, tools_in
from seatrial.scoring.judge.prompted import SYSTEM_FIELDS

_HISTORY = ("messages", "input", "contents")
_CHOICES = ("tool_choice", "toolChoice", "function_call")
_NEED_TOOLS = (*_CHOICES, "parallel_tool_calls", "toolConfig", "tool_config")
_CALL_IDS = ("tool_call_id", "tool_use_id", "toolUseId", "call_id", "id")
_GEMINI_RESULTS = ("functionResponse", "function_response")
_NEXT_DIGIT = str.maketrans("0123456789", "1234567891")


def corrupted(value: Json) -> Json:
    """Return a wrong value of the same shape, and the same one every time."""
    if isinstance(value, dict):
        return {key: corrupted(each) for key, each in value.items()}
    if isinstance(value, list):
        return [corrupted(each) for each in value]
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return 2 * value + 7 if value >= 0 else -value
    if isinstance(value, str):
        if isinstance(data := decode_or_text(value.encode()), dict | list):
            return msgspec.json.encode(corrupted(data)).decode()
        shifted = value.translate(_NEXT_DIGIT)
        return shifted if shifted != value else "other" if value == "unknown" else "unknown"
    return value


def with_system_prompt(body: Body, edit: Callable[[str], str]) -> Body:
    def in_message(message: Json) -> Json:
        return (
            with_texts(message, edit) if mapping(message).get("role") in ("system", "developer") else message
        )

    edited = {key: with_texts(body[key], edit) for key in SYSTEM_FIELDS if key in body}
    edited |= {key: list(map(in_message, body[key])) for key in _HISTORY if isinstance(body.get(key), list)}
    return body | edited


def without_tool(body: Body, name: str) -> Body:
    """Remove a tool, and whatever a provider would then refuse: an empty list, or a choice of that tool."""
    if name not in dict(tools_in(body)):
        return body
    kept = _without_entry(body, name)
    if any(key in kept for key in TOOL_LISTS) or any(tools_in(kept)):
        return kept
    return {key: value for key, value in kept.items() if key not in _NEED_TOOLS}


def _without_entry(holder: Body, name: str) -> Body:
    kept: Body = {}
    for key, value in holder.items():
        if key in TOOL_LISTS and isinstance(value, (list, dict)):
            listed = objects(value) if isinstance(value, list) else [value]
            others = (_without_entry(each, name) for each in listed if _name_of(each) != name)
            if value := [each for each in others if each and not _is_empty_namespace(each)]:
                kept[key] = value
        elif key in ("toolConfig", "tool_config"):
            kept[key] = _without_entry(mapping(value), name)
        elif not (
            key in (*_CHOICES, "functionCallingConfig", "function_calling_config") and _has(value, name)
        ):
            kept[key] = value
    return kept


def _name_of(tool: Body) -> str:
    wrapped = (mapping(tool.get(key)) for key in ("function", "custom", "toolSpec"))
    return next(filter(None, (text(each.get("name")) for each in (tool, *wrapped))), "")


def _is_empty_namespace(tool: Body) -> bool:
    return tool.get("type") == "namespace" and "tools" not in tool


def _has(value: Json, name: str) -> bool:
    within = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return value == name or any(_has(each, name) for each in within)


def with_corrupt_results(body: Body, tool: str, called: Mapping[str, str]) -> Body:
    """Corrupt every result of one tool. `called` names the tool of each call id that the request does not show."""
    names = dict(called)

    def visit(value: Json, within: str = "") -> Json:
        if isinstance(value, list):
            return [visit(each) for each in value]
        if not isinstance(value, dict):
            return value
        call_id = next(filter(None, (text(value.get(key)) for key in _CALL_IDS)), "")
        if key := _result_key(value, within):
            if tool not in (names.get(call_id), value.get("name")) or key not in value:
                return value
            return value | {key: corrupted(value[key]) if key == "response" else _corrupt_content(value[key])}
        if call_id and (name := _name_of(value)):  # Some servers use the same ids in every reply.
            names[call_id] = name
        return {key: each if key in ("input", "args") else visit(each, key) for key, each in value.items()}

    return body | {key: visit(body[key]) for key in _HISTORY if key in body}


def _result_key(item: Body, within: str) -> str | None:
    """Return the key that holds a tool's result, if this item is one."""
    if within in _GEMINI_RESULTS:
        return "response"
    if (
        within == "toolResult"
        or item.get("type") == "tool_result"
        or item.get("role") in ("tool", "function")
    ):
        return None if "parts" in item else "content"
    return "output" if text(item.get("type")).endswith("_call_output") else None


def _corrupt_content(content: Json) -> Json:
    """A list holds parts, whose types and images must stay as they are."""
    if not isinstance(content, list):
        return corrupted(content)
    return [
        part | {key: corrupted(part[key]) for key in part.keys() & {"text", "json"}}
        if isinstance(part, dict)
        else corrupted(part)
        for part in content
    ]
