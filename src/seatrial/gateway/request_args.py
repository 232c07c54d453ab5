"""An HTTP request as the arguments of a tool call."""

from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import parse_qsl

from seatrial.core.base import Json
from seatrial.gateway.http import Exchange
from seatrial.providers.decoding import decode, decode_or_text, mapping

_READ_AS = {"integer": (int,), "number": (int, float), "boolean": (bool,)}


def arguments_of(exchange: Exchange, in_path: dict[str, str], parameters: dict[str, Json]) -> dict[str, Json]:
    """The path's, the body's and the query's together. Of two that disagree, the later is `query.NAME`."""
    properties = mapping(parameters.get("properties"))
    query = parse_qsl(exchange.query, keep_blank_values=True)
    parts = {
        "path": _fields(in_path.items(), properties),
        "body": _body(exchange, properties),
        "query": _fields(query, properties),
    }
    args: dict[str, Json] = {}
    for part, fields in parts.items():
        for name, value in fields.items():
            args[name if args.get(name, value) == value else f"{part}.{name}"] = value
    return args


def _body(exchange: Exchange, properties: dict[str, Json]) -> dict[str, Json]:
    if not exchange.body:
        return {}
    kind = exchange.headers.get("content-type", "")
    content = decode_or_text(exchange.body)
    if isinstance(content, dict):  # Whatever its label: urllib and curl call everything a form.
        return content
    if isinstance(content, str) and kind.lower().startswith("application/x-www-form-urlencoded"):
        return _fields(parse_qsl(content, keep_blank_values=True), properties)
    if kind.lower().startswith("multipart/form-data"):
        return _fields(_form_parts(kind, exchange.body), properties)
    return {"body": content}


def _form_parts(kind: str, body: bytes) -> Iterable[tuple[str, str]]:
    from email import message_from_bytes

    for part in message_from_bytes(f"Content-Type: {kind}\r\n\r\n".encode("latin-1") + body).walk():
        if isinstance(content := part.get_payload(decode=True), bytes):
            yield str(part.get_param("name", "body", "content-disposition")), content.decode(errors="replace")


def _fields(pairs: Iterable[tuple[str, str]], properties: dict[str, Json]) -> dict[str, Json]:
    """Text, unless the tool's schema asks for another type. A repeated name gives a list."""
    values: dict[str, list[str]] = {}
    for name, value in pairs:
        values.setdefault(name, []).append(value)
    fields: dict[str, Json] = {}
    for name, texts in values.items():
        schema = mapping(properties.get(name))
        if len(texts) > 1 or "array" in _types(schema):
            fields[name] = [_typed(each, mapping(schema.get("items"))) for each in texts]
        else:
            fields[name] = _typed(texts[0], schema)
    return fields


def _types(schema: dict[str, Json]) -> list[str]:
    named = schema.get("type", [])
    own = [named] if isinstance(named, str) else named
    return [*own, *(name for option in schema.get("anyOf", ()) for name in _types(mapping(option)))]


def _typed(text: str, schema: dict[str, Json]) -> Json:
    if wanted := [kind for name in _types(schema) for kind in _READ_AS.get(name, ())]:
        with suppress(ValueError):
            if type(value := decode(text.lower().encode())) in wanted:
                return value
    return text
