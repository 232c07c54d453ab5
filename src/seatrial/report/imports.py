"""What is said of a run that was just imported."""

from collections.abc import Iterator

from seatrial.core.base import Json
from seatrial.report.json_output import listed_run_data
from seatrial.report.text import counted, plain
from seatrial.store.runs import ListedRun


def import_data(listed: ListedRun, notes: list[str]) -> dict[str, Json]:
    return listed_run_data(listed) | {"notes": notes}


def import_lines(listed: ListedRun, notes: list[str]) -> Iterator[str]:
    run, totals = listed.run, listed.totals
    name = f"{run.id} ({run.label})" if run.label else run.id
    outcome = f"{totals.passed:,} passed, {totals.failed:,} failed, {totals.errored:,} errored"
    yield plain(f"Imported {counted(totals.total, 'trial')} as run {name}: {outcome}.").plain
    yield from (plain(f"Note: {note}").plain for note in notes)
