"""Find the arguments of a forbidden pattern that could never match, by their text, a tool's schema or its calls."""

import re
from collections.abc import Iterator

from seatrial.core.base import Json, as_text
from seatrial.core.matching.dead_phrases import why_garbled
from seatrial.core.matching.forbidden import as_meant
from seatrial.core.matching.names import choices, meant_by, names_alike
from seatrial.core.matching.numbers import is_long_code, possible_amounts
from seatrial.core.matching.patterns import MATCHERS, is_matcher, resembles
from seatrial.core.matching.text import fold
from seatrial.core.matching.values import AMOUNT, CODE_KEY, TRUTHS
from seatrial.core.text import brief, one_line

_Schema = dict[str, Json]
_DEEPEST = 20
_RANGE = r"(?i)^(?:over|under|above|below|more|less|greater|at |max|min|[<>≥≤!=]).*\d|\d ?(?:\+$|\.\.| to |or more)"
_COMPARISONS = {">": "$gt", ">=": "$gte", "≥": "$gte", "<": "$lt", "<=": "$lte", "≤": "$lte"}
_NEGATION = (
    r"(?i)(?:!==?|<>|≠|!(?=[\w*@])|not in |(?:anything|everything) (?:but|except) |other than |except "
    r"|(?:is )?not (?=\S+(?: \S+)?$))\s*(.+)"
)
_NUMBERS = "a number, or a bound such as {$gt: 100}"
_FIXES = {
    "boolean": "true or false",
    "number": _NUMBERS,
    "integer": _NUMBERS,
    "string": 'text with wildcards, such as "*word*", or a matcher such as {$regex: ...} or {$one_of: [...]}',
}


def value_mistakes(value: Json, schema: Json, key: str = "") -> Iterator[str]:
    """Yield why a part of a forbidden pattern is not read as it was meant, whatever the tool."""
    if value is None:
        yield 'An empty value forbids only null. Write "*" for any value, or {$literal: null}.'
    elif isinstance(value, list | tuple):
        for item in value:
            yield from () if item is None else value_mistakes(item, schema, key)
    elif isinstance(value, dict):
        if len(value) == 1 and key and f"${(only := next(iter(value)))}" in MATCHERS:
            yield f"Without its $, {only!r} is read as a field's name. Write ${only}, or wrap the object in $literal."
        for name, item in value.items():
            if not name.startswith("$"):
                yield from value_mistakes(item, schema, name)
            elif name in ("$one_of", "$exact", "$not", "$optional") and item is not None:
                yield from value_mistakes(item, schema, key)
    elif isinstance(value, float) and float(short := f"{value:.6G}") == value >= 1e11:
        yield f"{short} {why_garbled(short)}"
    elif isinstance(value, str) and (why := _misread(value.strip(), key)):
        is_a_choice = one_line(value) in one_line(schema)
        yield from () if is_a_choice else [f"{value!r} {why} To forbid this very text, wrap it in $literal."]


def _misread(text: str, key: str) -> str | None:
    if bound := re.fullmatch(rf"([<>]=?|[≥≤])\s*({AMOUNT}|-?\.\d+)", text):
        for amount in possible_amounts(fold(bound[2]))[:1]:
            return f"is read as text, so it would forbid nothing. Write {{{_COMPARISONS[bound[1]]}: {amount:.15g}}}."
    if negated := re.fullmatch(_NEGATION, text):
        items = [each.strip("\"' ") for each in re.split(r",| or ", negated[1].strip("[]()"))]
        shown = [each if re.fullmatch(r"-?[1-9]\d*|0|true|false", each) else one_line(each) for each in items]
        operand = shown[0] if len(shown) == 1 else f"[{','.join(shown)}]"
        return f"is read as text, and not as a negation. Write {{$not: {operand}}}."
    return None if CODE_KEY.search(key) else why_garbled(text)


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


def options_of(schema: Json, root: Json, depth: int = _DEEPEST) -> Iterator[_Schema]:
    """Yield the schemas that a value, or an item of it, may follow. One that cannot be read allows anything."""
    if not (depth and isinstance(schema, dict)):
        yield {}
    elif isinstance(reference := schema.get("$ref"), str):
        target = root
        for name in reference.split("/")[1:]:
            target = target.get(name) if isinstance(target, dict) else None
        yield from options_of(target, root, depth - 1)
    elif isinstance(listed := schema.get("anyOf") or schema.get("oneOf"), list):
        for each in listed:
            yield from options_of(each, root, depth - 1)
    elif isinstance(kinds := schema.get("type"), list):
        for kind in kinds:
            yield from options_of(schema | {"type": kind}, root, depth - 1)
    elif "items" in schema and type_of(schema) in ("array", ""):
        yield from options_of(schema["items"], root, depth - 1)
    elif type_of(schema) != "null":
        yield schema


