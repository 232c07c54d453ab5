"""Writing a table for a spreadsheet, in which no text can act as a formula."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from seatrial.files.formulas import disarmed
from seatrial.files.output import write_new
from seatrial.files.text import input_error

_LONGEST_CELL = 32_000
_CUT = " [cut here to fit a spreadsheet's cell: read the rest before you label it]"
_UNWRITABLE = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")

Value = str | float | None


def write_sheet(path: Path, header: Sequence[str], rows: Iterable[Sequence[Value]]) -> None:
    """Never over an existing file, which may hold somebody's work."""
    suffix = path.suffix.lower()
    if suffix not in (".csv", ".xlsx"):
        raise input_error(path, None, "Name a .csv or .xlsx file.")
    table = [header, *([_fitted(value) for value in row] for row in rows)]
    write_new(path, _as_csv(table) if suffix == ".csv" else _as_workbook(table))


def _fitted(value: Value) -> Value:
    if not isinstance(value, str):
        return value
    text = _UNWRITABLE.sub(lambda found: ascii(found[0])[1:-1], value.replace("\r\n", "\n"))
    return text if len(text) <= _LONGEST_CELL else text[:_LONGEST_CELL] + _CUT


def _as_csv(table: list[Sequence[Value]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(
        [disarmed(each) if isinstance(each, str) else each for each in row] for row in table
    )
    return text.getvalue().encode("utf-8-sig")


def _as_workbook(table: list[Sequence[Value]]) -> bytes:
    from openpyxl import Workbook

    book = Workbook()
    sheet = book.worksheets[0]
    for row, values in enumerate(table, 1):
        for column, value in enumerate(values, 1):
            cell = sheet.cell(row, column, value)
            if isinstance(value, str):
                cell.data_type = "s"
    book.save(content := io.BytesIO())
    return content.getvalue()
