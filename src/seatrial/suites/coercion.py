"""Keep unquoted values as the text that was typed, wherever the suite shows that text is meant.

An unquoted `1.10` is the number 1.1 in a call's arguments, unless the tool's schema calls that argument a string.
"""

from typing import Any

import msgspec

from seatrial.core.expect import CHECKS
from seatrial.files.functions import is_function, name_of
from seatrial.files.scalars import Cell, Untyped, plain, to_boolean
from seatrial.files.text import MAX_DEPTH
from seatrial.suites.tool_schemas import alternatives, property_schema, types_of

_TEXT_CHECKS = {name for name, check in CHECKS.items() if check.as_typed}
_TEXT = {"type": "string"}
_MESSAGE = {"properties": {"content": {"type": ["string", "null"]}, "name": _TEXT, "tool_call_id": _TEXT}}


class Coercion:
    """Gives untyped scalars their types before validation. It copies, since YAML aliases share their values."""

    def __init__(self, suite_tools: Any) -> None:
        self._schemas = _schemas(suite_tools)

    def coerce(self, owner: Any) -> Any:
        """Coerce the scalars in a suite's settings or in one case."""
        if type(owner) is not dict:
            return owner
        schemas = self._schemas
        if type(tools := owner.get("tools")) in (list, tuple) and tools and all(map(is_function, tools)):
            if len(named := {name_of(each): each for each in tools}) < len(tools):
                raise ValueError(
                    "Two functions under `tools` have one name. Give a dict of names and functions."
                )
            tools = named
        if type(tools) is dict:
            schemas = schemas | _schemas(tools)
            owner = owner | {"tools": {name: _tool(tool) for name, tool in tools.items()}}
        if "id" in owner and owner.get("simulated_user") and owner.get("input") is None:
            owner = owner | {"input": []}
        if type(messages := owner.get("input")) is list:
            owner = owner | {"input": [_as_schema_says(each, _MESSAGE, {}) for each in messages]}
        if type(turns := owner.get("turns")) in (list, dict):
            listed = turns if type(turns) is list else [turns]
            owner = owner | {"turns": [_with_checks(each, schemas) for each in listed]}
        return _with_checks(owner, schemas)


def _schemas(tools: Any) -> dict[str, Any]:
    if type(tools) is not dict:
        return {}
    return {name: tool.get("parameters") if type(tool) is dict else None for name, tool in tools.items()}


def _with_checks(owner: Any, schemas: dict[str, Any]) -> Any:
    expect = owner.get("expect") if type(owner) is dict else None
    if type(expect) is not dict or expect.keys() <= _TEXT_CHECKS:
        return owner
    return owner | {"expect": {key: _check(key, value, schemas) for key, value in expect.items()}}


def _check(key: str, value: Any, schemas: dict[str, Any]) -> Any:
    if key == "equals":
        return _answer(value)
    return _schema(value) if key == "json_schema" else _calls(value, schemas)


def _answer(value: Any) -> Any:
    """Read an expected answer as data only if the data is spelled just as it was typed: 42, but not 1.10."""
    if not isinstance(value, Untyped) or (isinstance(value, Cell) and value[0] in "[{"):
        return value
    data = plain(value)
    return data if msgspec.json.encode(data).decode() == value else str(value)


def _calls(value: Any, schemas: dict[str, Any], depth: int = 0) -> Any:
    """Coerce the arguments of anything that has `tool` and `args`, in any check."""
    if depth > 4:
        return value
    if type(value) is list:
        return [_calls(each, schemas, depth + 1) for each in value]
    if type(value) is not dict:
        return value
    if "args" in value and isinstance(value.get("tool"), str):
        return _with_args(value, schemas.get(value["tool"]))
    return {key: _calls(each, schemas, depth + 1) for key, each in value.items()}


def _tool(tool: Any) -> Any:
    if type(tool) is not dict:
        return tool
    schema, responses = tool.get("parameters"), tool.get("responses")
    if responses:
        listed = responses if type(responses) is list else [responses]
        tool = tool | {"responses": [_with_args(each, schema) for each in listed]}
    return tool | {"parameters": _schema(schema)} if schema else tool


def _with_args(call: Any, schema: Any) -> Any:
    if type(call) is not dict or "args" not in call:
        return call
    return call | {"args": _as_schema_says(call["args"], schema, schema)}


def _as_schema_says(value: Any, schema: Any, root: Any, depth: int = 0) -> Any:
    if depth > MAX_DEPTH or not isinstance(value, Untyped | list | dict):
        return value
    options = alternatives(schema, root)
    if isinstance(value, Untyped):
        return _scalar(value, types_of(options))
    if isinstance(value, list):
        items = {"anyOf": [each.get("items") for each in options]}
        return [_as_schema_says(each, items, root, depth + 1) for each in value]
    return {
        key: _as_schema_says(each, _inner(key, schema, options), root, depth + 1)
        for key, each in value.items()
    }


def _inner(key: Any, schema: Any, options: list[dict[str, Any]]) -> Any:
    if key in ("$regex", "$loose"):
        return _TEXT
    if key == "$one_of":
        return {"items": schema}
    return schema if str(key).startswith("$") else property_schema(options, key)


def _scalar(value: Untyped, types: set[str]) -> Any:
    data = plain(value)
    if types - {"null"} == {"boolean"} and value.lower() in ("yes", "no", "on", "off"):
        return to_boolean(value)
    meant = {"null"} if data is None else {"boolean"} if isinstance(data, bool) else {"number", "integer"}
    return str(value) if "string" in types and not types & meant else value


def _schema(schema: Any, depth: int = 0) -> Any:
    """Coerce a JSON Schema, in which type names and the choices of a string are text."""
    if depth > MAX_DEPTH or not isinstance(schema, list | dict):
        return schema
    if isinstance(schema, list):
        return [_schema(each, depth + 1) for each in schema]
    own = {"type": schema.get("type")}
    texts = dict.fromkeys(["type", "required", "pattern", "title", "description"], _TEXT)
    meant = texts | dict.fromkeys(["enum", "const", "default"], own)
    return {
        key: _as_schema_says(each, {"anyOf": [meant[key], {"items": meant[key]}]}, {})
        if key in meant and not isinstance(each, dict)
        else _schema(each, depth + 1)
        for key, each in schema.items()
    }
