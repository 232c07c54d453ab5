"""Validate against users' JSON Schemas. Nothing is fetched, and a runaway `pattern` is stopped."""

from difflib import get_close_matches
from functools import lru_cache
from typing import TYPE_CHECKING

import msgspec

from seatrial.core.base import Json
from seatrial.core.matching.text import RunawayRegexError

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
_KEYWORDS = (*_OF_NAMED_SCHEMAS, *_OF_SCHEMAS, *_OF_VALUES)


def validate_schema(schema: dict[str, Json]) -> None:
    """Raises `ValueError` if `schema` is not a JSON Schema, or refers to anything outside itself."""
    _validator(msgspec.json.encode(schema))


def refuse_misspelt_keywords(schema: Json) -> None:
    """Raise `ValueError` for a likely typo. JSON Schema ignores unknown keywords, so `requird` checks nothing."""
    if isinstance(schema, list):
        for each in schema:
            refuse_misspelt_keywords(each)
    elif isinstance(schema, dict):
        for keyword, value in schema.items():
            if keyword in _OF_NAMED_SCHEMAS and isinstance(value, dict):
                refuse_misspelt_keywords(list(value.values()))
            elif keyword in _OF_SCHEMAS:
                refuse_misspelt_keywords(value)
            elif keyword not in _KEYWORDS and (meant := get_close_matches(keyword, _KEYWORDS, 1, 0.8)):
                raise ValueError(f"{keyword!r} is not a JSON Schema keyword. Did you mean {meant[0]!r}?")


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
