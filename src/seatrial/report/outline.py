"""The terminal report's wording without its layout, for the formats that CI reads."""

from collections.abc import Iterator
from typing import NamedTuple

from rich.table import Table
from rich.text import Text

from seatrial.core.evaluation import Evaluation
from seatrial.report import links
from seatrial.report.evaluation import evaluation_title, evidence_blocks, verdict_lines
from seatrial.report.terminal import is_heading


class Grid(NamedTuple):
    headers: list[str]
    right: list[bool]
    """Whether each column is aligned right."""
    rows: list[list[str]]


class Line(NamedTuple):
    text: str
    heading: bool


class Dashboard(NamedTuple):
    """Where `seatrial serve` shows the same store."""

    address: str

    def of_evaluation(self, evaluation: Evaluation) -> dict[str, str]:
        found = {"Open the run": self.address + links.run(evaluation.run.id)}
        # A baseline from a file is not a run of the store.
        if (compared := evaluation.comparison) and "baseline_copy" not in evaluation.run.settings:
            found["Open the comparison"] = self.address + links.comparison(
                compared.baseline, compared.candidate
            )
        return found

    def of_trial(self, run: str, case: str, repeat: int) -> str:
        return self.address + links.trial(run, case, repeat)


def headline(evaluation: Evaluation) -> str:
    return f"{evaluation.verdict.decision.upper()}: {evaluation_title(evaluation.run)}"


def verdict_text(evaluation: Evaluation) -> str:
    lines = ("  " * depth + line.plain for depth, line in verdict_lines(evaluation.verdict))
    return "\n".join([headline(evaluation), *lines])


def evidence(evaluation: Evaluation) -> Iterator[Grid | Line]:
    for block in evidence_blocks(evaluation):
        yield Line(block.plain, is_heading(block)) if isinstance(block, Text) else _grid(block)


def _grid(table: Table) -> Grid:
    columns = table.columns
    return Grid(
        [str(column.header) for column in columns],
        [column.justify == "right" for column in columns],
        [list(map(str, row)) for row in zip(*(column.cells for column in columns), strict=True)],
    )
