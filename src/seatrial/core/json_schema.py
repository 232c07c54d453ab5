"""Users' JSON Schemas. Nothing is fetched, and a runaway `pattern` is stopped."""

from functools import lru_cache
from typing import TYPE_CHECKING

import msgspec

from seatrial.core.base import Json
from seatrial.core.text import RunawayRegexError

if TYPE_CHECKING:
    from jsonschema_rs import ValidationError, Validator

_MESSAGE_LENGTH = 200


def validate_schema(schema: dict[str, Json]) -> None:
    """Raises `ValueError` if `schema` is not a JSON Schema, or refers to anything outside itself."""
    _validator(msgspec.json.encode(schema))


def schema_fault(schema: dict[str, Json], value: Json) -> str | None:
    """Where and how `value` breaks `schema`, or None. Raises `RunawayRegexError`."""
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
