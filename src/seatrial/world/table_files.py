"""A table's rows from a plain file."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from seatrial.core.base import Json
from seatrial.files.scalars import Cell, DecimalCommaCell, plain, to_number
from seatrial.files.tables import GRID_SUFFIXES, read_rows
from seatrial.files.text import input_error, read_text

# Spaces and points group thousands only beside a fraction, so a phone number or an IP address stays text.
_WRITTEN = re.compile(
    r"-?[1-9]\d{0,2}(?:(?:,\d{3})+(?:\.\d+)?|(?:[. \xa0\u202f]\d{3})+,\d+|(?:[ '\xa0\u202f]\d{3})+\.\d+)"
)
_DECIMAL_COMMA = re.compile(r"-?(?:0|[1-9]\d*),\d+|-?[1-9]\d{0,2}\.\d{3}")


def read_table(path: Path, key: str, sheet: str | None = None) -> list[dict[str, Json]]:
    rows = list(read_rows(path, known=[key], sheet=sheet))
    if not rows and path.suffix.lower() in (".csv", ".tsv") and not read_text(path).strip():
        raise input_error(
            path, None, "This file is empty. Export it again, or write its header for an empty table."
        )
    convert: Callable[[dict[str, Any]], Json] = plain
    if path.suffix.lower() in GRID_SUFFIXES:
        convert = _by_column([row.values for row in rows])
    found = []
    for line, values in rows:
        try:
            found.append(convert(values))
        except ValueError as error:
            raise input_error(path, line, str(error)) from None
    return found


def _by_column(rows: list[dict[str, Cell]]) -> Callable[[dict[str, Cell]], Json]:
    """Numbers or booleans only if the whole column is, so that 10115 beside 01067 stays text."""
    readers: dict[str, Callable[[Cell], Json]] = {}
    for row in rows:
        for name, cell in row.items():
            if readers.get(name) is not str:
                readers[name] = (
                    str if isinstance(plain(cell), str) and not _is_written_number(cell) else _typed
                )
    return lambda row: {name: read(row[name]) if name in row else None for name, read in readers.items()}


def _typed(cell: Cell) -> Json:
    return to_number(cell) if _is_written_number(cell) else plain(cell)


def _is_written_number(cell: Cell) -> bool:
    return bool(
        _WRITTEN.fullmatch(cell) or (isinstance(cell, DecimalCommaCell) and _DECIMAL_COMMA.fullmatch(cell))
    )
