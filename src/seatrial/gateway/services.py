"""Mock the HTTP services that an agent calls, at addresses from its variables or in its code."""

import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl, unquote

import msgspec

from seatrial.core.base import Json
from seatrial.core.errors import InputError
from seatrial.core.ports import ToolReply
from seatrial.core.tools import PATH_PARAMETER, Origin, Tool, is_address, parse_origin, parse_route
from seatrial.gateway.http import MAX_BODY, Exchange
from seatrial.gateway.recorder import TrialRecorder
from seatrial.gateway.tools import call_tool
from seatrial.providers.decoding import decode, decode_or_text, mapping

if TYPE_CHECKING:
    from seatrial.gateway.passthrough import Passthrough

_ADDRESS = re.compile(r"/services/(\w+)(.*)")
_ERROR_STATUS = re.compile(r"[45]\d\d\b")
_RETRY_AFTER = re.compile(r"Retry after (\d+(?:\.\d+)?) s")
_LEAVES_ITS_SEGMENT = re.compile(r"(^|[/\\])\.\.?($|[/\\;])")
_READ_AS = {"integer": (int,), "number": (int, float), "boolean": (bool,)}


class _Route:
    def __init__(self, name: str, route: str) -> None:
        self.name = name
        self.method, self.service, path = parse_route(route)
        self.origin = parse_origin(self.service) if is_address(self.service) else None
        start = self.service if self.origin else ""
        pieces = PATH_PARAMETER.split(start + path.rstrip("/"))
        self._parameters = pieces[1::2]
        self._pattern = re.compile("([^/]+)".join(map(re.escape, pieces[::2])))
        self.shape = (self.method, "" if start else self.service, self._pattern.pattern)
        self.precedence = (len(self._parameters), -len("".join(pieces[::2])))

    def match(self, method: str, service: Origin | str | None, path: str) -> dict[str, str] | None:
        """`service` is None where the request does not say which variable it was for."""
        is_ours = isinstance(service, Origin) if self.origin else service in (None, self.service)
        if method != self.method or not is_ours:
            return None
        # Escapes are undone, except a slash's, which would split its segment in two.
        plain = "/".join(unquote(each).replace("%", "%25").replace("/", "%2F") for each in path.split("/"))
        found = self._pattern.fullmatch(f"{service if self.origin else ''}{plain.rstrip('/')}")
        return dict(zip(self._parameters, map(unquote, found.groups()), strict=True)) if found else None


