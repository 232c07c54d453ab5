"""Read rows from CSV, TSV, xlsx, JSONL, JSON, YAML and Parquet files, and help to write tables."""

import importlib.util
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from seatrial.core.base import batched
from seatrial.core.errors import InputError, did_you_mean, install_hint
from seatrial.files.documents import Document, read_document
from seatrial.files.json_text import parse_json
from seatrial.files.scalars import shown
from seatrial.files.text import check_size, input_error, read_bytes, read_lines

GRID_SUFFIXES = (".csv", ".tsv", ".xlsx")
LINE_SUFFIXES = (".jsonl", ".ndjson")
DOCUMENT_SUFFIXES = (".json", ".yaml", ".yml")
_PARQUET_BATCH = 10_000
# Also after a separator or a line end, where a spreadsheet set to another separator would start a cell.
_START, _FORMULA = r"(^|[;\t\r\n])", r"""(?='*[ "]*[=+\-@＝＋－＠])"""
_UNESCAPED, _ESCAPED = re.compile(_START + _FORMULA), re.compile(f"{_START}'{_FORMULA}")


class Row(NamedTuple):
    line: int | None
    values: dict[str, Any]
    """A table's empty cells are omitted. The others are `Cell`s: pass them to `validate` or `plain`."""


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
    """Yield a file's rows. Raises `InputError`, with the line, at the first that cannot be read.

    A table's header is found by the `known` names, which it may spell in any case and with spaces; other
    headers stay as written. `columns` maps the caller's names to the file's.
    """
    suffix, columns = path.suffix.lower(), columns or {}
    if suffix in GRID_SUFFIXES:
        from seatrial.files.csv_reader import read_grid

        return map(Row._make, read_grid(path, known, columns, sheet))
    if suffix in DOCUMENT_SUFFIXES:
        return rows_of(read_document(path), columns)
    if suffix in LINE_SUFFIXES:
        rows = _lines(path)
    elif suffix == ".parquet":
        rows = _read_parquet(path)
    else:
        suffixes = ", ".join((*GRID_SUFFIXES, *LINE_SUFFIXES, *DOCUMENT_SUFFIXES, ".parquet"))
        raise input_error(path, None, f"This kind of file cannot be read. Save it as one of {suffixes}.")
    return _renamed(rows, columns, path) if columns else rows


def rows_of(document: Document, columns: Mapping[str, str]) -> Iterator[Row]:
    """Yield the rows of a document that is already parsed, as `read_rows` does."""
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


def _read_parquet(path: Path) -> Iterator[Row]:
    """Yield rows numbered from 1. Nulls are omitted, as a table's empty cells are."""
    _require_pyarrow()
    import pyarrow
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(read_bytes(path)))
        number = unpacked = 0
        for batch in file.iter_batches(_PARQUET_BATCH // 10):
            unpacked += batch.nbytes
            check_size(path, unpacked)
            for values in batch.to_pylist():
                number += 1
                yield Row(number, {name: value for name, value in values.items() if value is not None})
    except (pyarrow.ArrowException, OSError) as error:
        raise input_error(
            path, None, f"This is not a whole Parquet file ({error}). Write it again."
        ) from None


def write_parquet(file: BinaryIO, columns: Mapping[str, type], rows: Iterable[dict[str, Any]]) -> None:
    """Write rows as Parquet, using the `analytics` extra. A column of type `list` holds lists of text."""
    _require_pyarrow()
    import pyarrow
    import pyarrow.parquet

    text = pyarrow.string()
    types = {str: text, int: pyarrow.int64(), float: pyarrow.float64(), list: pyarrow.list_(text)}
    schema = pyarrow.schema([(name, types[kind]) for name, kind in columns.items()])
    with pyarrow.parquet.ParquetWriter(file, schema, compression="zstd") as writer:
        for batch in batched(rows, _PARQUET_BATCH):
            writer.write_table(pyarrow.Table.from_pylist(batch, schema))


def _require_pyarrow() -> None:
    if importlib.util.find_spec("pyarrow") is None:
        raise InputError(f"Parquet needs pyarrow. {install_hint('analytics')}")


def escape_formula(text: str) -> str:
    """Stop a spreadsheet from running CSV text as a formula, by putting an apostrophe before it.

    Text that already has apostrophes there gets one more, so that `unescape_formula` can restore it exactly.
    """
    return _UNESCAPED.sub(r"\1'", text)


def unescape_formula(text: str) -> str:
    """Undo `escape_formula`."""
    return _ESCAPED.sub(r"\1", text)
