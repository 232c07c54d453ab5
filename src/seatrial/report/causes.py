"""Word a run's causes of failure, for every format."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from seatrial.core.cause import Cause
from seatrial.core.text import counted
from seatrial.report.format import printable

MOST_CAUSES = {"terminal": 5, "markdown": 15, "html": 50}


class CauseLine(NamedTuple):
    number: int
    """Its place among the run's causes, from 1, by which `show --cause` and the dashboard find its trials."""
    cause: Cause

    @property
    def cases(self) -> str:
        return counted(len(self.cause.cases), "case")

    @property
    def marks(self) -> list[str]:
        cause = self.cause
        marks = {"errored": cause.status == "errored", "unsafe": cause.safety, "new": cause.new}
        return [word for word, holds in (marks | {"seen before": cause.new is False}).items() if holds]

    @property
    def example(self) -> str:
        return f"{printable(self.cause.example.case, 40)}: {printable(self.cause.example.reason, 300)}"

    def __str__(self) -> str:
        marks = f" ({', '.join(self.marks)})" if self.marks else ""
        return f"{self.cases}: {printable(self.cause.summary, 200)}{marks}"


class Causes(NamedTuple):
    """The block that lists a run's causes."""

    run: str
    lines: list[CauseLine]
    more: str
    """Says what is left out, if anything is."""

    def as_text(self) -> Iterator[str]:
        for line in self.lines:
            yield from (f"{line.number}. {line}", f"   {line.example}")
        yield from filter(None, [self.more])


def causes_block(run: str, causes: Sequence[Cause], most: int) -> Causes:
    """List the largest causes. One that is unsafe or new is not crowded out by the baseline's usual failures."""
    lines = [CauseLine(number, cause) for number, cause in enumerate(causes, 1)]
    lines.sort(key=lambda each: (each.cause.new is False, not each.cause.safety))
    rest = {case for each in lines[most:] for case in each.cause.cases}
    more = f"and {counted(len(lines) - most, 'more cause')}, in {counted(len(rest), 'case')}" if rest else ""
    return Causes(run, sorted(lines[:most], key=lambda each: each.number), more)
