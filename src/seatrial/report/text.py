"""Terminal output in which users' text stays text, and the spelling of figures."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from rich import box
from rich.console import Console, ConsoleOptions, ConsoleRenderable, Group, RenderHook, RenderResult
from rich.segment import Segment
from rich.table import Table
from rich.text import Text

Block = Text | Table
"""A part of a report. Bold text is a heading."""

STATUS_STYLES = {
    "ship": "green",
    "passed": "green",
    "review": "yellow",
    "errored": "yellow",
    "block": "red",
    "failed": "red",
}
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class _TrimLines(RenderHook):
    """rich pads tables with spaces, which a log or a diff would keep."""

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
        """rich would exit with 1, which means `block`."""
        raise BrokenPipeError


def open_console(*, stderr: bool = False) -> Console:
    console = _Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.push_render_hook(_TrimLines())
        console.width = max(console.width, 140)  # CI logs are wider than rich's guess of 80
    return console


def print_blocks(console: Console, blocks: Iterable[Block]) -> None:
    """A blank line goes before each heading, and before each table that has none."""
    under_heading = False
    for block in blocks:
        if is_heading(block) or (isinstance(block, Table) and not under_heading):
            console.print()
        console.print(block)
        under_heading = is_heading(block)


def is_heading(block: Block) -> bool:
    return isinstance(block, Text) and block.style == "bold"


def plain(text: str, style: str = "", *, most: int | None = None) -> Text:
    """`text` with control characters spelled out; with `most`, on one line and cut to that length."""
    if most is not None:
        line = " ".join(text[: most * 20].split())
        text = line if len(line) <= most and len(text) <= most * 20 else f"{line[: most - 1]}…"
    return Text(_CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text), style)


def status(word: str | None) -> Text:
    return Text(word or "-", STATUS_STYLES.get(word or "", ""))


def table(*headers: str) -> Table:
    """A plain table. A header that starts with `>` is aligned right."""
    made = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, header_style="bold")
    for header in headers:
        right = header.startswith(">")
        made.add_column(header.removeprefix(">"), justify="right" if right else "left", overflow="fold")
    return made


def percent(share: float | None) -> str:
    return "unknown" if share is None else f"{share:.1%}"


def signed_points(difference: float) -> str:
    return f"{difference * 100:+.1f}"


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    size, sign = abs(amount), "-" * (amount < 0)
    if size >= 0.9995 or size == 0:
        return f"{sign}${size:,.2f}"
    digits = f"{float(f'{size:.3g}'):.12f}".rstrip("0").ljust(4, "0")
    return f"{sign}${digits}"


def duration(ms: float | None) -> str:
    if ms is None:
        return "unknown"
    return f"{ms / 1000:,.1f} s" if abs(ms) >= 1000 else f"{ms:.0f} ms" if abs(ms) >= 10 else f"{ms:.1f} ms"


def and_more(count: int, where: str = "--json lists them all") -> str:
    return f"and {count:,} more; {where}"
