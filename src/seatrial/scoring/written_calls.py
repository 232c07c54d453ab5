"""Find the tool calls that a model wrote as JSON in its text, for an agent that parses them itself."""

import json
import re
from collections.abc import Iterator

from seatrial.core.base import Json

_NAME = r"name|(?:tool|function|action)(?:_?name)?"
_ARGUMENTS = r"(?:tool|action|function)?_?(?:arguments|args|kwargs|parameters|params|inputs?)(?:_?json)?"
_START_OF_A_CALL = re.compile(rf'(?i)"(?:{_NAME})":\s*"([\w.-]+)",\s*"(?:{_ARGUMENTS})":')
"""Finds a call in JSON that is broken or cut off, too."""
NO_TOOL = re.compile(r"(?i)final.*|finish|answer|respond|none|null|no_?action")
"""What a model writes in a tool's place when it calls none."""
_MOST_BROKEN = 100
"""Each failure to decode costs time in proportion to the text, so after this many every name counts."""


def calls_in_json(text: str) -> list[str]:
    """Return the name of each object that has a name and arguments, in any order, or that says it is a tool's."""
    if '"' not in text:
        return []
    names = _START_OF_A_CALL.findall(text)
    for each in _objects_in(text):
        if each.get("type") == "tool" or any(re.fullmatch(_ARGUMENTS, key, re.IGNORECASE) for key in each):
            names += _names_in(each)
    return [each for each in names if not NO_TOOL.fullmatch(each)]


def _names_in(fields: dict[str, Json]) -> Iterator[str]:
    for key, value in fields.items():
        if isinstance(value, str) and re.fullmatch(_NAME, key, re.IGNORECASE):
            yield from re.findall(r"\A[\w.-]+\Z", value)


def _objects_in(text: str) -> list[dict[str, Json]]:
    found: list[dict[str, Json]] = []
    decoder, end, broken = json.JSONDecoder(object_hook=found.append, strict=False), 0, 0
    for start in re.finditer(r'\{\s*+"', text):
        if broken == _MOST_BROKEN:
            names = re.findall(rf'(?i)"(?:{_NAME})":\s*"([\w.-]+)"', text[end:])
            return found + [{"type": "tool", "name": name} for name in names]
        if start.start() >= end:
            try:
                end = decoder.raw_decode(text, start.start())[1]
            except (ValueError, RecursionError):
                broken += 1
    return found
