"""Print the results of copies, pruning, queries and similarity searches."""

from typing import TYPE_CHECKING

from rich.console import Console

from seatrial.core.text import counted, some_of
from seatrial.report.terminal import plain, print_more

if TYPE_CHECKING:
    from seatrial.maintenance.retention import Pruned
    from seatrial.maintenance.transfer import Transfer

_MOST_NOTES = 20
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
