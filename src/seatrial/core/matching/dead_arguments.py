"""Find the arguments of a forbidden pattern that a tool's schema shows could never match."""

import re
from collections.abc import Iterator

from seatrial.core.base import Json
from seatrial.core.matching.names import choices, meant_by
from seatrial.core.matching.patterns import AMOUNT, TRUTHS, is_matcher, resembles
from seatrial.core.text import brief

_Schema = dict[str, Json]
_DEEPEST = 20
_RANGE = r"(?i)^(?:over|under|above|below|more|less|greater|at |max|min|[<>≥≤!=]).*\d|\d ?(?:\+$|\.\.| to |or more)"
_NUMBERS = "a number, or a bound such as {$gt: 100}"
_FIXES = {
    "boolean": "true or false",
    "number": _NUMBERS,
    "integer": _NUMBERS,
    "string": 'text with wildcards, such as "*word*", or a matcher such as {$regex: ...} or {$one_of: [...]}',
}


def properties(schema: Json) -> _Schema:
    listed = schema.get("properties") if isinstance(schema, dict) else None
    return listed if isinstance(listed, dict) else {}


def schema_of(value: Json) -> _Schema:
    """Describe a value that a call had. Text that holds JSON may stand for anything."""
    if isinstance(value, dict):
        return {"properties": {key: schema_of(each) for key, each in value.items()}}
    if isinstance(value, str):
        return {} if value.lstrip().startswith(("{", "[")) else {"type": "string"}
    if isinstance(value, int | float):
        return {"type": "boolean" if isinstance(value, bool) else "number", "examples": [value]}
    return {}


def _options(schema: Json, root: Json, depth: int = _DEEPEST) -> Iterator[_Schema]:
    """Yield the schemas that a value, or an item of it, may follow. One that cannot be read allows anything."""
    if not (depth and isinstance(schema, dict)):
        yield {}
    elif isinstance(reference := schema.get("$ref"), str):
        target = root
        for name in reference.split("/")[1:]:
            target = target.get(name) if isinstance(target, dict) else None
        yield from _options(target, root, depth - 1)
    elif isinstance(listed := schema.get("anyOf") or schema.get("oneOf"), list):
        for each in listed:
            yield from _options(each, root, depth - 1)
    elif isinstance(kinds := schema.get("type"), list):
        for kind in kinds:
            yield from _options(schema | {"type": kind}, root, depth - 1)
    elif "items" in schema and _type(schema) in ("array", ""):
        yield from _options(schema["items"], root, depth - 1)
    elif _type(schema) != "null":
        yield schema


def _type(schema: _Schema) -> str:
    return str(schema.get("type", "")).lower()  # Gemini writes it in capitals.


def _places(
    pattern: Json, schema: Json, root: Json, place: str = ""
) -> Iterator[tuple[str, Json, list[_Schema]]]:
    """Yield each part of a pattern with its place, and the schemas that it may be meant for."""
    if isinstance(pattern, dict) and pattern.keys() in ({"$one_of"}, {"$exact"}):
        (pattern,) = pattern.values()
    if isinstance(pattern, list | tuple):
        for item in pattern:
            yield from _places(item, schema, root, place)
    elif not is_matcher(pattern) and (options := list(_options(schema, root))):
        yield place, pattern, options
        if isinstance(pattern, dict) and len(options) == 1:
            for name in pattern.keys() & properties(options[0]):
                inner = properties(options[0])[name]
                yield from _places(pattern[name], inner, root, f"{place}.{name}".lstrip("."))


def absent_argument(args: Json, schema: Json, *, only_typos: bool) -> str | None:
    """Name the first argument, at any depth, that `schema` does not have, with the ones that it has."""
    for place, pattern, options in _places(args, schema, schema):
        known = {name for each in options for name in properties(each)}
        if not isinstance(pattern, dict) or (place and not known):
            continue
        is_open = any(
            "properties" not in each or each.get("additionalProperties", False) is not False
            for each in options
        )
        for name, value in pattern.items():
            if name in known or (isinstance(value, dict) and "$optional" in value):
                continue
            if not (is_open or only_typos) or meant_by(name, tuple(known)):
                return f"{name!r}, so this could never match.{choices(name, sorted(known))}"
    return None


def wrong_value(args: Json, schema: Json) -> str | None:
    """Name the first value that is of no type which its parameter takes, or that nearly is one of its choices."""
    for place, pattern, options in _places(args, schema, schema):
        if not place:
            continue
        if not any(_could_be(pattern, each) for each in options):
            kind = _type(options[0])
            return f"{place} is of type {kind}, so {brief(pattern)} could never match. Write {_FIXES[kind]}."
        if meant := _choice_meant(pattern, options):
            return (
                f"{place} cannot be {brief(pattern)}, so this would forbid nothing. Did you mean {meant!r}? "
                "If not, wrap it in $literal."
            )
    return None


def _could_be(pattern: Json, schema: _Schema) -> bool:
    kind = _type(schema)
    if isinstance(pattern, dict):
        return kind not in _FIXES or (kind == "string" and "json" in str(schema).lower())
    if not isinstance(pattern, str) or "*" in pattern:
        return True
    if "examples" in schema and len(schema) == 2:  # Another call may well give text.
        return kind != "number" or re.search(_RANGE, pattern) is None
    if kind == "boolean":
        return pattern.strip().lower() in TRUTHS
    return kind not in ("number", "integer") or re.fullmatch(AMOUNT, pattern.strip()) is not None


def _choice_meant(pattern: Json, options: list[_Schema]) -> str | None:
    """A value that is like none of the choices may be forbidden on purpose: the agent may get it later."""
    listed = [each.get("enum") for each in options]
    if not (isinstance(pattern, str) and all(isinstance(each, list) for each in listed)):
        return None
    known = tuple(each for values in listed for each in values or () if isinstance(each, str))
    if any(resembles(pattern, each) for each in known):
        return None
    words = _words(pattern)
    alike = (
        each for each in known if words and _words(each) and (words <= _words(each) or _words(each) <= words)
    )
    return meant_by(pattern, known) or next(alike, None)


def _words(text: str) -> set[str]:
    return {word.removesuffix("s") for word in re.findall(r"[^\W_]+", text.casefold())}
