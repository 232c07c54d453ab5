"""Render page templates, and serve the stylesheet and scripts."""

from importlib.resources import files
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Form, HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import FileResponse, HTMLResponse, RedirectResponse

from seatrial.authoring.editor.case_words import described, in_words, label_of
from seatrial.core.base import as_text, digest
from seatrial.report.html import TEMPLATES, environment, with_code
from seatrial.server.pages.forms import with_keys
from seatrial.server.pages.wording import in_page_words

router = APIRouter()

_FILES = {
    "style.css": TEMPLATES / "style.css",
    "trace.css": TEMPLATES / "trace.css",
    "plotly.js": Path(str(files("plotly")), "package_data", "plotly.min.js"),
    **{path.name: path for path in Path(__file__).with_name("static").iterdir()},
}


def asset(name: str) -> str:
    """Return a static file's URL. It changes with the file, so browsers may cache it."""
    stat = _FILES[name].stat()
    return f"/static/{name}?v={stat.st_mtime_ns:x}-{stat.st_size:x}"


@router.get("/static/{name}")
def static_file(name: str) -> FileResponse:
    if name not in _FILES:
        raise HTTPException(404, "There is no such file.")
    return FileResponse(_FILES[name], headers={"Cache-Control": "max-age=31536000, immutable"})


Field = Annotated[str, Form()]
Flag = Annotated[bool, Form()]

templates = environment(Path(__file__).with_name("templates"), site="")
templates.globals["asset"] = asset
templates.globals |= {each.__name__: each for each in (digest, described, in_words, label_of)}
templates.filters["label_of"] = label_of
templates.filters["as_text"] = as_text
templates.filters["said"] = lambda message: with_code(in_page_words(str(message)))


def render(connection: HTTPConnection, template: str, /, status: int = 200, **values: object) -> HTMLResponse:
    # Jinja keeps the name `caller` for itself.
    user = getattr(connection.state, "caller", None)
    return HTMLResponse(with_keys(templates.get_template(template).render(values, user=user)), status)


def redirect(path: str) -> RedirectResponse:
    """Redirect after a form is posted, so that reloading does not post it again."""
    return RedirectResponse(path, 303)
