"""Files of people's labels, and of judges' recorded outputs beside such labels."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import msgspec

from seatrial.core.base import Count, Name, Spec
from seatrial.files.tables import Row, name_finder, read_rows, require_known_columns
from seatrial.files.text import all_or_refuse, input_error
from seatrial.files.validate import validate

T = TypeVar("T", bound=Spec)

Mark = Annotated[float, msgspec.Meta(ge=1, le=5)]
Winner = Literal["a", "b", "1", "2", "tie"]


class LabelRow(Spec, frozen=True):
    """`id` says what is labelled; without it, `case` does, with `repeat` and `dimension` where needed."""

    label: Mark
    id: Name | None = None
    case: Name | None = None
    repeat: Count | None = None
    dimension: Name | None = None
    by: Name | None = None


class ScoreRow(Spec, frozen=True):
    label: Mark
    score: float | None = None
    swapped_score: float | None = None
    judge: Name = "judge"
    dimension: Name = "score"
    length: Count | None = None
    author: Name | None = None


class PairRow(Spec, frozen=True):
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
    """Each labelled row, with its line. Rows left without a label are skipped."""
    return _labelled(path, _rows(path, LabelRow.__struct_fields__, columns or {}, sheet), LabelRow)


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
        # A key as we spell it, as a mapped one is, wins over another spelling.
        named = {known_name(key): value for key, value in values.items()} | values
        rows.append(Row(line, {name: named[name] for name in names if named.get(name) not in (None, "")}))
    return rows


def _labelled(path: Path, rows: list[Row], kind: type[T]) -> list[tuple[int | None, T]]:
    def shaped(row: Row) -> tuple[int | None, T]:
        wanted = {name: value for name, value in row.values.items() if name in kind.__struct_fields__}
        return row.line, validate(wanted, kind, path, row.line)

    labelled = [row for row in rows if "label" in row.values]
    if not labelled:
        message = "No row has a label. Name people's column `label`, or give --column label=NAME."
        raise input_error(path, None, message)
    return all_or_refuse(shaped, labelled)
