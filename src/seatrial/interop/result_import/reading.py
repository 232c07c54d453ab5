"""Tell which tool wrote a file of results, and read it."""

import re
from collections.abc import Iterator, Mapping
from itertools import chain, islice
from pathlib import Path

from seatrial.files.documents import paused_gc, read_document
from seatrial.files.tables import DOCUMENT_SUFFIXES, LINE_SUFFIXES, Row, read_rows, rows_of
from seatrial.files.text import input_error, read_lines
from seatrial.interop.result_import.inspect_logs import read_eval_archive, read_inspect_log
from seatrial.interop.result_import.promptfoo import read_promptfoo
from seatrial.interop.result_import.rows import FIELDS, ResultFile, read_result_rows

_OTLP = re.compile(r'\s*\{\s*"resource(Spans|Logs|Metrics)"')


def read_results(
    path: Path, *, columns: Mapping[str, str], sheet: str | None = None, pick: str | None = None
) -> ResultFile:
    """`pick` names one scorer of an Inspect log, or one provider and prompt of a promptfoo file."""
    with paused_gc():
        found = _read(path, columns, sheet, pick)
    if not found.trials:
        raise input_error(path, 1, "The file has no results. Each row needs `case`, and `passed` or `score`.")
    if pick and found.format in ("rows", "otel"):
        raise input_error(path, None, "--pick is for Inspect logs and promptfoo files. Leave it out.")
    return found


def _read(path: Path, columns: Mapping[str, str], sheet: str | None, pick: str | None) -> ResultFile:
    suffix = path.suffix.lower()
    if suffix == ".eval":
        return read_eval_archive(path, pick)
    if suffix in (".json", *LINE_SUFFIXES) and _holds_spans(path):
        from seatrial.interop.otel.reading import read_spans

        return read_spans(path, columns)
    if suffix not in DOCUMENT_SUFFIXES:
        return _read_rows(read_rows(path, known=FIELDS, columns=columns, sheet=sheet), path, pick)
    document = read_document(path)
    match document.data:
        case {"eval": _, "status": _} as log:
            return read_inspect_log(log, log.get("samples") or [], path, pick)
        case {"results": {"results": list(results)}}:
            return read_promptfoo(results, path, pick)
    return _read_rows(rows_of(document, columns), path, pick)


def _holds_spans(path: Path) -> bool:
    return bool(_OTLP.match("".join(line for _, line in islice(read_lines(path), 2))))


def _read_rows(rows: Iterator[Row], path: Path, pick: str | None) -> ResultFile:
    first = list(islice(rows, 1))
    if first and {"promptIdx", "testCase"} <= first[0].values.keys():
        return read_promptfoo([row.values for row in chain(first, rows)], path, pick)
    return read_result_rows(chain(first, rows), path)
