"""Needle recall for the terminal."""

from rich.console import Console

from seatrial.authoring.needles.recall import LINKS, RecallReport
from seatrial.core.text import counted
from seatrial.report.format import percent
from seatrial.report.terminal import plain, table


def print_recall(console: Console, report: RecallReport) -> None:
    overall = report.overall
    found = f"{overall.links['found']:,} of {counted(overall.needles, 'needle')}"
    console.print(f"Recall {percent(overall.recall)}: found {found}.", style="bold")
    links = [link for link in LINKS if overall.links[link]]
    for title, rows in (("Source", report.by_source), ("Depth", report.by_depth)):
        shown = table(
            title, ">Recall", ">Needles", *(f">{link.replace('_', ' ').capitalize()}" for link in links)
        )
        for name, row in rows.items():
            shown.add_row(
                plain(name), percent(row.recall), str(row.needles), *(str(row.links[each]) for each in links)
            )
        if rows:
            console.print()
            console.print(shown)
