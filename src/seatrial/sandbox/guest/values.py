"""Encode an agent's answers and tool arguments as JSON."""

from __future__ import annotations

import json

FRAMEWORK_CONTEXT = (
    r"RunContext|RunContextWrapper|ToolContext|ToolRuntime|RunnableConfig|\w*CallbackManager\w*"
)
"""The types of the parameters in which frameworks pass their own state to a tool."""


def _plain(value: object) -> object:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if hasattr(value, "__dataclass_fields__"):
        return {name: getattr(value, name) for name in value.__dataclass_fields__}
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if hasattr(value, "tolist"):
        return value.tolist()
    if type(value).__name__ in ("Decimal", "UUID"):
        return str(value)
    raise TypeError(f"a {type(value).__name__} is neither text nor JSON data")


_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_plain).encode


def to_json(value: object) -> bytes:
    return _encode(value).encode(errors="replace")
