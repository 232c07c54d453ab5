"""Tell which tool wrote a file of results, and read it."""

import re
from collections.abc import Mapping
from itertools import chain
from pathlib import Path

from seatrial.files.documents import paused_gc, read_document
from seatrial.files.tables import LINE_SUFFIXES, Row, read_rows
from seatrial.files.text import read_text, refusal
from seatrial.suites.results.inspect_logs import read_eval_archive, read_inspect_log
from seatrial.suites.results.promptfoo import read_promptfoo
from seatrial.suites.results.rows import FIELDS, ResultFile, read_result_rows

_OTLP = re.compile(r'\s*\{\s*"resource(Spans|Logs|Metrics)"')


def read_results(
    path: Path, *, columns: Mapping[str, str], sheet: str | None = None, pick: str | None = None
) -> ResultFile:
    """`pick` names one scorer of an Inspect log, or one provider and prompt of a promptfoo file."""
    with paused_gc():
        found = _read(path, columns, sheet, pick)
    if not found.trials:
        raise refusal(path, 1, "The file has no results. Each row needs `case`, and `passed` or `score`.")
    if pick and found.format in ("rows", "otel"):
        raise refusal(path, None, "--pick is for Inspect logs and promptfoo files. Leave it out.")
    return found


def _read(path: Path, columns: Mapping[str, str], sheet: str | None, pick: str | None) -> ResultFile:
    if path.suffix.lower() == ".eval":
        return read_eval_archive(path, pick)
    if path.suffix.lower() in (".json", *LINE_SUFFIXES) and _OTLP.match(text := read_text(path)):
        from seatrial.suites.results.otel.reading import read_spans

        return read_spans(text, path, columns)
    if path.suffix.lower() in (".json", ".yaml", ".yml") and isinstance(
        data := read_document(path).data, dict
    ):
        if "eval" in data and "status" in data:
            return read_inspect_log(data, data.get("samples") or [], path, pick)
        if isinstance(results := data.get("results"), dict) and isinstance(results.get("results"), list):
            return read_promptfoo([Row(None, each) for each in results["results"]], path, pick)
    rows = read_rows(path, known=FIELDS, columns=columns, sheet=sheet)
    first = next(rows, None)
    rows = chain([first] if first else [], rows)
    if first and {"promptIdx", "testCase"} <= first.values.keys():
        return read_promptfoo(list(rows), path, pick)
    return read_result_rows(rows, path)
