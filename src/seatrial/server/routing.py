"""Let FastAPI routes take and return msgspec types."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, get_type_hints

import msgspec
from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.routing import APIRoute

from seatrial.core.base import Record
from seatrial.core.errors import InputError
from seatrial.store import codec


def api_router(tag: str) -> APIRouter:
    """Return a router for plain functions. A parameter named `body` is read from JSON, and the result sent as JSON."""
    return APIRouter(prefix="/api", tags=[tag], route_class=TypedRoute)


class TypedRoute(APIRoute):
    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        hints = get_type_hints(endpoint, include_extras=True)
        self.takes, self.gives = hints.get("body"), hints["return"]
        self.needs_body = self.takes is not None and not _accepts(self.takes, b"{}")
        status = options.get("status_code") or (204 if self.gives is type(None) else 200)
        options |= {"response_model": None, "status_code": status, "operation_id": endpoint.__name__}
        super().__init__(path, _adapted(endpoint, self.takes, status), **options)


def in_full(value: Any) -> Any:
    """Convert records to dicts that include default values. Stored records omit them, but clients need them."""
    if isinstance(value, Record):
        config = value.__struct_config__
        names = zip(value.__struct_encode_fields__, msgspec.structs.astuple(value), strict=True)
        fields = {name: in_full(item) for name, item in names}
        return {config.tag_field: config.tag, **fields} if config.tag_field else fields
    if isinstance(value, list | tuple) and value and isinstance(value[0], Record):
        return [in_full(item) for item in value]
    if isinstance(value, dict) and isinstance(next(iter(value.values()), None), Record):
        return {key: in_full(item) for key, item in value.items()}
    return value


def _adapted(endpoint: Callable[..., Any], takes: Any, status: int) -> Callable[..., Response]:
    @wraps(endpoint)
    def adapted(**arguments: Any) -> Response:
        result = endpoint(**arguments)
        if isinstance(result, Response):
            return result
        if status == 204:
            return Response(status_code=status)
        return Response(codec.encode(in_full(result)), status, media_type="application/json")

    parameters = inspect.signature(endpoint, eval_str=True).parameters
    kept = [each.replace(kind=each.KEYWORD_ONLY) for each in parameters.values() if each.name != "body"]
    if takes:
        # Last, so that a caller's role is checked before their body is read.
        kept.append(
            inspect.Parameter("body", inspect.Parameter.KEYWORD_ONLY, default=Depends(_reader(takes)))
        )
    adapted.__signature__ = inspect.Signature(kept)  # type: ignore[attr-defined]
    return adapted


def _accepts(kind: Any, content: bytes) -> bool:
    try:
        msgspec.json.decode(content, type=kind)
    except msgspec.ValidationError:
        return False
    return True


def _reader(kind: Any) -> Callable[[Request], Any]:
    decoder = msgspec.json.Decoder(kind)

    async def read(request: Request) -> Any:
        content = await request.body()
        media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        if content and media_type != "application/json":
            raise HTTPException(415, "Send the body as JSON, with `Content-Type: application/json`.")
        try:
            return decoder.decode(content or b"{}")
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise InputError(f"The request's body is not as expected: {error}.") from None

    return read
