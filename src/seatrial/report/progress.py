"""How a run is going, on standard error: a bar on a terminal, and an occasional line in a log."""

import sys
import time
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

from seatrial.core.evaluation import ProgressListener
from seatrial.core.run import ExtraTrials, Nearness, Run
from seatrial.core.score import Trial

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

_SECONDS_BETWEEN_LINES = 30


class ProgressDisplay(ProgressListener):
    def __init__(self) -> None:
        self.runs: list[Run] = []
        self._counts: dict[str, Counter[str]] = {}
        self._bar: Progress | None = None
        self._rows: dict[str, TaskID] = {}
        self._last_line = time.monotonic()
        self._nearness: dict[str, Nearness] = {}
        self._most_added = 0

    def __enter__(self) -> Self:
        if sys.stderr.isatty():
            from rich import progress

            from seatrial.report.terminal import open_console

            columns = progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn()
            tally = progress.TextColumn("{task.description}", markup=False)
            self._bar = progress.Progress(*columns, tally, console=open_console(stderr=True), transient=True)
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()

    def started(self, run: Run, done: int) -> None:
        self.runs.append(run)
        self._counts[run.id] = Counter({"done before": done})
        where = "" if run.sandbox == "none" else f" in the {run.sandbox} sandbox"
        self.note(f"Run {run.id}: {max(run.planned - done, 0):,} to try{where}.")
        if self._bar:
            self._rows[run.id] = self._bar.add_task("", total=run.planned, completed=done)

    def committed(self, run: Run, trials: Sequence[Trial]) -> None:
        self._counts[run.id].update(trial.result.status for trial in trials)
        self.counted(run, self._counts[run.id])

    def adding(self, run: Run, nearness: Nearness) -> None:
        if run.id not in self._nearness and run.plan and (caps := run.plan.extra):
            self.note(
                f"Run {run.id}: adding trials until the verdict is clear, for at most {_in_words(caps)}."
            )
        self._nearness[run.id] = nearness

    def topping_up(self, run: Run, caps: ExtraTrials) -> None:
        self._counts[run.id] = Counter()
        self._most_added = caps.trials
        self.note(f"Run {run.id}: adding trials to measure the baseline well, for at most {_in_words(caps)}.")
        if self._bar:
            self._rows[run.id] = self._bar.add_task("", total=caps.trials)

    def counted(self, run: Run, counts: Counter[str]) -> None:
        """Show the counts of all of the run's trials so far, or how near it is to a decision once it adds trials."""
        done, total = counts.total(), max(run.planned, counts.total())
        tally = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
        line = f"{done:,} of {total:,} ({tally})"
        if self._most_added:
            total = self._most_added
            line = f"{done:,} extra trials of at most {total:,} ({tally})"
        if near := self._nearness.get(run.id):
            line = tally = f"{done - run.planned:,} extra trials; {near.in_words}"
            done, total = int(100 * max(near.ship, near.block)), 100
        if self._bar:
            self._bar.update(self._rows[run.id], completed=done, total=total, description=tally)
        elif time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES and (near or not self._nearness):
            self.note(f"Run {run.id}: {line}")

    def note(self, message: str) -> None:
        self._last_line = time.monotonic()
        print(message, file=sys.stderr)

    def approves(self, message: str) -> bool:
        if not (self._bar and sys.stdin.isatty()):
            return False
        self._bar.stop()
        answer = input(f"{message} Go on? [y/N] ")
        self._bar.start()
        return answer.strip().lower() in ("y", "yes")


def _in_words(caps: ExtraTrials) -> str:
    return f"{caps.trials:,} trials, ${caps.usd:g} or {caps.seconds / 60:.3g} min"
