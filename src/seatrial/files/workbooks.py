"""Read the cells of an xlsx workbook as the text that its CSV export would hold."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from datetime import datetime, time
from pathlib import Path
from typing import Any, NamedTuple

import openpyxl

from seatrial.core.errors import InputError, did_you_mean
from seatrial.files.scalars import SURE_DECIMAL_COMMA
from seatrial.files.text import check_size, input_error, read_bytes

_BYTES_A_CELL = 8


class Sheet(NamedTuple):
    rows: list[tuple[int, list[str]]]
    decimal_comma_texts: set[str]
    """The cells typed as text, if one of them has a decimal comma. A cell that is a real number never has."""


def read_sheets(path: Path, name: str | None) -> dict[str, Sheet]:
    """Return the sheet called `name`, or else every visible sheet, by title."""
    content = read_bytes(path)
    try:
        with warnings.catch_warnings(action="ignore"):  # They are about styles and drawings.
            return _sheets(content, path, name)
    except InputError:
        raise
    except Exception as error:  # openpyxl has no error of its own for a damaged file.
        raise input_error(
            path, None, f"This is not a readable workbook ({error}). Save it again as .xlsx."
        ) from None


def _sheets(content: bytes, path: Path, name: str | None) -> dict[str, Sheet]:
    archive = zipfile.ZipFile(io.BytesIO(content))
    check_size(path, sum(member.file_size for member in archive.infolist()))
    book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    if name and name not in book.sheetnames:
        raise input_error(path, None, f"No sheet is called {name!r}.{did_you_mean(name, book.sheetnames)}")
    titles = [name] if name else [each.title for each in book.worksheets if each.sheet_state == "visible"]
    formulas: dict[str, set[str]] = {title: set() for title in titles}
    if any(re.search(rb"[/:]f>", archive.read(each)) for each in archive.namelist() if "worksheets/" in each):
        written = openpyxl.load_workbook(io.BytesIO(content), read_only=True)
        for title in titles:
            cells = (cell for _, row in _cells(written[title], path) for cell in row)
            formulas[title] = {cell.coordinate for cell in cells if cell.data_type == "f"}
    return {title: _sheet(book[title], formulas[title], path) for title in titles}


def _sheet(sheet: Any, formulas: set[str], path: Path) -> Sheet:
    rows, texts = [], set[str]()
    for line, row in _cells(sheet, path):
        rows.append((line, [_text(cell, formulas, path) for cell in row]))
        texts.update(cell.value.strip() for cell in row if isinstance(cell.value, str))
    return Sheet(rows, texts if any(map(re.compile(SURE_DECIMAL_COMMA).fullmatch, texts)) else set())


def _cells(sheet: Any, path: Path) -> Iterator[tuple[int, Any]]:
    sheet.reset_dimensions()  # Some programs write a wrong size, which would hide rows.
    count = 0
    for line, row in enumerate(sheet.iter_rows(), 1):
        count += len(row) + 1
        check_size(path, count * _BYTES_A_CELL)
        if row:
            yield line, row


def _text(cell: Any, formulas: set[str], path: Path) -> str:
    value = cell.value
    if cell.data_type == "e":
        raise input_error(path, cell.row, f"Cell {cell.coordinate} holds the error {value}. Fix its formula.")
    if value is None:
        if formulas and cell.data_type == "n" and getattr(cell, "coordinate", None) in formulas:
            fix = "Open and save the file in a spreadsheet program."
            raise input_error(path, cell.row, f"Cell {cell.coordinate} holds a formula with no result. {fix}")
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.15g}"
    if isinstance(value, datetime):
        return (value.date() if value.time() == time() else value).isoformat()
    return str(value).replace("\r\n", "\n")
