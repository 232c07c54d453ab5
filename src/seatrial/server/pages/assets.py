"""The stylesheet and scripts. Each address changes with its file, so browsers may keep them."""

from importlib.resources import files
from pathlib import Path

from fastapi import APIRouter, HTTPException
from starlette.responses import FileResponse

from seatrial.report.html import TEMPLATES

router = APIRouter()

_FILES = {
    "style.css": TEMPLATES / "style.css",
    "plotly.js": Path(str(files("plotly")), "package_data", "plotly.min.js"),
    **{path.name: path for path in Path(__file__).with_name("static").iterdir()},
}


def asset(name: str) -> str:
    stat = _FILES[name].stat()
    return f"/static/{name}?v={stat.st_mtime_ns:x}-{stat.st_size:x}"


@router.get("/static/{name}")
def static_file(name: str) -> FileResponse:
    if name not in _FILES:
        raise HTTPException(404, "There is no such file.")
    return FileResponse(_FILES[name], headers={"Cache-Control": "max-age=31536000, immutable"})
