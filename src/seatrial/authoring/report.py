"""Cases, datasets and their differences, for a terminal."""

from collections.abc import Iterable, Sequence

from rich.console import Console

from seatrial.authoring.datasets import DatasetDiff
from seatrial.authoring.editor.written import ValueChange
from seatrial.core.base import as_text
from seatrial.core.case import DatasetVersion
from seatrial.core.text import counted
from seatrial.report.format import printable
from seatrial.report.terminal import plain, print_more, print_rows

_MOST_CHANGED = 200


def version_line(version: DatasetVersion) -> str:
    cases = counted(version.cases, "held-out case" if version.held_out else "case")
    return printable(f"{version.reference}: {cases}, owned by {version.owner}")


def print_versions(console: Console, versions: Sequence[DatasetVersion]) -> None:
    if not versions:
        console.print("There are no datasets. `seatrial dataset publish NAME FILE` makes one.")
        return
    rows = (
        [
            each.reference,
            f"{each.cases:,}",
            "yes" * each.held_out,
            each.owner,
            f"{each.published_at:%F}",
            each.note,
        ]
        for each in versions
    )
    print_rows(console, ["Version", ">Cases", "Held out", "Owner", "Published", "Note"], rows)


def print_changes(console: Console, changes: Iterable[ValueChange]) -> None:
    for change in changes:
        before, after = (
            "(not set)" if each is None else as_text(each) for each in (change.before, change.after)
        )
        console.print(
            "   ", plain(change.key), plain(before, "red", most=200), "->", plain(after, "green", most=200)
        )


def print_diff(console: Console, diff: DatasetDiff) -> None:
    console.print(
        f"{diff.before.reference} to {diff.after.reference}: {diff.added:,} added, {diff.removed:,} removed, "
        f"{diff.changed:,} changed, {diff.unchanged:,} unchanged."
    )
    for case in diff.cases[:_MOST_CHANGED]:
        console.print(plain(f"{case.kind} {case.id}", "bold"))
        print_changes(console, case.changes if case.kind == "changed" else ())
    print_more(console, len(diff.cases) - _MOST_CHANGED)