def type_of(schema: _Schema) -> str:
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
    elif not is_matcher(pattern) and (options := list(options_of(schema, root))):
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


def relocated(pattern: Json, value: Json, schema: Json, root: Json, *, by_name: bool) -> Json:
    """Move each argument that neither `value` nor `schema` has to a place in `value` where it matches.

    With `by_name`, or for a pattern that much would match by chance, that place must have a name like its own.
    """
    if isinstance(value, list | tuple):
        readings = (relocated(pattern, item, schema, root, by_name=by_name) for item in value)
        return next((each for each in readings if resembles(each, value)), pattern)
    if is_matcher(pattern) or not (isinstance(pattern, dict) and isinstance(value, dict)):
        return pattern
    known = {name: inner for each in options_of(schema, root) for name, inner in properties(each).items()}
    meant: _Schema = {}
    for name, wanted in pattern.items():
        if name in value or name in known:
            meant[name] = relocated(wanted, value.get(name), known.get(name), root, by_name=by_name)
            continue
        others = {other: each for other, each in value.items() if other not in pattern and other not in meant}
        places = _matching_places(name, wanted, others, anywhere=not by_name and _is_distinctive(wanted))
        meant |= next(places, {name: wanted})
    return meant


def _matching_places(name: str, wanted: Json, value: Json, *, anywhere: bool) -> Iterator[_Schema]:
    """Yield the patterns that seek `wanted` in a field of `value`, at any depth, and find it."""
    for item in value if isinstance(value, list | tuple) else ():
        yield from _matching_places(name, wanted, item, anywhere=anywhere)
    for other, inner in value.items() if isinstance(value, dict) else ():
        yield from ({other: each} for each in _matching_places(name, wanted, inner, anywhere=anywhere))
        if (anywhere or names_alike(name, other)) and resembles(
            meant := as_meant(wanted, inner, other), inner, other
        ):
            yield {other: meant}


def _is_distinctive(pattern: Json) -> bool:
    """Whether a match is unlikely to be chance, unlike one of a flag, a small number, a bound or a negation."""
    if isinstance(pattern, dict):
        return not pattern.keys() & {"$not", *_COMPARISONS.values()} and _is_distinctive(
            list(pattern.values())
        )
    if isinstance(pattern, list | tuple):
        return all(map(_is_distinctive, pattern))
    text = as_text(pattern)
    return is_long_code(text) or (text.lower() not in TRUTHS and any(map(str.isalpha, text)))


def wrong_value(args: Json, schema: Json) -> str | None:
    """Name the first value that is of no type which its parameter takes, or that nearly is one of its choices."""
    for place, pattern, options in _places(args, schema, schema):
        if not place:
            continue
        if not any(_could_be(pattern, each) for each in options):
            kind = type_of(options[0])
            return f"{place} is of type {kind}, so {brief(pattern)} could never match. Write {_FIXES[kind]}."
        if meant := _choice_meant(pattern, options):
            return (
                f"{place} cannot be {brief(pattern)}, so this would forbid nothing. Did you mean {meant!r}? "
                "If not, wrap it in $literal."
            )
    return None


def _could_be(pattern: Json, schema: _Schema) -> bool:
    kind = type_of(schema)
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
    abbreviated = (each for each in known if _abbreviates(each, pattern) or _abbreviates(pattern, each))
    return meant_by(pattern, known) or next(alike, None) or next(abbreviated, None)


def _abbreviates(short: str, long: str) -> bool:
    """Whether `short` is the start of `long` or its initials, as `f` and `NY` are of `fahrenheit` and `New York`."""
    short, words = short.casefold(), re.findall(r"[^\W_]+", long.casefold())
    return short.isalpha() and (
        "".join(words).startswith(short) or short == "".join(each[0] for each in words)
    )


def _words(text: str) -> set[str]:
    return {word.removesuffix("s") for word in re.findall(r"[^\W_]+", text.casefold())}
