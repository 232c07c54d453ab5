"""Writing needle cases, and reading a run's recall."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from seatrial.analysis.recall import RecallReport, measure_recall
from seatrial.core.errors import InputError, Problem
from seatrial.world.data.snapshot import read_snapshot
from seatrial.world.needle_cases import generate_cases
from seatrial.world.tables import share

if TYPE_CHECKING:
    from seatrial.store.store import Store


def write_needle_cases(snapshot_path: Path, out: Path, **options: Any) -> int:
    if out.suffix != ".jsonl":
        raise InputError(f"Cases are written as JSON Lines, so name the file {out.with_suffix('.jsonl')}.")
    snapshot = read_snapshot(snapshot_path)
    cases = generate_cases(share(snapshot.tables, snapshot.keys), **options)
    _write_new(out, cases)
    return len(cases)


def _write_new(path: Path, lines: Iterable[object]) -> None:
    content = msgspec.json.Encoder().encode_lines(lines)
    try:
        if path.exists() and path.read_bytes() != content:
            raise InputError(Problem("This file holds other cases. Remove it, or choose another.", str(path)))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise InputError(Problem(f"Could not write the cases: {error.strerror}.", str(path))) from None


def recall_of(store: "Store", reference: str) -> RecallReport:
    run = store.find_run(reference)
    suite = store.suite_of(run.id)
    report = measure_recall(suite.cases if suite else (), store.trials(run.id))
    if not report.by_source:
        raise InputError(f"No trial of run {run.id} has a needle. `seatrial needles generate` writes some.")
    return report
