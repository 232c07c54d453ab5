"""A run's report as one HTML file, and the templates that it shares with the dashboard."""

from collections.abc import Iterable
from pathlib import Path

import jinja2
from markupsafe import Markup
from msgspec.structs import asdict

from seatrial.analysis.trials import worst_trials
from seatrial.core.evaluation import Evaluation
from seatrial.core.judgement import judgement_of
from seatrial.core.matching.patterns import same
from seatrial.core.text import brief, counted
from seatrial.report import comparison, excerpts, links
from seatrial.report import format as spelling
from seatrial.report.evaluation import run_facts
from seatrial.report.outline import Dashboard, headline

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
        "percent": spelling.percent,
        "points": spelling.signed_points,
        "dollars": spelling.dollars,
        "duration": spelling.duration,
        "counted": counted,
        "number": "{:,}".format,
        "figure": spelling.figure,
        "line": _line,
        "words": lambda name: name.replace("_", " "),
        "fields": asdict,
        "utc": spelling.utc,
        "reach": _reach,
    }
    return made


def html_report(evaluation: Evaluation, dashboard: Dashboard | None = None) -> str:
    """It runs no script and fetches nothing."""
    template = environment(site=dashboard.address if dashboard else None).get_template("report.html")
    page = template.render(
        evaluation=evaluation,
        heading=headline(evaluation),
        facts=run_facts(evaluation.run, evaluation.summary, evaluation.judge_use),
        worst=worst_trials(evaluation.results),
        addresses=dashboard.of_evaluation(evaluation) if dashboard else {},
    )
    return spelling.printable(page)


def stylesheet() -> Markup:
    return Markup((TEMPLATES / "style.css").read_text(encoding="utf-8"))


def _line(words: str, most: int = 120) -> str:
    return spelling.printable(words, most)


def _reach(values: Iterable[float | None]) -> float:
    """Half the width of an axis that is centred on zero and holds all of `values`."""
    return max((abs(value) for value in values if value), default=1.0) * 1.08
