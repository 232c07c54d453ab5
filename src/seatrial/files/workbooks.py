"""The cells of an xlsx workbook, as the text that a CSV file of it would hold."""

import io
import warnings
import zipfile
from datetime import datetime, time
from pathlib import Path
from typing import Any

import openpyxl

from seatrial.core.errors import InputError, did_you_mean
from seatrial.files.text import check_size, read_bytes, refusal

Rows = list[tuple[int, list[str]]]


def read_sheets(path: Path, name: str | None) -> list[tuple[str, Rows]]:
    """The sheet called `name`, or else every visible one, with its title."""
    content = io.BytesIO(read_bytes(path))
    try:
        check_size(path, sum(member.file_size for member in zipfile.ZipFile(content).infolist()))
        with warnings.catch_warnings(action="ignore"):  # They are about styles and drawings.
            book = openpyxl.load_workbook(content, read_only=True, data_only=True)
            if name and name not in book.sheetnames:
                raise refusal(
                    path, None, f"No sheet is called {name!r}.{did_you_mean(name, book.sheetnames)}"
                )
            sheets = (
                [book[name]] if name else [each for each in book.worksheets if each.sheet_state == "visible"]
            )
            return [(sheet.title, _rows(sheet, path)) for sheet in sheets]
    except InputError:
        raise
    except Exception as error:  # openpyxl has no error of its own for a damaged file.
        raise refusal(
            path, None, f"This is not a readable workbook ({error}). Save it again as .xlsx."
        ) from None


def _rows(sheet: Any, path: Path) -> Rows:
    sheet.reset_dimensions()  # Some programs write a wrong size, which would hide rows.
    rows, cells = [], 0
    for line, row in enumerate(sheet.iter_rows(), 1):
        cells += len(row) + 1
        check_size(path, cells * 8)
        for cell in row:
            if cell.data_type == "e":
                raise refusal(
                    path, line, f"Cell {cell.coordinate} holds the error {cell.value}. Fix its formula."
                )
        if row:
            rows.append((line, [_text(cell.value) for cell in row]))
    return rows


def _text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.15g}"
    if isinstance(value, datetime):
        return (value.date() if value.time() == time() else value).isoformat()
    return "" if value is None else str(value).replace("\r\n", "\n")
