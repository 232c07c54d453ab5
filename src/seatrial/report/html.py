"""The templates that the dashboard and the single-file report share."""

from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

import jinja2
from markupsafe import Markup
from msgspec.structs import asdict

from seatrial.core.judgement import judgement_of
from seatrial.core.matching import same
from seatrial.core.text import brief, counted
from seatrial.report import comparison, excerpts, links, text

TEMPLATES = Path(__file__).with_name("templates")


def environment(*folders: Path, site: str | None = None) -> jinja2.Environment:
    """Escapes every value. Links start with `site`; with None, they are plain text."""
    made = jinja2.Environment(
        loader=jinja2.FileSystemLoader([*folders, TEMPLATES]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    made.globals |= {"links": links, "site": site, "stylesheet": stylesheet, "spell": comparison}
    made.globals |= {"excerpt": excerpts.excerpt, "judgement_of": judgement_of, "same": same}
    made.filters |= {
        "brief": brief,
        "percent": text.percent,
        "points": text.signed_points,
        "dollars": text.dollars,
        "duration": text.duration,
        "counted": counted,
        "number": "{:,}".format,
        "figure": _figure,
        "line": _line,
        "words": lambda name: name.replace("_", " "),
        "fields": asdict,
        "utc": _utc,
        "reach": _reach,
    }
    return made


def stylesheet() -> Markup:
    return Markup((TEMPLATES / "style.css").read_text(encoding="utf-8"))


def _figure(value: float | None, places: int = 2) -> str:
    return "unknown" if value is None else f"{value:,.{places}f}"


def _line(words: str, most: int = 120) -> str:
    return text.plain(words, most=most).plain


def _utc(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def _reach(values: Iterable[float | None]) -> float:
    """Half the width of an axis that is centred on zero and holds all of `values`."""
    return max((abs(value) for value in values if value), default=1.0) * 1.08
