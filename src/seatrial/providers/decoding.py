"""Decode untrusted JSON, and read its values without assuming their types."""

import math
import re

import msgspec

from seatrial.core.base import Json

MAX_DEPTH = 100


def decode(raw: bytes) -> Json:
    """Raises `ValueError` for what is not JSON, or is nested too deeply to be scored and stored."""
    try:
        value = msgspec.json.decode(raw)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from None
    if len(raw) > 2 * MAX_DEPTH and raw.count(b"[") + raw.count(b"{") > MAX_DEPTH and _too_deep(value):
        raise ValueError(f"JSON is nested more than {MAX_DEPTH} levels deep")
    return value


def decode_or_text(raw: bytes) -> Json:
    try:
        return decode(raw)
    except ValueError:
        return raw.decode(errors="replace")


def unfenced(reply: str) -> str:
    """Return a model's JSON without the Markdown fence that some put around it."""
    fenced = re.fullmatch(r"```(?:json)?(.*)```", reply.strip(), re.DOTALL)
    return (fenced[1] if fenced else reply).strip()


def parse_if_json(value: Json) -> Json:
    """Parse a string that holds JSON, as other tools store structured data. Other values are unchanged."""
    return decode_or_text(value.encode()) if isinstance(value, str) else value


def mapping(value: Json) -> dict[str, Json]:
    """Return `value` if it is an object, else an empty one."""
    return value if isinstance(value, dict) else {}


def objects(value: Json) -> list[dict[str, Json]]:
    """Return the objects in `value`, if it is a list."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def text(value: Json) -> str:
    return value if isinstance(value, str) else ""


def count(value: Json) -> int:
    return value if is_count(value) else 0


def is_count(value: Json) -> bool:
    return type(value) is int and 0 <= value < 2**40


def _too_deep(value: Json) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return False
    return True


def number(header: str | None) -> float | None:
    """Read a header as a finite number that is not negative."""
    try:
        value = float(header or "")
    except ValueError:
        return None
    return value if 0 <= value < math.inf else None
