"""The data rows of a table that was exported as a report or pasted from a chat."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

from seatrial.files.tables import GRID_SUFFIXES, Row, read_rows
from seatrial.files.text import refusal

_FENCE = re.compile(r"(`{3,}|~{3,})\w*")
_TOTAL = re.compile(
    r"(?:(?:grand |sub-? ?)?totals?|sum|summe|gesamt(?:summe)?|totale|totaal)(?: ?\(.*\))? ?:?", re.IGNORECASE
)
_FIGURE = re.compile(r"\W*(?:[A-Z]{3} ?)?[\d\W]*(?:[A-Z]{3}|records?|rows?)?\W*")


def data_rows(path: Path, known: Collection[str], sheet: str | None) -> Iterator[Row]:
    """Leaves out a Markdown fence. A totals row is refused, since a company may be called Total."""
    is_grid = path.suffix.lower() in GRID_SUFFIXES
    for row in read_rows(path, known=known, sheet=sheet):
        if is_grid and row.values:
            first, *others = row.values.values()
            if not others and _FENCE.fullmatch(first):
                continue
            if _TOTAL.fullmatch(first) and all(map(_FIGURE.fullmatch, others)):
                raise refusal(
                    path,
                    row.line,
                    f"The row {first!r} looks like a sum of the others. Remove it, with any footer below it. "
                    "If it is data, give the table as JSON Lines.",
                )
        yield row
