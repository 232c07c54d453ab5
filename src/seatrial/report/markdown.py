"""A run's report in GitHub's Markdown, short enough for a comment."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from urllib.parse import quote

from seatrial.analysis.trials import worst_trials
from seatrial.core.evaluation import Evaluation
from seatrial.report.evaluation import FAILURE_HEADERS, failure_cells, more_failures, verdict_lines
from seatrial.report.format import printable
from seatrial.report.outline import Dashboard, Grid, Line, evidence, headline

MOST_BYTES = 60_000
"""GitHub takes 65,536 characters in a comment, and 1 MiB in a step's summary."""

_MOST_FAILURES = 50
_MOST_CHARACTERS = 1000
_SIGNS = {"ship": "✅", "review": "⚠️", "block": "⛔"}
# Words that GitHub and GitLab leave alone. An underscore inside a word is not emphasis.
_INERT = re.compile(
    r"""(?!.*(?i:www\.|gh-\d))[("']*(?:[^\W_]|(?<=[^\W_])_(?=[^\W_])|[-+.,;=?'")…]|(?<=\d)%)*:?"""
)


def markdown_report(evaluation: Evaluation, dashboard: Dashboard | None = None) -> str:
    """The verdict comes first, so what is cut to fit is the least of it."""
    kept, room = [], MOST_BYTES - 200
    for line in _lines(evaluation, dashboard):
        room -= len(line.encode()) + 1
        if room < 0:
            kept += ["", f"Cut to fit. For the rest: `seatrial show {evaluation.run.id}`"]
            break
        kept.append(line)
    return "\n".join(kept) + "\n"


def literal(text: str) -> str:
    """One line that stays text. Only a code span stops mentions and links, so other words go into one."""
    words = printable(text, most=_MOST_CHARACTERS).split(" ")
    runs = groupby(words, key=lambda word: bool(_INERT.fullmatch(word)))
    return " ".join(" ".join(run) if inert else _code(" ".join(run)) for inert, run in runs)


def _code(text: str) -> str:
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _link(label: str, address: str) -> str:
    return f"[{label}]({quote(address, safe=':/?&=%+[]')})"


def _lines(evaluation: Evaluation, dashboard: Dashboard | None) -> Iterator[str]:
    yield f"## {_SIGNS[evaluation.verdict.decision]} {literal(headline(evaluation))}"
    if dashboard:
        yield from ("", " · ".join(_link(*each) for each in dashboard.of_evaluation(evaluation).items()))
    yield ""
    for depth, line in verdict_lines(evaluation.verdict):
        yield f"{'  ' * (depth - 1)}- {literal(line.plain)}"
    for block in evidence(evaluation):
        yield ""
        if isinstance(block, Line):
            yield "### " * block.heading + literal(block.text)
        else:
            yield from _table(block._replace(rows=[list(map(literal, row)) for row in block.rows]))
    yield from _failures(evaluation, dashboard)


def _failures(evaluation: Evaluation, dashboard: Dashboard | None) -> Iterator[str]:
    run, worst = evaluation.run, worst_trials(evaluation.results)
    rows = []
    for result in worst[:_MOST_FAILURES]:
        case, status, why = (literal(cell.plain) for cell in failure_cells(result))
        if dashboard:
            status = _link(status, dashboard.of_trial(run.id, result.case, result.repeat))
        rows.append([case, status, why])
    if rows:
        yield ""
        yield from _table(Grid(list(FAILURE_HEADERS), [False] * len(FAILURE_HEADERS), rows))
    if len(worst) > len(rows):
        yield from ("", literal(more_failures(run, len(worst) - len(rows))))


def _table(grid: Grid) -> Iterator[str]:
    yield _row(map(literal, grid.headers))
    yield _row("--:" if right else "---" for right in grid.right)
    yield from map(_row, grid.rows)


def _row(cells: Iterable[str]) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"
