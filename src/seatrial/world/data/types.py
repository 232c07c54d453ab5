"""Convert between JSON and the types in users' annotations, and describe those in JSON Schema.

Every type that msgspec supports works, and so do pydantic models and unions of any of them.
"""

from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import msgspec

from seatrial.core.base import Json


class _Union(type):
    """Stands for a union that msgspec refuses, such as one of two dataclasses, or of a date and text."""

    members: tuple[Any, ...]

    def __instancecheck__(cls, value: object) -> bool:
        return True  # msgspec checks what `read` returns.

    def read(cls, value: Json) -> Any:
        """Convert to the first member that fits and loses no field, or else to the first that fits."""
        fitting, problems = [], []
        for member in cls.members:
            try:
                fitting.append(from_json(value, member))
            except msgspec.ValidationError as error:
                problems.append(str(error))
        if not fitting:
            raise ValueError(f"It fits no type of the union: {'; '.join(dict.fromkeys(problems))}")
        return next((each for each in fitting if _keeps_fields(value, to_json(each))), fitting[0])


def _keeps_fields(given: Json, read: Json) -> bool:
    if isinstance(given, dict) and isinstance(read, dict):
        return all(name in read and _keeps_fields(value, read[name]) for name, value in given.items())
    return not isinstance(given, list) or not isinstance(read, list) or all(map(_keeps_fields, given, read))


def readable(kind: Any) -> Any:
    """Return `kind` with stand-ins for the unions that msgspec refuses."""
    try:
        msgspec.json.Decoder(kind)
    except TypeError:
        origin, inside = get_origin(kind), get_args(kind)
        if origin is None:
            raise
        if origin is Annotated:
            return Annotated[readable(inside[0]), *inside[1:]]
        members = tuple(each if each is ... else readable(each) for each in inside)
        return _Union("Union", (), {"members": members}) if origin in (Union, UnionType) else origin[members]
    return kind


def _is_model(kind: object) -> bool:
    return hasattr(kind, "model_validate")


def _dump_model(value: Any) -> Json:
    if not _is_model(type(value)):
        raise TypeError(f"a {type(value).__name__} cannot be written as JSON")
    return value.model_dump(mode="json", by_alias=True)


def _load(kind: Any, value: Json) -> Any:
    if isinstance(kind, _Union):
        return kind.read(value)
    if not _is_model(kind):
        raise TypeError(f"a {kind.__name__} cannot be read from JSON")
    return kind.model_validate(value)


def schema_hook(kind: Any) -> dict[str, Json]:
    if isinstance(kind, _Union):
        return {"anyOf": [schema_of(each) for each in kind.members]}
    if not _is_model(kind):
        raise NotImplementedError
    return _inlined(kind.model_json_schema())


_encoder = msgspec.json.Encoder(enc_hook=_dump_model)


def to_json(value: object) -> Json:
    return msgspec.json.decode(_encoder.encode(value))


def from_json(value: Json, kind: Any, *, strict: bool = True) -> Any:
    """Convert JSON, or anything that encodes as JSON, to a new `kind`. Raises `ValidationError`."""
    return msgspec.json.decode(_encoder.encode(value), type=kind, dec_hook=_load, strict=strict)


def schema_of(kind: Any) -> dict[str, Json]:
    """Return the JSON Schema of `kind` without `$ref`, which not every model provider follows."""
    return _inlined(msgspec.json.schema(kind, schema_hook=schema_hook))


def _inlined(schema: dict[str, Json]) -> dict[str, Json]:
    definitions = schema.pop("$defs", {})

    def expand(node: Json, inside: tuple[str, ...]) -> Json:
        if isinstance(node, list):
            return [expand(each, inside) for each in node]
        if not isinstance(node, dict):
            return node
        rest = {key: expand(value, inside) for key, value in node.items() if key != "$ref"}
        if "$ref" not in node:
            return rest
        name = node["$ref"].rpartition("/")[2]
        return rest if name in inside else expand(definitions[name], (*inside, name)) | rest

    return dict(expand(schema, ()))
