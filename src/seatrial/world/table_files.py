"""A table's rows from a plain file."""

from pathlib import Path

from seatrial.core.base import Json
from seatrial.files.scalars import Cell, DecimalCommaCell, plain
from seatrial.files.tables import GRID_SUFFIXES, read_rows
from seatrial.files.text import refusal


def read_table(path: Path, key: str) -> list[dict[str, Json]]:
    rows = list(read_rows(path, known=[key]))
    if path.suffix.lower() in GRID_SUFFIXES:
        names = dict.fromkeys(name for row in rows for name in row.values)
        columns = [_typed([row.values.get(name) for row in rows]) for name in names]
        return [dict(zip(names, values, strict=True)) for values in zip(*columns, strict=True)]
    found = []
    for line, values in rows:
        try:
            found.append(plain(values))
        except ValueError as error:
            raise refusal(path, line, str(error)) from None
    return found


def _typed(column: list[Cell | None]) -> list[Json]:
    """Numbers or booleans only if the whole column is, so that 10115 beside 01067 stays text."""
    values = []
    for cell in column:
        value = plain(Cell(cell.replace(",", ".")) if isinstance(cell, DecimalCommaCell) else cell)
        if isinstance(value, str):
            return [cell and str(cell) for cell in column]
        values.append(value)
    return values
