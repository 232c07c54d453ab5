"""Render a run's report as one HTML file, and set up the templates that it shares with the dashboard."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import jinja2
from markupsafe import Markup
from msgspec.structs import asdict

from seatrial.core.errors import SeatrialError
from seatrial.core.evaluation import Evaluation
from seatrial.core.held_out import is_held_out
from seatrial.core.judgement import judgement_of
from seatrial.core.matching.patterns import same
from seatrial.core.score import check_label
from seatrial.core.text import brief, brief_pair, counted
from seatrial.report import blocks, links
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
from seatrial.report.view.events import style_of
from seatrial.report.view.excerpts import contrasted, excerpt, marks_in
from seatrial.report.view.sides import other_part
from seatrial.report.view.trial import TrialView
from seatrial.report.view.values import request_of, shown
from seatrial.store.store import Store
from seatrial.verdict.judge.judged import current_trial

TEMPLATES = Path(__file__).with_name("templates")
_BUILDERS = (
    attack_blocks,
    changes_table,
    classification_blocks,
    first_of,
    metrics_blocks,
    trials_table,
)
_OF_TRACES = (
    brief_pair,
    contrasted,
    excerpt,
    judgement_of,
    marks_in,
    other_part,
    request_of,
    same,
    shown,
    style_of,
)
_MOST_EXAMPLES = 10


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
    made.globals |= {each.__name__: each for each in _OF_TRACES}
    made.filters |= {
        "brief": brief,
        "check_label": check_label,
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


def html_report(
    evaluation: Evaluation, dashboard: Dashboard | None = None, store: Store | None = None
) -> str:
    """Return a self-contained page, which runs no script and fetches nothing. With `store`, it has traces."""
    template = environment(site=dashboard.address if dashboard else None).get_template("report.html")
    page = template.render(
        run=evaluation.run,
        heading=verdict_block(evaluation).headline,
        report=run_report(evaluation, "html"),
        addresses=dashboard.of_evaluation(evaluation) if dashboard else {},
        examples=list(_examples(evaluation, store)) if store else [],
    )
    return printable(page)


def with_code(message: str) -> Markup:
    """Escape a message, and set what it has between backticks as code."""
    parts = re.split("`([^`]+)`", message)
    return Markup().join(
        Markup("<code>%s</code>") % part if at % 2 else part for at, part in enumerate(parts)
    )


def _examples(evaluation: Evaluation, store: Store) -> Iterator[tuple[str, TrialView]]:
    """Yield the largest causes, each with one of its trials."""
    run = evaluation.run
    for number, cause in enumerate(evaluation.causes[:_MOST_EXAMPLES], 1):
        case, repeat = cause.example.case, cause.example.repeat
        if not is_held_out(case):
            with suppress(SeatrialError):  # A trace that cannot be read must not cost the run its report.
                trial = current_trial(store, run, store.trial(run.id, case, repeat))
                yield (
                    cause.summary,
                    TrialView(trial=trial, case=store.case_of(run.id, case), prefix=f"cause-{number}"),
                )


def stylesheet() -> Markup:
    return Markup(
        "".join((TEMPLATES / name).read_text(encoding="utf-8") for name in ("style.css", "trace.css"))
    )


def _line(words: str, most: int = 120) -> str:
    return printable(words, most)
