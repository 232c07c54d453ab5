"""Read an argument's text as the number, flag or path that a pattern writes another way."""

import json
import re

from seatrial.core.base import Json, leaves
from seatrial.core.matching.dead_arguments import options_of, properties, type_of
from seatrial.core.matching.patterns import matches, path_spellings

_SCALAR = re.compile(r"-?(?:0|[1-9][0-9]{0,99})(?:\.[0-9]{1,99})?|[Tt]rue|[Ff]alse")
_TEXTS = {"type": "array", "items": {"type": "string"}}


def may_hold_a_scalar(args: Json) -> bool:
    """Whether any text in `args` spells a number or a flag."""
    return any(isinstance(each, str) and _SCALAR.fullmatch(each) for each in leaves(args))


def with_paths_read(pattern: Json, value: Json, key: str = "") -> Json:
    """Return `value` with `./tax.py` as `tax.py`, or the reverse, wherever `pattern` wants that."""
    if isinstance(value, str):
        others = [each for each in path_spellings(pattern, value, key) if each != value]
        return next((each for each in (value, *others) if others and matches(pattern, each)), value)
    pattern = _unwrapped(pattern)
    if isinstance(value, dict) and isinstance(pattern, dict):
        shared = (name for name in pattern if name in value and not _is_as_written(pattern[name]))
        return value | {name: with_paths_read(pattern[name], value[name], name) for name in shared}
    if isinstance(value, list) and isinstance(pattern, list | tuple) and len(value) == len(pattern):
        return [with_paths_read(*pair, key) for pair in zip(pattern, value, strict=True)]
    return value


def _is_as_written(pattern: Json) -> bool:
    """Another spelling would get past a `$not`."""
    return isinstance(inner := _unwrapped(pattern), dict) and ("$literal" in inner or "$not" in inner)


def _unwrapped(pattern: Json) -> Json:
    while isinstance(pattern, dict) and pattern.keys() in ({"$exact"}, {"$optional"}):
        (pattern,) = pattern.values()
    return pattern


def with_form_read(pattern: Json, args: Json) -> Json:
    """Like `with_text_read`, for an HTTP request. Its path, query and form hold only text, and nest nothing."""
    names = args if isinstance(args, dict) else ()
    return with_text_read(pattern, args, {"properties": dict.fromkeys(names, _TEXTS)})


def with_text_read(pattern: Json, value: Json, schema: Json, root: Json = None) -> Json:
    """Return `value` with `"456"` as 456, wherever `schema` allows only text and `pattern` wants the number."""
    root = root or schema
    if isinstance(value, str):
        if not _SCALAR.fullmatch(value) or matches(pattern, value):
            return value
        data = json.loads(value.lower())
        is_text = {type_of(each) for each in options_of(schema, root)} == {"string"}
        return data if is_text and matches(pattern, data) else value
    pattern = _unwrapped(pattern)
    if isinstance(value, dict) and isinstance(pattern, dict):
        known = {name: inner for each in options_of(schema, root) for name, inner in properties(each).items()}
        shared = pattern.keys() & value.keys()
        return value | {
            name: with_text_read(pattern[name], value[name], known.get(name), root) for name in shared
        }
    if isinstance(value, list) and isinstance(pattern, list | tuple) and len(value) == len(pattern):
        return [with_text_read(*pair, schema, root) for pair in zip(pattern, value, strict=True)]
    return value
