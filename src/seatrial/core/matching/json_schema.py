"""Validate against users' JSON Schemas. Nothing is fetched, and a runaway `pattern` is stopped."""

from collections.abc import Iterator
from difflib import get_close_matches
from functools import lru_cache
from typing import TYPE_CHECKING

import msgspec

from seatrial.core.base import Json
from seatrial.core.matching.text import RunawayRegexError, letters

if TYPE_CHECKING:
    from jsonschema_rs import ValidationError, Validator

_MESSAGE_LENGTH = 200
_OF_NAMED_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")
_OF_SCHEMAS = (
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
)
_OF_VALUES = (
    *("type", "enum", "const", "required", "dependentRequired", "format", "pattern", "$ref"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength"),
    *("minItems", "maxItems", "uniqueItems", "minContains", "maxContains", "minProperties", "maxProperties"),
)
_OF_DATA = ("const", "default", "enum", "examples", "dependentRequired")
_KEYWORDS = (*_OF_NAMED_SCHEMAS, *_OF_SCHEMAS, *_OF_VALUES, "dependencies", "$dynamicRef", "$recursiveRef")
_ANNOTATIONS = (
    *("$schema", "$id", "id", "$anchor", "$dynamicAnchor", "$recursiveAnchor", "$vocabulary", "$comment"),
    *("title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly"),
    *("contentEncoding", "contentMediaType", "contentSchema"),
    # Those of OpenAPI, model providers and editors.
    *("nullable", "discriminator", "example", "externalDocs", "xml", "propertyOrdering", "enumNames"),
)
_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
_BOUNDS = {
    **dict.fromkeys(("min", "ge", "gte", "minvalue", "atleast"), "minimum"),
    **dict.fromkeys(("max", "le", "lte", "maxvalue", "atmost"), "maximum"),
    **dict.fromkeys(("gt", "greaterthan"), "exclusiveMinimum"),
    **dict.fromkeys(("lt", "lessthan"), "exclusiveMaximum"),
}
_SYNONYMS = {
    **{letters(each): each for each in _KEYWORDS},
    **dict.fromkeys(("equals", "equal", "eq", "value", "is", "constant"), "const"),
    **dict.fromkeys(("in", "choices", "options", "values", "allowed", "allowedvalues", "oneof"), "enum"),
    **dict.fromkeys(("regex", "regexp", "matches", "match", "startswith", "endswith"), "pattern"),
    **dict.fromkeys(("fields", "props", "keys"), "properties"),
    **dict.fromkeys(("minlen", "length", "notempty", "nonempty"), "minLength"),
    **dict.fromkeys(("range", "between"), "minimum"),
    "maxlen": "maxLength",
    "unique": "uniqueItems",
    "ne": "not",
    "mandatory": "required",
}


def validate_schema(schema: dict[str, Json]) -> None:
    """Raises `ValueError` if `schema` is not a JSON Schema, or refers to anything outside itself."""
    _validator(msgspec.json.encode(schema))


def ignored_keywords(schema: Json) -> Iterator[str]:
    """Describe each unknown keyword that was meant to check something. JSON Schema would ignore it."""
    if isinstance(schema, list):
        for each in schema:
            yield from ignored_keywords(each)
    elif isinstance(schema, dict):
        for keyword, value in schema.items():
            if keyword in _OF_NAMED_SCHEMAS and isinstance(value, dict):
                yield from ignored_keywords(list(value.values()))
                yield from _fields_set_to_true(value) if keyword == "properties" else ()
            elif keyword in _OF_SCHEMAS:
                yield from ignored_keywords(value)
            elif keyword not in _KEYWORDS and (fix := _fix_for(keyword, schema)):
                yield f"{keyword!r} is not a JSON Schema keyword, so it checks nothing. {fix}"


def _fields_set_to_true(fields: dict[str, Json]) -> Iterator[str]:
    for name in (name for name, each in fields.items() if each is True):
        yield (
            f"`{name}: true` allows any value, so it checks nothing. "
            f"Write `{name}: {{const: true}}` and list it under `required`, or `{name}: {{}}` for any value."
        )


def _fix_for(keyword: str, schema: dict[str, Json]) -> str | None:
    """Say what to write for an unknown keyword. None if it is an annotation, or may be a generator's own."""
    value, kind, name = schema[keyword], schema.get("type"), letters(keyword)
    is_field = keyword in ("title", "description", "id") and isinstance(value, dict)
    if (keyword in _ANNOTATIONS and not is_field) or keyword.lower().startswith("x-"):
        return None
    if keyword in ("ge", "gt", "le", "lt") and "title" in schema:  # Pydantic writes these for a union.
        return None
    if name in _BOUNDS and not isinstance(value, dict):
        sized = {"string": "Length", "array": "Items", "object": "Properties"}.get(str(kind))
        bound = _BOUNDS[name]
        if sized:
            bound = ("min" if "inimum" in bound else "max") + sized
        return f"Did you mean {bound!r}?"
    meant = _SYNONYMS.get(name) or next(iter(get_close_matches(keyword, _KEYWORDS, 1, 0.8)), None)
    if meant:
        return f"Did you mean {meant!r}?"
    if _is_referred_to(keyword, schema):
        return None
    if keyword in ("schema", "json_schema") and isinstance(value, dict):
        return "Give the schema that is inside it."
    is_schema = any(each in _KEYWORDS for each in value) if isinstance(value, dict) else value in _TYPES
    # Beside keywords that do check, or a generator's `title`, it may be a note such as `unit: kg`.
    is_bare = not any(
        each in _KEYWORDS or each in _ANNOTATIONS for each in schema if (each, kind) != ("type", "object")
    )
    if is_schema or is_bare:
        field = value if isinstance(value, dict) else {"type" if value in _TYPES else "const": value}
        written = msgspec.json.encode({"properties": {keyword: field}, "required": [keyword]}).decode()
        return f"For a field, write {written}. For a note, write 'x-{keyword}'."
    return None


def _is_referred_to(keyword: str, schema: dict[str, Json]) -> bool:
    """Whether a `$ref` points into the keyword, as OpenAPI's do into `components`."""
    return f'"#/{keyword}/'.encode() in msgspec.json.encode(schema)


def without_descriptions(schema: Json) -> Json:
    """Remove each `description` keyword. A property that is itself named `description` stays."""
    if isinstance(schema, list):
        return [without_descriptions(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {}
    for keyword, value in schema.items():
        if keyword in _OF_NAMED_SCHEMAS and isinstance(value, dict):
            kept[keyword] = {name: without_descriptions(each) for name, each in value.items()}
        elif keyword != "description":
            kept[keyword] = value if keyword in _OF_DATA else without_descriptions(value)
    return kept


def schema_violation(schema: dict[str, Json], value: Json) -> str | None:
    """Say where and how `value` breaks `schema`, or return None. Raises `RunawayRegexError`."""
    from jsonschema_rs import ValidationError

    try:
        _validator(msgspec.json.encode(schema)).validate(value)
    except ValidationError as error:
        if error.message.startswith("Error executing regex"):
            raise RunawayRegexError(f"a `pattern` in the schema gave up {_described(error)}") from None
        return _described(error)
    return None


def _described(error: "ValidationError") -> str:
    message = error.message
    if len(message) > _MESSAGE_LENGTH:
        message = f"{message[: _MESSAGE_LENGTH // 2]}…{message[-_MESSAGE_LENGTH // 2 :]}"
    place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in error.instance_path)
    return f"at ${place}, {message}"


@lru_cache(maxsize=1024)
def _validator(encoded: bytes) -> "Validator":
    from jsonschema_rs import ReferencingError, ValidationError, validator_for

    try:
        return validator_for(msgspec.json.decode(encoded), offline=True, validate_formats=True)
    except ValidationError as error:
        hint = ""
        if error.instance_path[-1:] == ["type"]:
            hint = ". The types are object, array, string, number, integer, boolean and null."
        raise ValueError(f"this is not a JSON Schema: {_described(error)}{hint}") from None
    except ReferencingError as error:
        raise ValueError(f"this JSON Schema refers to something that is not inside it: {error}") from None
