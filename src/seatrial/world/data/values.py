"""Typed values to JSON and back. Whatever msgspec supports works, and pydantic models too."""

from typing import Any

import msgspec

from seatrial.core.base import Json


def _is_model(kind: object) -> bool:
    return hasattr(kind, "model_validate")


def _dump_model(value: Any) -> Json:
    if not _is_model(type(value)):
        raise TypeError(f"a {type(value).__name__} cannot be written as JSON")
    return value.model_dump(mode="json", by_alias=True)


def _load_model(kind: Any, value: Json) -> Any:
    if not _is_model(kind):
        raise TypeError(f"a {kind.__name__} cannot be read from JSON")
    return kind.model_validate(value)


def _model_schema(kind: Any) -> dict[str, Json]:
    if not _is_model(kind):
        raise NotImplementedError
    return _inlined(kind.model_json_schema())


_encoder = msgspec.json.Encoder(enc_hook=_dump_model)


def to_json(value: object) -> Json:
    return msgspec.json.decode(_encoder.encode(value))


def from_json(value: Json, kind: Any) -> Any:
    """A fresh value of `kind`, from JSON or from anything with the same JSON. Raises `ValidationError`."""
    return msgspec.json.decode(_encoder.encode(value), type=kind, dec_hook=_load_model)


def schema_of(kind: Any) -> dict[str, Json]:
    """The JSON Schema of `kind`, with no `$ref`, which not every model provider follows."""
    return _inlined(msgspec.json.schema(kind, schema_hook=_model_schema))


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


def shape_of(schema: Json) -> Json:
    """`schema` without what leaves the form of the data alone, such as wording, defaults and bounds."""
    if not isinstance(schema, dict):
        return schema
    shape = {key: schema[key] for key in ("type", "format", "enum") if key in schema}
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            shape[key] = shape_of(schema[key])
    for key in ("anyOf", "prefixItems"):
        if key in schema:
            shape[key] = [shape_of(each) for each in schema[key]]
    if "properties" in schema:
        shape["properties"] = {name: shape_of(each) for name, each in schema["properties"].items()}
    return shape
