"""Write a stored run as a file of OpenTelemetry spans."""

import os
from pathlib import Path

import msgspec

from seatrial.files.output import replacing
from seatrial.files.text import input_error
from seatrial.interop.otel.spans import trial_spans
from seatrial.store.store import Store
from seatrial.verdict.judge.judged import recounter

_START = b'{"resourceSpans"'


def export_spans(store: Store, reference: str, path: Path, content: bool) -> int:
    """One trial a line, as the Collector's file exporter writes them. Returns how many."""
    run = store.find_run(reference)
    suite = store.suite_of(run.id) if content else None
    openings = {case.id: case.text for case in suite.cases} if suite else {}
    if path.exists() and not _holds_spans(path):
        raise input_error(
            path, None, "This is not a file of spans, so it is left alone. Choose another name."
        )
    count = 0
    with replacing(path) as file:
        for trial in map(recounter(store, run), store.trials(run.id)):
            spans = trial_spans(run, trial, openings.get(trial.result.case), content)
            file.write(msgspec.json.encode(spans) + b"\n")
            count += 1
    return count


def _holds_spans(path: Path) -> bool:
    if not (path.is_file() and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        return file.read(len(_START)) in (_START, b"")
