"""The parts of a report, independent of its format.

Blocks hold plain text and no markup. Each renderer escapes it, so users' text stays text in every format.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from seatrial.core.text import some_of
from seatrial.core.verdict import Verdict
from seatrial.report.causes import Causes
from seatrial.report.format import acceptance_text, printable

T = TypeVar("T")

Format = Literal["terminal", "markdown", "html"]
"""What the blocks are for. HTML has room for more rows, for charts and for notes under a cell's text."""

_HTML_WIDTH = 120
_SHOWN_BY_CAUSES = ("min_correctness", "min_safety")


class Heading(NamedTuple):
    text: str


class Paragraph(NamedTuple):
    text: str
    quiet: bool = False


class Command(NamedTuple):
    """A hint that ends in a command to copy, so it is never wrapped."""

    text: str


class Facts(NamedTuple):
    """A list of names and their values."""

    pairs: Sequence[tuple[str, str]]


class VerdictLine(NamedTuple):
    depth: int
    """1 for a reason or a note, 2 for a reason's details."""
    text: str
    decision: str | None = None
    """Set on the reasons that decided the verdict, and shown before their text."""

    def __str__(self) -> str:
        return f"{self.decision}: {self.text}" if self.decision else self.text


class VerdictBlock(NamedTuple):
    verdict: Verdict
    title: str
    run: str
    """The id of the run that has the cases which the reasons name."""
    explained: Collection[str] = ()
    """The cases that the causes below account for. A threshold that they miss does not list them again."""

    @property
    def headline(self) -> str:
        return f"{self.verdict.word.upper()}{self.qualifier}: {self.title}"

    @property
    def qualifier(self) -> str:
        return " (accepted)" if self.verdict.accepted else ""

    def lines(self) -> Iterator[VerdictLine]:
        """Yield the deciding reasons with their details, then the other reasons and the notes."""
        verdict, others = self.verdict, []
        if acceptance := verdict.accepted:
            yield VerdictLine(1, acceptance_text(acceptance, self.run), "accepted")
            yield from (VerdictLine(2, printable(f"Waived: {each.message}")) for each in acceptance.waived)
        for reason in verdict.reasons:
            if reason.decision != verdict.decision:
                others.append(f"It would also need review: {reason.message}")
                continue
            yield VerdictLine(1, printable(reason.message), None if verdict.is_partial else reason.decision)
            is_listed = reason.code not in _SHOWN_BY_CAUSES or any(
                each not in self.explained for each in reason.cases
            )
            for detail in (is_listed and reason.cases and f"Cases: {some_of(reason.cases)}", reason.settle):
                if detail:
                    yield VerdictLine(2, printable(detail))
        for note in (*others, *verdict.notes):
            yield VerdictLine(1, printable(f"note: {note}"))

    def as_text(self) -> str:
        return "\n".join([self.headline, *("  " * line.depth + str(line) for line in self.lines())])


class Bar(NamedTuple):
    """A chart of trials by status."""

    passed: int
    failed: int
    errored: int


class Interval(NamedTuple):
    """A chart of a change and its interval, on an axis from `-reach` to `reach`."""

    value: float
    low: float | None
    high: float | None
    reach: float


class Cell(NamedTuple):
    text: str = ""
    tone: str = ""
    """A status, a verdict, a comparison's winner, or `strong`. The renderer picks the colour."""
    note: str = ""
    """Small print under the text. Only HTML shows it."""
    detail: Bar | Interval | Sequence[tuple[str, int]] | None = None
    """A chart, or names with their counts, which HTML shows in place of the text."""
    link: str = ""
    """The dashboard's list of the trials that it counts. Each name in `detail` narrows that to a given label."""


class Column(NamedTuple, Generic[T]):
    header: str
    cell: Callable[[T], Cell | str]
    kind: Literal["text", "name", "metric", "long", "status", "number", "change", "chart"] = "number"
    width: int | None = None
    """Longer text is cut to this many characters, on one line. HTML allows at least 120."""
    minor: bool = False
    """HTML leaves it out on a narrow screen."""
    shown: bool = True

    @property
    def aligned_right(self) -> bool:
        return self.kind in ("number", "change")


class CaseLink(NamedTuple):
    """The dashboard page of a case in a run. With `baseline`, the two runs' trials side by side."""

    run: str
    case: str
    repeat: int | None = None
    baseline: str | None = None


class Row(NamedTuple):
    cells: list[Cell]
    link: CaseLink | None


class Table(NamedTuple):
    label: str
    """Its name for screen readers."""
    columns: list[Column[Any]]
    rows: list[Row]
    dense: bool = False
    """It has so many columns that a terminal sets them closer together."""


class Details(NamedTuple):
    """A part that a reader opens only if they want it."""

    title: str
    blocks: Sequence["Block"]


Block = VerdictBlock | Heading | Paragraph | Command | Facts | Table | Causes | Details


def tabulate(
    label: str,
    items: Iterable[T],
    columns: Sequence[Column[T]],
    form: Format,
    link: Callable[[T], CaseLink] | None = None,
) -> Table:
    """Build a table with a row for each item. Control characters in the cells are spelled out."""
    shown = [column for column in columns if column.shown]
    rows = [Row([_cell(each, item, form) for each in shown], link(item) if link else None) for item in items]
    return Table(label, shown, rows)


def _cell(column: Column[T], item: T, form: Format) -> Cell:
    value = column.cell(item)
    cell = Cell(value) if isinstance(value, str) else value
    width = max(column.width or 0, _HTML_WIDTH) if form == "html" else column.width
    return cell._replace(text=printable(cell.text, width))
