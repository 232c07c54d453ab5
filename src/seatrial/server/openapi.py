"""Serve the OpenAPI document and its docs page. FastAPI describes the parameters, and msgspec the bodies."""

from collections.abc import Iterator
from importlib.resources import files
from typing import Any, Literal

import msgspec
from fastapi import APIRouter, FastAPI, Request
from fastapi.openapi.utils import get_openapi
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse, Response
from fastapi.routing import iter_route_contexts

from seatrial.core.base import Record, Spec
from seatrial.server.access import role_needed
from seatrial.server.errors import Refusal
from seatrial.server.feed import Progress
from seatrial.server.routing import TypedRoute
from seatrial.suites.schema import field_notes

router = APIRouter(include_in_schema=False)

_DESCRIPTION = """\
The same runs, verdicts and labels as the command line's. A list gives `items`, and a `next` to pass as `after`.

The WebSocket `/api/runs/{run}/live` sends a `Progress` at once and after each change, until the run ends."""

_PAGE = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Seatrial API</title>
<link rel="icon" href="data:,">
<link rel="stylesheet" href="/docs/swagger-ui.css">
<div id="api"></div>
<script src="/docs/swagger-ui-bundle.js"></script>
<script src="/docs/start.js"></script>
</html>
"""
_START = 'SwaggerUIBundle({url: "/openapi.json", dom_id: "#api", deepLinking: true, validatorUrl: null});'


@router.get("/openapi.json")
def openapi_document(request: Request) -> Response:
    app = request.app
    app.openapi_schema = app.openapi_schema or describe(app)
    return JSONResponse(app.openapi_schema)


@router.get("/docs")
def docs_page() -> Response:
    return HTMLResponse(_PAGE)


@router.get("/docs/{name}")
def docs_asset(name: Literal["swagger-ui.css", "swagger-ui-bundle.js", "start.js"]) -> Response:
    if name == "start.js":
        return Response(_START, media_type="text/javascript")
    return FileResponse(
        str(files("fastapi_offline") / "static" / name), headers={"cache-control": "max-age=3600"}
    )


def describe(app: FastAPI) -> dict[str, Any]:
    document = get_openapi(title=app.title, version=app.version, description=_DESCRIPTION, routes=app.routes)
    every = (each.original_route for each in iter_route_contexts(app.routes))
    routes = [each for each in every if isinstance(each, TypedRoute) and each.include_in_schema]
    named = (kind for route in routes for kind in (route.takes, route.gives) if kind not in (None, Response))
    kinds = list(dict.fromkeys([Refusal, Progress, *named]))
    found, components = msgspec.json.schema_components(kinds, ref_template="#/components/schemas/{name}")
    content = {
        kind: {"application/json": {"schema": schema}} for kind, schema in zip(kinds, found, strict=True)
    }
    refusal = {"description": "Refused, with the cause.", "content": content[Refusal]}
    for route in routes:
        for method in route.methods or ():
            operation = document["paths"][route.path_format][method.lower()]
            answer = operation["responses"][str(route.status_code)]
            if route.gives in content and route.status_code != 204:
                answer["content"] = content[route.gives]
            operation["responses"] = {str(route.status_code): answer, "4XX": refusal}
            if route.takes:
                operation["requestBody"] = {"required": route.needs_body, "content": content[route.takes]}
            needs = f"Needs the {role_needed(route.dependant)} role."
            operation["description"] = f"{operation.get('description', '')}\n\n{needs}".lstrip()
    _add_field_notes(components)
    bearer = {"type": "http", "scheme": "bearer", "description": "From `seatrial token create`."}
    document["components"] = {"schemas": components, "securitySchemes": {"token": bearer}}
    if app.state.site.sign_in:
        document["security"] = [{"token": []}]
    return document


def _add_field_notes(components: dict[str, Any]) -> None:
    """Add field docstrings as descriptions, since msgspec reads only a class's docstring."""
    classes = {(each.__name__, *each.__struct_encode_fields__): each for each in _subclasses(Record, Spec)}
    for schema in components.values():
        fields = schema.get("properties", {})
        if found := classes.get((schema["title"].partition("[")[0], *fields)):
            notes = field_notes(found)
            for name in notes.keys() & fields.keys():
                fields[name]["description"] = notes[name]


def _subclasses(*bases: type[msgspec.Struct]) -> Iterator[type[msgspec.Struct]]:
    for base in bases:
        yield base
        yield from _subclasses(*base.__subclasses__())
