"""A refusal, as a page."""

from collections.abc import Sequence
from http import HTTPStatus

from starlette.requests import HTTPConnection
from starlette.responses import Response

from seatrial.core.errors import Problem
from seatrial.server.pages.rendering import render

_HEADINGS = {403: "Not allowed", 404: "Not found", 409: "Not possible now", 422: "That did not work"}


def error_page(connection: HTTPConnection, status: int, problems: Sequence[Problem]) -> Response:
    heading = _HEADINGS.get(status) or HTTPStatus(status).phrase.capitalize()
    return render(connection, "error.html", status, heading=heading, problems=problems)
