"""What `explain` found, and its wording."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

from seatrial.core.base import Record
from seatrial.core.text import counted, some_of
from seatrial.report.format import printable

if TYPE_CHECKING:
    from rich.console import Console

FileChange = Literal["deleted", "renamed", "added", "changed"]

_MOST_LINES = 12


class Tally(Record, frozen=True, omit_defaults=False):
    failed: int = 0
    trials: int = 0

    def __str__(self) -> str:
        return f"{self.failed:,} of {self.trials:,}"


class Lines(Record, frozen=True, omit_defaults=False):
    """Neighbouring lines of a change."""

    file: str
    """From the top of the repository."""
    added: str
    removed: str
    line: int | None
    """The number of the first added line, in today's file."""
    old_file: str | None
    old_line: int | None
    """The number of the first removed line, in the commit's `old_file`."""
    file_was: FileChange | None
    """Set if the edit is to the file as a whole: its name, its mode, or content that is not text."""

    @property
    def place(self) -> str:
        if self.file_was:
            return f"{self.file} ({self.file_was}{f' from {self.old_file}' * (self.file_was == 'renamed')})"
        return f"{self.file}:{self.line}" if self.line else f"{self.old_file}:{self.old_line} (removed)"

    def as_diff(self) -> list[str]:
        lines = [
            printable(f"{sign} {line[:200].expandtabs(4)}{'…' * (len(line) > 200)}")
            for sign, text in (("-", self.removed), ("+", self.added))
            for line in text.splitlines()
        ]
        more = len(lines) - _MOST_LINES
        return [*lines[:_MOST_LINES], f"  and {more:,} more lines"] if more > 1 else lines


class Culprit(Lines, frozen=True, omit_defaults=False):
    cause: int
    """Culprits with the same number fail only together. Counted from 1."""
    cases: tuple[str, ...]
    """Those on which it was confirmed."""
    present: Tally
    absent: Tally
    """The confirming trials, with and without these lines."""
    needs: tuple[Lines, ...]
    """What is left of the other hunks without which these lines do not run."""


class Explanation(Record, frozen=True, omit_defaults=False):
    run: str
    outcome: Literal["found", "no_regression", "changed_since", "not_in_diff", "not_reproduced", "undecided"]
    summary: str
    commit: str
    """The baseline's."""
    culprits: tuple[Culprit, ...] = ()
    cases: tuple[str, ...] = ()
    """The regressed cases that were chosen to be tried."""
    baseline: Tally = Tally()
    whole_change: Tally = Tally()
    without_culprits: Tally = Tally()
    notes: tuple[str, ...] = ()
    trials: int = 0
    cost_usd: float | None = 0.0

    def evidence_for(self, culprit: Culprit) -> Iterator[str]:
        yield (
            f"With this, {culprit.present} trials failed, and without it {culprit.absent}. "
            f"Tried on: {some_of(culprit.cases, 3)}."
        )
        if others := [
            each.place for each in self.culprits if each.cause == culprit.cause and each is not culprit
        ]:
            yield f"It fails only together with {some_of(others, 3)}."
        if culprit.needs:
            yield f"To run, it needs some or all of {some_of([each.place for each in culprit.needs], 3)}."

    def closing_lines(self) -> Iterator[str]:
        if self.without_culprits.trials:
            yield f"With the rest of the change alone, {self.without_culprits} trials failed."
        yield from self.notes
        if self.trials:
            cost = "at an unknown cost" if self.cost_usd is None else f"for ${self.cost_usd:,.2f}"
            yield f"It took {counted(self.trials, 'trial')}{f', {cost}' * (self.cost_usd != 0)}."


def print_explanation(console: "Console", explanation: Explanation) -> None:
    from rich.padding import Padding

    from seatrial.report.terminal import plain

    console.print(plain(explanation.summary, "bold"))
    for culprit in explanation.culprits:
        console.print()
        console.print(plain(culprit.place, "bold"), soft_wrap=True)
        for line in culprit.as_diff():
            console.print(plain(f"  {line}", {"+": "green", "-": "red"}.get(line[0], "dim")), soft_wrap=True)
        for line in explanation.evidence_for(culprit):
            console.print(Padding(plain(line), (0, 0, 0, 2), expand=False))
    if closing := list(explanation.closing_lines()):
        console.print()
        for line in closing:
            console.print(plain(line, "dim"))
