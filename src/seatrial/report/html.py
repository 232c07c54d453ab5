"""Render a run's report as one HTML file, and set up the templates that it shares with the dashboard."""

import re
from pathlib import Path

import jinja2
from markupsafe import Markup
from msgspec.structs import asdict

from seatrial.core.evaluation import Evaluation
from seatrial.core.judgement import judgement_of
from seatrial.core.matching.patterns import same
from seatrial.core.text import brief, counted
from seatrial.report import blocks, excerpts, links
from seatrial.report.attacks import attack_blocks
from seatrial.report.causes import causes_block
from seatrial.report.evaluation import (
    changes_table,
    classification_blocks,
    metrics_blocks,
    run_report,
    trials_table,
    verdict_block,
)
from seatrial.report.format import (
    UNITS,
    dollars,
    duration,
    figure,
    first_of,
    percent,
    printable,
    signed_points,
    utc,
)
from seatrial.report.links import Dashboard

TEMPLATES = Path(__file__).with_name("templates")
_BUILDERS = (
    attack_blocks,
    changes_table,
    classification_blocks,
    first_of,
    metrics_blocks,
    trials_table,
)


def environment(*folders: Path, site: str | None = None) -> jinja2.Environment:
    """Return a Jinja environment that escapes every value. Links start with `site`; None disables them."""
    made = jinja2.Environment(
        loader=jinja2.FileSystemLoader([*folders, TEMPLATES]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    made.globals |= {"links": links, "site": site, "stylesheet": stylesheet, "UNITS": UNITS}
    made.globals |= {each.__name__: each for each in _BUILDERS}
    made.globals["causes_block"] = causes_block
    made.tests["a"] = lambda value, name: isinstance(value, getattr(blocks, name))
    made.globals |= {
        "excerpt": excerpts.excerpt,
        "contrasted": excerpts.contrasted,
        "judgement_of": judgement_of,
        "same": same,
    }
    made.filters |= {
        "brief": brief,
        "percent": percent,
        "points": signed_points,
        "dollars": dollars,
        "duration": duration,
        "counted": counted,
        "number": "{:,}".format,
        "figure": figure,
        "line": _line,
        "words": lambda name: name.replace("_", " "),
        "fields": asdict,
        "utc": utc,
        "with_code": with_code,
        "said": with_code,
    }
    return made


def html_report(evaluation: Evaluation, dashboard: Dashboard | None = None) -> str:
    """Return a self-contained page, which runs no script and fetches nothing."""
    template = environment(site=dashboard.address if dashboard else None).get_template("report.html")
    page = template.render(
        run=evaluation.run,
        heading=verdict_block(evaluation).headline,
        report=run_report(evaluation, "html"),
        addresses=dashboard.of_evaluation(evaluation) if dashboard else {},
    )
    return printable(page)


def with_code(message: str) -> Markup:
    """Escape a message, and set what it has between backticks as code."""
    parts = re.split("`([^`]+)`", message)
    return Markup().join(
        Markup("<code>%s</code>") % part if at % 2 else part for at, part in enumerate(parts)
    )


def stylesheet() -> Markup:
    return Markup((TEMPLATES / "style.css").read_text(encoding="utf-8"))


def _line(words: str, most: int = 120) -> str:
    return printable(words, most)
