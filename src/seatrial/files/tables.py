"""Rows from a CSV, TSV, xlsx, JSONL, JSON or YAML file, each with its line."""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from seatrial.core.errors import InputError, did_you_mean
from seatrial.core.matching.text import letters
from seatrial.files.documents import Document, read_document
from seatrial.files.json_text import parse_json
from seatrial.files.scalars import shown
from seatrial.files.text import input_error, read_lines

GRID_SUFFIXES = (".csv", ".tsv", ".xlsx")
LINE_SUFFIXES = (".jsonl", ".ndjson")
DOCUMENT_SUFFIXES = (".json", ".yaml", ".yml")


class Row(NamedTuple):
    line: int | None
    values: dict[str, Any]
    """A table's empty cells are left out, and the others are `Cell`s: pass them to `shape` or `plain`."""


def column_key(header: str) -> str:
    """What `Cost USD`, `cost-usd` and `costUsd` have in common. promptfoo's `__description` is not `description`."""
    return f"__{letters(header)}" if header.startswith("__") else letters(header)


def name_finder(known: Collection[str]) -> Callable[[str], str | None]:
    """Gives the known name that a header or a key spells, if any."""
    by_key = {column_key(name): name for name in known}
    return lru_cache(1024)(lambda header: by_key.get(column_key(header)))


def require_known_columns(columns: Mapping[str, str], known: Collection[str]) -> None:
    if unknown := columns.keys() - set(known):
        raise InputError(f"--column names {min(unknown)!r}, but the columns are {', '.join(known)}.")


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
        from seatrial.files.csv_reader import read_grid

        return read_grid(path, known, columns, sheet)
    if suffix in DOCUMENT_SUFFIXES:
        return rows_of(read_document(path), columns)
    if suffix in LINE_SUFFIXES:
        rows = _lines(path)
    elif suffix == ".parquet":
        from seatrial.files.parquet import read_parquet

        rows = read_parquet(path)
    else:
        suffixes = ", ".join((*GRID_SUFFIXES, *LINE_SUFFIXES, *DOCUMENT_SUFFIXES, ".parquet"))
        raise input_error(path, None, f"This kind of file cannot be read. Save it as one of {suffixes}.")
    return _renamed(rows, columns, path) if columns else rows


def rows_of(document: Document, columns: Mapping[str, str]) -> Iterator[Row]:
    """As `read_rows`, for a file that has been read already."""
    data, path = document.data, document.path
    if not isinstance(data, list):
        raise input_error(path, 1, f"Expected a list of rows, but found {shown(data)}.")
    lines = document.lines([(index,) for index in range(len(data))])
    rows = (_row(values, path, line) for line, values in zip(lines, data, strict=True))
    return _renamed(rows, columns, path) if columns else rows


def _lines(path: Path) -> Iterator[Row]:
    return (
        _row(parse_json(text.removesuffix("\n"), path, line), path, line) for line, text in read_lines(path)
    )


def _row(values: Any, path: Path | None, line: int | None) -> Row:
    if not isinstance(values, dict):
        raise input_error(path, line, f"Expected a row of names and values, but found {shown(values)}.")
    return Row(line, values)


def _renamed(rows: Iterator[Row], columns: Mapping[str, str], path: Path | None) -> Iterator[Row]:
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
            raise input_error(path, None, f"No row has {theirs!r}.{did_you_mean(theirs, seen)}")
