"""Read files of human labels and of judges' recorded outputs, and write spreadsheets to be labelled."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import msgspec

from seatrial.core.base import Count, Name, Spec
from seatrial.files.output import write_new
from seatrial.files.scalars import name_finder
from seatrial.files.tables import Row, escape_formula, read_rows, require_known_columns, unescape_formula
from seatrial.files.text import input_error, map_collecting_errors
from seatrial.files.validate import validate
from seatrial.store.labels import LONGEST_NAME

T = TypeVar("T", bound=Spec)

Rating = Annotated[float, msgspec.Meta(ge=1, le=5)]
LONGEST_COMMENT = 10_000
Comment = Annotated[str, msgspec.Meta(max_length=LONGEST_COMMENT)]
Winner = Literal["a", "b", "1", "2", "tie"]
_LONGEST_CELL = 32_000
_CUT = " [cut here to fit a spreadsheet's cell: read the rest before you label it]"
_UNWRITABLE = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")
Value = str | float | None


class LabelRow(Spec, frozen=True):
    """One human label. It names its answer by `id`, or by `case`, with `repeat` and `dimension` if needed."""

    label: Rating
    id: Name | None = None
    case: Name | None = None
    repeat: Count | None = None
    dimension: Name | None = None
    by: Annotated[str, msgspec.Meta(min_length=1, max_length=LONGEST_NAME)] | None = None
    comment: Comment | None = None
    """Left out, the person's earlier comment stays."""


class ScoreRow(Spec, frozen=True):
    """A judge's recorded score for one answer, with the human label."""

    label: Rating
    score: float | None = None
    swapped_score: float | None = None
    judge: Name = "judge"
    dimension: Name = "score"
    length: Count | None = None
    author: Name | None = None


class PairRow(Spec, frozen=True):
    """A judge's recorded choice between two answers, with the human choice."""

    label: Winner
    winner: Winner | None = None
    swapped_winner: Winner | None = None
    judge: Name = "judge"
    length_a: Count | None = None
    length_b: Count | None = None
    author_a: Name | None = None
    author_b: Name | None = None


RECORDED_COLUMNS = tuple(dict.fromkeys((*ScoreRow.__struct_fields__, *PairRow.__struct_fields__)))


def read_labels(
    path: Path, columns: Mapping[str, str] | None = None, sheet: str | None = None
) -> list[tuple[int | None, LabelRow]]:
    """Return each labelled row with its line number. Rows without a label are skipped."""
    rows = _labelled(path, _rows(path, LabelRow.__struct_fields__, columns or {}, sheet), LabelRow)
    return [(line, _as_written(row)) for line, row in rows] if path.suffix.lower() == ".csv" else rows


def _as_written(row: LabelRow) -> LabelRow:
    by, comment = (text and unescape_formula(text) for text in (row.by, row.comment))
    return msgspec.structs.replace(row, by=by, comment=comment)


def read_recorded(path: Path, columns: Mapping[str, str]) -> list[ScoreRow] | list[PairRow]:
    rows = _rows(path, RECORDED_COLUMNS, columns, None)
    scores, winners = (any(name in values for _, values in rows) for name in ("score", "winner"))
    if scores == winners:
        advice = "Name the column with --column score=NAME or --column winner=NAME."
        raise input_error(
            path, None, f"Expected the judge's output under one of `score` and `winner`. {advice}"
        )
    if scores:
        return [row for _, row in _labelled(path, rows, ScoreRow)]
    return [row for _, row in _labelled(path, rows, PairRow)]


def _rows(path: Path, names: tuple[str, ...], columns: Mapping[str, str], sheet: str | None) -> list[Row]:
    require_known_columns(columns, names)
    known_name = name_finder(names)
    rows = []
    for line, values in read_rows(path, known=names, columns=columns, sheet=sheet):
        # An exact or mapped column name wins over another spelling of it.
        named = {known_name(key): value for key, value in values.items()} | values
        rows.append(Row(line, {name: named[name] for name in names if named.get(name) not in (None, "")}))
    return rows


def _labelled(path: Path, rows: list[Row], kind: type[T]) -> list[tuple[int | None, T]]:
    def validated(row: Row) -> tuple[int | None, T]:
        wanted = {name: value for name, value in row.values.items() if name in kind.__struct_fields__}
        return row.line, validate(wanted, kind, path, row.line)

    labelled = [row for row in rows if "label" in row.values]
    if not labelled:
        message = "No row has a label. Name people's column `label`, or give --column label=NAME."
        raise input_error(path, None, message)
    return map_collecting_errors(validated, labelled)


def write_sheet(path: Path, header: Sequence[str], rows: Iterable[Sequence[Value]]) -> None:
    """Write a CSV or Excel file in which no text can act as a formula.

    It refuses to replace an existing file, which may hold somebody's labels.
    """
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
        [escape_formula(each) if isinstance(each, str) else each for each in row] for row in table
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
