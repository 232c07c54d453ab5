"""Print cases, their history and their changes in a terminal."""

from collections.abc import Iterable, Sequence

from rich.console import Console

from seatrial.authoring.editor.editing import CaseRow, Revision, with_changes
from seatrial.authoring.editor.written import ValueChange
from seatrial.core.base import as_text
from seatrial.core.text import counted
from seatrial.report.terminal import plain, print_rows


def print_cases(console: Console, rows: Sequence[CaseRow], held_out: int) -> None:
    cells = ([each.id + (" (draft)" if each.drafted_by else ""), each.input, each.place] for each in rows)
    print_rows(console, ["Case", "Input", "In"], cells)
    if held_out:
        console.print(plain(f"and {counted(held_out, 'held-out case')}"))


def print_history(console: Console, revisions: Sequence[Revision]) -> None:
    if not revisions:
        console.print("This case has not been changed through Seatrial.")
    for each, changes in with_changes(revisions):
        console.print(plain(f"{each.number}  {each.at:%F %R} UTC  {each.summary}", "bold"))
        print_changes(console, changes)


def print_changes(console: Console, changes: Iterable[ValueChange]) -> None:
    for change in changes:
        before, after = (
            "(not set)" if each is None else as_text(each) for each in (change.before, change.after)
        )
        console.print(
            "   ", plain(change.key), plain(before, "red", most=200), "->", plain(after, "green", most=200)
        )
