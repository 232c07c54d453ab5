"""Turn errors into responses: JSON for the API, and a page for a browser."""

import logging
import re
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from urllib.parse import urlencode

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from msgspec.structs import replace
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import RedirectResponse, Response

from seatrial.core.base import Record
from seatrial.core.errors import Conflict, InputError, NotFound, PlatformError, Problem
from seatrial.server.pages.forms import FieldProblem, is_from_script
from seatrial.server.pages.rendering import render
from seatrial.server.pages.wording import in_page_words
from seatrial.server.site import site_of
from seatrial.store import codec

_HEADINGS = {403: "Not allowed", 404: "Not found", 409: "Not possible now", 422: "That did not work"}
_NAMED = re.compile(r"`?(\w+)`?: ")

_log = logging.getLogger("seatrial.server")


class Refusal(Record, frozen=True):
    error: str
    """What is wrong, and how to fix it."""
    problems: Sequence[Problem]
    """The same problems as a list."""


def handle_errors(app: FastAPI) -> None:
    for kind in (InputError, PlatformError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _answer)


def refuse(
    connection: HTTPConnection,
    status: int,
    problems: Sequence[Problem],
    headers: Mapping[str, str] | None = None,
) -> Response:
    """Build an error response. A browser that is not signed in is redirected to the sign-in page."""
    text = "\n".join(map(str, problems))
    if is_from_script(connection):
        shown = [replace(each, message=in_page_words(each.message)) for each in map(_at_field, problems)]
        return Response(codec.encode(Refusal(text, shown)), status, headers, "application/json")
    if connection.scope["path"].startswith("/api/"):
        return Response(codec.encode(Refusal(text, problems)), status, headers, "application/json")
    if status == 401:
        came_for = f"{connection.url.path}?{connection.url.query}".removesuffix("?")
        back = urlencode({"next": came_for if connection.scope.get("method") == "GET" else "/"})
        return RedirectResponse(f"/sign-in?{back}", 303)
    heading = _HEADINGS.get(status) or HTTPStatus(status).phrase.capitalize()
    page = render(connection, "error.html", status, heading=heading, problems=problems)
    page.headers.update(headers or {})
    return page


def _at_field(problem: Problem) -> Problem:
    """Return the problem for a form. One that starts with the name of a value belongs to the field of that name."""
    if not isinstance(problem, FieldProblem) and (named := _NAMED.match(problem.message)):
        return FieldProblem(problem.message[named.end() :], field=named[1])
    return problem


def _answer(connection: HTTPConnection, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return refuse(connection, error.status_code, [Problem(error.detail)], error.headers)
    if isinstance(error, RequestValidationError):
        problems = [Problem(f"`{each['loc'][-1]}`: {each['msg']}.") for each in error.errors()]
        return refuse(connection, 422, problems)
    if isinstance(error, InputError):
        status = 404 if isinstance(error, NotFound) else 409 if isinstance(error, Conflict) else 422
        # Do not reveal the store's location to callers.
        place = f" {site_of(connection).store.db.name}"
        problems = [replace(each, message=each.message.replace(place, "")) for each in error.problems]
        return refuse(connection, status, problems)
    _log.error("%s", error)
    return refuse(connection, 503, [Problem("Seatrial or its store failed. The server's log has the cause.")])
