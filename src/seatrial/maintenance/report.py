"""Copies, pruning, queries and searches, in a terminal."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.console import Console

from seatrial.core.base import Json, as_text
from seatrial.core.text import counted, some_of
from seatrial.report.terminal import plain, print_more, table

if TYPE_CHECKING:
    from seatrial.authoring.similar.vectors import Match
    from seatrial.maintenance.retention import Pruned
    from seatrial.maintenance.transfer import Transfer

_MOST_NOTES, _MOST_ROWS = 20, 200
_WHY = {
    "baseline": "as a baseline",
    "labelled": "for a labelled trial",
    "gated_against": "because a kept run was gated against it",
    "in_use": "because it is being worked on",
}


def print_transfer(console: Console, done: str, report: "Transfer") -> None:
    counts = {
        "run": report.runs,
        "trial": report.trials,
        "other record": report.other_rows,
        "file": report.files,
    }
    console.print(f"{done} {', '.join(counted(count, noun) for noun, count in counts.items())}.")
    for note in report.notes[:_MOST_NOTES]:
        console.print(plain(note))
    print_more(console, len(report.notes) - _MOST_NOTES)


def print_pruned(console: Console, pruned: "Pruned") -> None:
    removed, swept = ("Would remove", "Would sweep") if pruned.dry_run else ("Removed", "Swept")
    which = f": {some_of(pruned.removed)}" if pruned.removed else ""
    old = (
        f"{counted(len(pruned.removed), 'run')} of team {pruned.team!r} from before {pruned.before:%Y-%m-%d}"
    )
    console.print(plain(f"{removed} {old}{which}."))
    for why, count in pruned.kept.items():
        console.print(f"Kept {counted(count, 'run')} {_WHY[why]}.")
    left = pruned.leftovers
    counts = {
        "killed import": left.imports,
        "killed rescoring": left.rescorings,
        "unused trace file": left.packs,
    }
    if told := ", ".join(counted(count, noun) for noun, count in counts.items() if count):
        console.print(f"{swept} {told}.")


def print_query(console: Console, columns: Sequence[str], rows: Sequence[Sequence[Json]]) -> None:
    made = table()
    for place, name in enumerate(columns):
        numbers = any(isinstance(row[place], int | float) for row in rows[:_MOST_ROWS])
        made.add_column(plain(name), justify="right" if numbers else "left", overflow="fold")
    for row in rows[:_MOST_ROWS]:
        made.add_row(*(plain(_cell(value)) for value in row))
    console.print(made)
    print_more(console, len(rows) - _MOST_ROWS)


def print_matches(console: Console, matches: Sequence["Match"]) -> None:
    made = table(">Similarity", "Suite", "Case", "Text")
    for each in matches:
        made.add_row(f"{each.similarity:.2f}", plain(each.suite), plain(each.case), plain(each.text, most=80))
    console.print(made)


def _cell(value: Json) -> str:
    return "-" if value is None else f"{value:.8g}" if isinstance(value, float) else as_text(value)
