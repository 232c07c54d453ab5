"""Print the results of the `graph` commands."""

from collections.abc import Sequence

from seatrial.core.base import as_text
from seatrial.core.text import counted, some_of
from seatrial.crm.ingest import Ingested
from seatrial.crm.reading import DoubtfulMerge, Traced
from seatrial.report.format import printable
from seatrial.report.terminal import first_lines, named_counts, print_lines


def print_ingested(result: Ingested) -> None:
    print_lines(
        *first_lines([str(note) for note in result.notes]),
        f"Records: {result.added:,} added, {result.updated:,} updated, {result.unchanged:,} unchanged.",
        f"Graph: {named_counts(result.nodes)}.",
    )
    if result.doubts:
        print_lines(
            f"Left {counted(result.doubts, 'doubtful merge')} unmade; `seatrial graph doubts` lists them."
        )


def print_doubts(doubts: Sequence[DoubtfulMerge]) -> None:
    lines = []
    for doubt in doubts:
        lines.append(f"{doubt.reason.capitalize()}:")
        for side in (doubt.left, doubt.right):
            lines.append(f"  {side.id}  {side.name}  ({some_of([str(each) for each in side.sources], 3)})")
    print_lines(*lines, f"{counted(len(doubts), 'doubtful merge')}.")


def print_sources(node: Traced) -> None:
    print_lines(f"{node.id}  {node.name}")
    print_lines(*(f"  {each}  {printable(as_text(each.record), 200)}" for each in node.sources))