class Services:
    """Serve tools by their `route`. Raises `InputError` for routes that cannot be told apart, or a missing key."""

    def __init__(self, tools: Mapping[str, Tool], environ: Mapping[str, str]) -> None:
        self._tools = tools
        routes = [_Route(name, tool.route) for name, tool in tools.items() if tool.route]
        self._routes = sorted(routes, key=lambda route: route.precedence)
        self.variables = {each.service: f"/services/{each.service}" for each in routes if not each.origin}
        self.origins = list(dict.fromkeys(each.origin for each in routes if each.origin))
        firsts: dict[object, str] = {}
        for route in routes:
            if (first := firsts.setdefault(route.shape, route.name)) != route.name:
                raise InputError(f"The tools {first!r} and {route.name!r} have one route. Remove one.")
        self._passthrough: Passthrough | None = None
        if approved := {name: tool.forward_to for name, tool in tools.items() if tool.forward_to}:
            from seatrial.gateway import passthrough

            self._passthrough = passthrough.Passthrough(approved, environ)

    async def close(self) -> None:
        if self._passthrough:
            await self._passthrough.close()

    async def __call__(self, exchange: Exchange, recorder: TrialRecorder) -> None:
        # A client that joins "/orders" to its base address drops the part that names the service.
        addressed = _ADDRESS.fullmatch(exchange.path)
        variable, path = (None, exchange.path)
        if addressed and addressed[1] in self.variables:
            variable, path = addressed.groups()
        await self._answer(exchange, recorder, variable, path)

    def has_route(self, exchange: Exchange, origin: Origin) -> bool:
        return bool(self._matches(exchange.method, origin, exchange.path))

    async def serve_address(self, exchange: Exchange, recorder: TrialRecorder, origin: Origin) -> None:
        await self._answer(exchange, recorder, origin, exchange.path)

    def _matches(
        self, method: str, service: Origin | str | None, path: str
    ) -> list[tuple[_Route, dict[str, str]]]:
        found = ((route, route.match(method, service, path)) for route in self._routes)
        return [(route, in_path) for route, in_path in found if in_path is not None]

    async def _answer(
        self, exchange: Exchange, recorder: TrialRecorder, service: Origin | str | None, path: str
    ) -> None:
        path = re.sub("^/*", "/", path)
        matches = self._matches(exchange.method, service, path)
        is_unclear = service is None and len({route.service for route, _ in matches}) > 1
        if not matches or is_unclear or _LEAVES_ITS_SEGMENT.search(unquote(path)):
            name = f"{exchange.method} {'$' * isinstance(service, str)}{service or ''}{path}"
            arguments = msgspec.json.encode(arguments_of(exchange, {}, {}))
            reply = await call_tool(recorder, name, arguments, f"The suite has no route for {name}.")
            await _send(exchange, reply, 200)
        else:
            await self._serve(matches[0][0].name, matches[0][1], path, exchange, recorder)

    async def _serve(
        self, name: str, in_path: dict[str, str], path: str, exchange: Exchange, recorder: TrialRecorder
    ) -> None:
        tool = recorder.case.tools.get(name) or self._tools[name]
        parameters = next((each.parameters for each in recorder.toolbox.schemas if each.name == name), {})
        arguments = msgspec.json.encode(arguments_of(exchange, in_path, parameters))
        problem = f"The body is larger than {MAX_BODY >> 20} MB." if exchange.too_large else None
        if tool.forward_to and any("/" in value or "\\" in value for value in in_path.values()):
            problem = "403 An escaped slash could lead off the approved path."
        if tool.forward_to and self._passthrough and not problem:
            await self._passthrough.forward(name, path, arguments, exchange, recorder)
        else:
            status = (tool if tool.route else self._tools[name]).status
            await _send(exchange, await call_tool(recorder, name, arguments, problem), status)


async def _send(exchange: Exchange, reply: ToolReply, status: int) -> None:
    headers = {"content-type": "application/json"}
    if reply.error is not None:
        stated = _ERROR_STATUS.match(reply.error)
        status = int(stated[0]) if stated else 400 if reply.declared else 404
        body = msgspec.json.encode({"error": reply.error})
        if wait := _RETRY_AFTER.search(reply.error):
            headers["retry-after"] = str(math.ceil(float(wait[1])))
    elif isinstance(reply.result, str):
        body = reply.result.encode()
        headers = headers if reply.fault == "malformed" else {"content-type": "text/plain; charset=utf-8"}
    else:
        body = msgspec.json.encode(reply.result)
    await exchange.send(status, b"" if status == 204 or exchange.method == "HEAD" else body, headers)


def arguments_of(exchange: Exchange, in_path: dict[str, str], parameters: dict[str, Json]) -> dict[str, Json]:
    """Merge the path's, body's and query's fields. Of two that disagree, the later is `query.NAME`."""
    properties = mapping(parameters.get("properties"))
    query = parse_qsl(exchange.query, keep_blank_values=True)
    parts = {
        "path": _fields(in_path.items(), properties),
        "body": _body(exchange, properties),
        "query": _fields(query, properties),
    }
    if exchange.origin and (target := exchange.headers.get("x-amz-target")):
        # Such an AWS service has one path for all operations. Its older ones send this very field.
        parts["header"] = {"Action": target.rpartition(".")[2]}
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
    """Read values as text, unless the tool's schema asks for another type. A repeated name gives a list."""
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
