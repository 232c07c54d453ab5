"""Writing needle cases, and reading a run's recall."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from seatrial.authoring.needles.generate import generate_cases
from seatrial.authoring.needles.recall import RecallReport, measure_recall
from seatrial.core.errors import InputError, Problem
from seatrial.files.output import replacing
from seatrial.world.data.snapshot import read_snapshot
from seatrial.world.tables import share

if TYPE_CHECKING:
    from seatrial.store.store import Store


def write_needle_cases(snapshot_path: Path, out: Path, **options: Any) -> int:
    if out.suffix != ".jsonl":
        raise InputError(f"Cases are written as JSON Lines, so name the file {out.with_suffix('.jsonl')}.")
    snapshot = read_snapshot(snapshot_path)
    cases = generate_cases(share(snapshot.tables, snapshot.keys), **options)
    content = msgspec.json.Encoder().encode_lines(cases)
    with replacing(out) as file:
        if out.exists() and out.read_bytes() != content:
            raise InputError(Problem("This file holds other cases. Remove it, or choose another.", str(out)))
        file.write(content)
    return len(cases)


def recall_of(store: "Store", reference: str) -> RecallReport:
    run = store.find_run(reference)
    suite = store.suite_of(run.id)
    report = measure_recall(suite.cases if suite else (), store.trials(run.id))
    if not report.by_source:
        raise InputError(f"No trial of run {run.id} has a needle. `seatrial needles generate` writes some.")
    return report
