"""From a template to a response."""

from pathlib import Path
from typing import Annotated

from fastapi import Form
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, RedirectResponse

from seatrial.core.base import as_text
from seatrial.report.html import environment
from seatrial.server.pages.assets import asset

Field = Annotated[str, Form()]
Flag = Annotated[bool, Form()]

templates = environment(Path(__file__).with_name("templates"), site="")
templates.globals["asset"] = asset
templates.filters["as_text"] = as_text


def render(connection: HTTPConnection, template: str, /, status: int = 200, **values: object) -> HTMLResponse:
    # Jinja keeps the name `caller` for itself.
    user = getattr(connection.state, "caller", None)
    return HTMLResponse(templates.get_template(template).render(values, user=user), status)


def see(path: str) -> RedirectResponse:
    """The answer to a form, so that reloading does not send it again."""
    return RedirectResponse(path, 303)
