"""Users' JSON Schemas. Nothing is fetched, and a runaway `pattern` is stopped."""

from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

import msgspec

from seatrial.core.base import Json
from seatrial.core.errors import PlatformError
from seatrial.core.text import regex_finds

_MESSAGE_LENGTH = 200


def validate_schema(schema: dict[str, Json]) -> None:
    """Raises `ValueError` if `schema` is not a JSON Schema."""
    _validator(msgspec.json.encode(schema))


def schema_fault(schema: dict[str, Json], value: Json) -> str | None:
    """Where and how `value` breaks `schema`, or None. Raises `PlatformError` if that cannot be told."""
    from jsonschema.exceptions import best_match
    from referencing.exceptions import Unresolvable

    try:
        error = best_match(_validator(msgspec.json.encode(schema)).iter_errors(value))
    except Unresolvable as missing:
        raise PlatformError(f"the schema refers to {missing.ref!r}, which is not inside it") from None
    if error is None:
        return None
    message = error.message
    if len(message) > _MESSAGE_LENGTH:
        message = f"{message[: _MESSAGE_LENGTH // 2]}…{message[-_MESSAGE_LENGTH // 2 :]}"
    return f"at {error.json_path}, {message}"


@lru_cache(maxsize=1024)
def _validator(encoded: bytes) -> Any:
    from jsonschema import Draft202012Validator, SchemaError, validators
    from referencing import Registry

    schema = msgspec.json.decode(encoded)
    draft = validators.validator_for(schema, default=Draft202012Validator)
    try:
        draft.check_schema(schema)
    except SchemaError as error:
        raise ValueError(f"this is not a JSON Schema: at {error.json_path}, {error.message}") from None
    # Left in, it would make a `$ref` to the root go back to the draft's own, untimed, `pattern`.
    schema.pop("$schema", None)
    return _with_timed_patterns(draft)(schema, registry=Registry(), format_checker=draft.FORMAT_CHECKER)


@cache
def _with_timed_patterns(draft: Any) -> Any:
    from jsonschema import ValidationError, validators

    def pattern(_validator: Any, expression: str, value: Json, _schema: Json) -> Iterator[ValidationError]:
        if isinstance(value, str) and not regex_finds(expression, value):
            yield ValidationError(f"{value!r} does not match {expression!r}")

    return validators.extend(draft, {"pattern": pattern})  # type: ignore[no-untyped-call]
