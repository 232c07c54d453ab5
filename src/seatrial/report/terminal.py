"""Print reports and tables with Rich, without reading users' text as markup."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from rich import box
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, ConsoleRenderable, Group, RenderHook, RenderResult
from rich.padding import Padding
from rich.segment import Segment
from rich.table import Table
from rich.text import Text

from seatrial.report import blocks
from seatrial.report.causes import Causes
from seatrial.report.format import IN_JSON, and_more, printable

STATUS_STYLES = {
    "ship": "green",
    "passed": "green",
    "review": "yellow",
    "accepted": "yellow",
    "errored": "yellow",
    "block": "red",
    "failed": "red",
}
_MOST_LINES = 20
_TONE_STYLES = STATUS_STYLES | {"baseline": "red", "candidate": "green", "tie": "dim", "strong": "bold"}


class _TrimLines(RenderHook):
    """Strip the trailing spaces that Rich pads tables with, which a log or a diff would keep."""

    def process_renderables(self, renderables: list[ConsoleRenderable]) -> list[ConsoleRenderable]:
        return [_Trimmed(Group(*renderables))]


@dataclass
class _Trimmed:
    content: ConsoleRenderable

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        text = "".join(segment.text for segment in console.render(self.content, options))
        yield Segment("\n".join(line.rstrip(" ") for line in text.split("\n")))


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Raise the error, since Rich would exit with 1, which means `block`."""
        raise BrokenPipeError


def open_console(*, stderr: bool = False) -> Console:
    console = _Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.push_render_hook(_TrimLines())
        if not os.environ.get("COLUMNS", "").isdigit():
            console.width = max(console.width, 140)  # CI logs are wider than rich's guess of 80
    return console


def print_blocks(console: Console, report: Iterable[blocks.Block]) -> None:
    """Print a report, with a blank line before each heading and before each table that has none."""
    previous = None
    for block in report:
        match block:
            case blocks.VerdictBlock():
                _print_verdict(console, block)
            case blocks.Heading(text):
                console.print()
                console.print(plain(text, "bold"))
            case blocks.Paragraph(text, quiet):
                console.print(plain(text, "dim" if quiet else ""))
            case blocks.Command(text):
                if not isinstance(previous, blocks.Command):
                    console.print()
                console.print(plain(text, "dim"), soft_wrap=True)
            case Causes():
                _print_causes(console, block)
            case blocks.Details():
                print_blocks(console, block.blocks)
            case blocks.Facts() | blocks.Table():
                if not isinstance(previous, blocks.Heading):
                    console.print()
                console.print(
                    fact_table(block.pairs) if isinstance(block, blocks.Facts) else _rich_table(block)
                )
        previous = block


def _print_verdict(console: Console, block: blocks.VerdictBlock) -> None:
    decision = block.verdict.decision
    console.print(
        Text(f" {block.verdict.word.upper()}{block.qualifier} ", f"bold reverse {STATUS_STYLES[decision]}"),
        plain(block.title),
    )
    for line in block.lines():
        text = (
            Text.assemble(status(line.decision), ": ", line.text) if line.decision else Text(line.text, "dim")
        )
        console.print(Padding(text, (0, 0, 0, 2 * line.depth), expand=False))


def _print_causes(console: Console, block: Causes) -> None:
    console.print()
    for line in block.lines:
        number = f"{line.number}. "
        for row in Text(str(line), "bold" if line.cause.new else "").wrap(
            console, console.width - len(number)
        ):
            row.rstrip()
            console.print(Text.assemble((number, "dim"), row))
            number = " " * len(number)
        console.print(Text(f"   {line.example}", "dim"), no_wrap=True, overflow="ellipsis")
    if block.more:
        console.print(block.more)


def _rich_table(block: blocks.Table) -> Table:
    made = table(*(">" * column.aligned_right + column.header for column in block.columns))
    made.collapse_padding = block.dense
    for row in block.rows:
        made.add_row(*(Text(cell.text, _TONE_STYLES.get(cell.tone, "")) for cell in row.cells))
    return made


def plain(text: str, style: str = "", *, most: int | None = None) -> Text:
    """Return users' text for printing, with no markup and with control characters spelled out."""
    return Text(printable(text, most), style)


def status(word: str | None) -> Text:
    """Return a status or a verdict in its colour."""
    return Text(word or "-", STATUS_STYLES.get(word or "", ""))


def table(*headers: str) -> Table:
    """Return an empty table. A header that starts with `>` is aligned right."""
    made = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, header_style="bold")
    for header in headers:
        right = header.startswith(">")
        made.add_column(header.removeprefix(">"), justify="right" if right else "left", overflow="fold")
    return made


def headless_table() -> Table:
    """Return an empty table of two columns with no header, for names and their values."""
    made = table("", "")
    made.show_header, made.box = False, None
    return made


def fact_table(facts: Iterable[tuple[str, str]]) -> Table:
    made = headless_table()
    for name, value in facts:
        made.add_row(Text(name, "bold"), plain(value))
    return made


def print_rows(console: Console, headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print any number of rows as a table, one line each. Rich's own tables take 0.3 ms a row."""
    cells = [[header.removeprefix(">") for header in headers]]
    cells += ([printable(cell, 100) for cell in row] for row in rows)
    columns = map(_padded, zip(*cells, strict=True), headers)
    head, *lines = ("   ".join(row) for row in zip(*columns, strict=True))
    console.print(head.rstrip(), style="bold", soft_wrap=True)
    console.print(
        ("-" if console.options.ascii_only else "─") * cell_len(head), no_wrap=True, overflow="crop"
    )
    console.file.writelines(f"{line.rstrip()}\n" for line in lines)


def _padded(column: Sequence[str], header: str) -> list[str]:
    widths = list(map(cell_len, column))
    widest = max(widths)
    gaps = zip(column, (" " * (widest - width) for width in widths), strict=True)
    return [gap + cell if header.startswith(">") else cell + gap for cell, gap in gaps]


def print_more(console: Console, count: int, where: str = IN_JSON) -> None:
    """Say that `count` items were cut from a list, if any were."""
    if count > 0:
        console.print(and_more(count, where))


def print_lines(*lines: str) -> None:
    if lines:
        open_console().out("\n".join(map(printable, lines)))


def first_lines(lines: Sequence[str]) -> list[str]:
    more = len(lines) - _MOST_LINES
    return [*lines[:_MOST_LINES], f"  {and_more(more)}"] if more > 0 else list(lines)


def named_counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.items())
