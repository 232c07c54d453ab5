"""Rows from a CSV, TSV, xlsx, JSONL, JSON or YAML file, each with its line."""

import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from seatrial.core.errors import did_you_mean
from seatrial.files.documents import read_document
from seatrial.files.json_text import parse_json
from seatrial.files.scalars import shown
from seatrial.files.text import read_lines, refusal

GRID_SUFFIXES = (".csv", ".tsv", ".xlsx")
LINE_SUFFIXES = (".jsonl", ".ndjson")
DOCUMENT_SUFFIXES = (".json", ".yaml", ".yml")


class Row(NamedTuple):
    line: int | None
    values: dict[str, Any]
    """A table's empty cells are left out, and the others are `Cell`s: pass them to `shape` or `plain`."""


def column_key(header: str) -> str:
    """What `Cost USD`, `cost-usd`, `costUsd` and `cost_usd` have in common."""
    return re.sub(r"[\W_]+", "", header.casefold())


def read_rows(
    path: Path,
    *,
    known: Collection[str] = (),
    columns: Mapping[str, str] | None = None,
    sheet: str | None = None,
) -> Iterator[Row]:
    """Raises `InputError`, with the line, at the first row that cannot be read.

    A table's header is found by the `known` names, which it may spell in any case and with spaces; other
    headers stay as written. `columns` maps the caller's names to the file's.
    """
    suffix, columns = path.suffix.lower(), columns or {}
    if suffix in GRID_SUFFIXES:
        from seatrial.files.grids import read_grid

        return read_grid(path, known, columns, sheet)
    if suffix in LINE_SUFFIXES:
        rows = _lines(path)
    elif suffix == ".parquet":
        from seatrial.files.parquet import read_parquet

        rows = read_parquet(path)
    elif suffix in DOCUMENT_SUFFIXES:
        rows = _entries(path)
    else:
        suffixes = ", ".join((*GRID_SUFFIXES, *LINE_SUFFIXES, *DOCUMENT_SUFFIXES, ".parquet"))
        raise refusal(path, None, f"This kind of file cannot be read. Save it as one of {suffixes}.")
    return _renamed(rows, columns, path) if columns else rows


def _lines(path: Path) -> Iterator[Row]:
    return (
        _row(parse_json(text.removesuffix("\n"), path, line), path, line) for line, text in read_lines(path)
    )


def _entries(path: Path) -> Iterator[Row]:
    document = read_document(path)
    if not isinstance(document.data, list):
        raise refusal(path, 1, f"Expected a list of rows, but found {shown(document.data)}.")
    lines = document.lines([(index,) for index in range(len(document.data))])
    for line, values in zip(lines, document.data, strict=True):
        yield _row(values, path, line)


def _row(values: Any, path: Path, line: int | None) -> Row:
    if not isinstance(values, dict):
        raise refusal(path, line, f"Expected a row of names and values, but found {shown(values)}.")
    return Row(line, values)


def _renamed(rows: Iterator[Row], columns: Mapping[str, str], path: Path) -> Iterator[Row]:
    seen: set[str] = set()
    for line, values in rows:
        seen.update(values)
        others = {
            key: value for key, value in values.items() if key not in columns.values() and key not in columns
        }
        yield Row(
            line, others | {ours: values[theirs] for ours, theirs in columns.items() if theirs in values}
        )
    for theirs in columns.values():
        if theirs not in seen:
            raise refusal(path, None, f"No row has {theirs!r}.{did_you_mean(theirs, seen)}")
