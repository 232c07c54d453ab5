"""Render a run's report in GitHub's Markdown, short enough for a comment."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from urllib.parse import quote

from seatrial.core.evaluation import Evaluation
from seatrial.report import links
from seatrial.report.blocks import Block, Command, Details, Facts, Heading, Paragraph, Table, VerdictBlock
from seatrial.report.causes import Causes
from seatrial.report.evaluation import run_report
from seatrial.report.format import printable
from seatrial.report.links import Dashboard

MOST_BYTES = 60_000
"""GitHub takes 65,536 characters in a comment, and 1 MiB in a step's summary."""

_MOST_CHARACTERS = 1000
_END = "</details>"
_SIGNS = {"ship": "✅", "review": "⚠️", "block": "⛔"}
# Words that GitHub and GitLab leave alone. An underscore inside a word is not emphasis.
_INERT = re.compile(
    r"""(?!.*(?i:www\.|gh-\d))[("']*(?:[^\W_]|(?<=[^\W_])_(?=[^\W_])|[-+.,;=?'")…]|(?<=\d)%)*:?"""
)


def markdown_report(
    evaluation: Evaluation, dashboard: Dashboard | None = None, *, accept_hint: bool = True
) -> str:
    """Return the report, cut to `MOST_BYTES`. The verdict comes first, so it is never what is cut."""
    kept: list[str] = []
    room = MOST_BYTES - 200
    for line in _lines(evaluation, dashboard, accept_hint):
        room -= len(line.encode()) + 1
        if room < 0:
            kept += ["", _END] if any(each.startswith("<details>") for each in kept) else []
            kept += ["", f"Cut to fit. For the rest: `seatrial show {evaluation.run.id} --details`"]
            break
        kept.append(line)
    return "\n".join(kept) + "\n"


def literal(text: str) -> str:
    """Escape text as one line of Markdown.

    Only a code span stops mentions and links, so any word that could be markup goes into one.
    """
    words = printable(text, most=_MOST_CHARACTERS).split(" ")
    runs = groupby(words, key=lambda word: bool(_INERT.fullmatch(word)))
    return " ".join(" ".join(run) if inert else _code(" ".join(run)) for inert, run in runs)


def _code(text: str) -> str:
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _link(label: str, address: str) -> str:
    return f"[{label}]({quote(address, safe=':/?&=%+[]')})"


def _lines(evaluation: Evaluation, dashboard: Dashboard | None, accept_hint: bool) -> Iterator[str]:
    verdict, *rest = run_report(evaluation, "markdown", accept_hint=accept_hint)
    assert isinstance(verdict, VerdictBlock)
    yield from _verdict(verdict, dashboard.of_evaluation(evaluation) if dashboard else {})
    # The details are the first to be cut, so they go last.
    yield from _blocks(sorted(rest, key=lambda block: isinstance(block, Details)), dashboard)


def _blocks(report: Iterable[Block], dashboard: Dashboard | None) -> Iterator[str]:
    for block in report:
        match block:
            case Causes():
                yield from _causes(block, dashboard)
            case Details(title, inside):
                yield from ("", f"<details><summary>{title}</summary>", *_blocks(inside, dashboard), "", _END)
            case Heading(text):
                yield from ("", f"### {literal(printable(text))}")
            case Paragraph(text) | Command(text):
                yield from ("", literal(printable(text)))
            case Facts(pairs):
                yield from ("", _row(["", ""]), _row(["---", "---"]))
                yield from (_row(literal(printable(text)) for text in pair) for pair in pairs)
            case Table():
                yield from ("", *_table(block, dashboard))


def _verdict(block: VerdictBlock, addresses: dict[str, str]) -> Iterator[str]:
    yield f"## {_SIGNS[block.verdict.decision]} {literal(block.headline)}"
    if addresses:
        yield from ("", " · ".join(_link(*each) for each in addresses.items()))
    yield ""
    for line in block.lines():
        yield f"{'  ' * (line.depth - 1)}- {literal(str(line))}"


def _causes(block: Causes, dashboard: Dashboard | None) -> Iterator[str]:
    yield from ("", "### Causes", "")
    for line in block.lines:
        address = dashboard and dashboard.address + links.cause(block.run, line.number)
        cases = _link(line.cases, address) if address else line.cases
        marks = f" ({', '.join(line.marks)})" if line.marks else ""
        yield from (
            f"- **{cases}**: {literal(line.cause.summary.replace('`', ''))}{marks}",
            f"  - {literal(line.example)}",
        )
    if block.more:
        yield f"- {block.more}"


def _table(table: Table, dashboard: Dashboard | None) -> Iterator[str]:
    """A row's link goes on its status, so that no link's label is a user's text."""
    yield _row(literal(column.header) for column in table.columns)
    yield _row("--:" if column.aligned_right else "---" for column in table.columns)
    for row in table.rows:
        address = dashboard.of_case(row.link) if dashboard and row.link else None
        yield _row(
            _link(literal(cell.text), address) if address and column.kind == "status" else literal(cell.text)
            for column, cell in zip(table.columns, row.cells, strict=True)
        )


def _row(cells: Iterable[str]) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"
