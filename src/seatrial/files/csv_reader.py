"""Read CSV, TSV and xlsx tables, allowing for any usual separator, titles, empty rows and Markdown fences."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from seatrial.core.errors import InputError, did_you_mean
from seatrial.files.scalars import SURE_DECIMAL_COMMA, Cell, DecimalCommaCell, column_key, name_finder, shown
from seatrial.files.stray_separators import find_stray
from seatrial.files.text import MAX_FILE_BYTES, input_error, read_text

Line = tuple[int, list[str]]
"""A row's first line number, and its cells without the trailing empty ones."""
_CellMaker = Callable[[str], Cell]

HEADER_WITHIN = 30
_BLANKS = " \t\xa0\u200b\ufeff"
_FENCE = re.compile(r"(`{3,}|~{3,})\w*")
# `sum` and `mean` without a capital are likelier to be ids.
_TOTAL = re.compile(
    r"(?:(?i:(?:grand |sub-? ?)?totals?|summe|gesamt(?:summe)?|totale|totaal)|Sum|SUM|Average|AVERAGE|Mean)"
    r"(?: ?\(.*\))? ?:?"
)
_FIGURE = re.compile(r"\W*+(?:[A-Z]{3} ?)?[\d\W]*+(?:[A-Z]{3}|records?|rows?|cases?)?\W*")
_LIKE_A_SUM = (
    "This row looks like a sum of the others. Remove it, with any footer below it. "
    "If it is data, give the table as JSON Lines."
)
_SECOND_HEADER = (
    "This row looks like a second header, with other columns than the first. "
    "Give all rows the same columns, or keep each table in a file of its own."
)
_ABOVE_THE_HEADER = (
    "This row looks like data, but the header is below it, on line {line}, as after a sort. "
    "Move the header to the top. If the row is a title, remove it."
)
_STRAY = (
    "Put a cell that holds the separator in double quotes. If the cells are in the right columns, remove the extra "
    "separator or the space after it, or quote the cell before it."
)
_QUOTING = 'Quote a cell that holds the separator, a quote or JSON, and double each quote inside it: "[""a"", ""b""]".'


def read_grid(
    path: Path, known: Collection[str], columns: Mapping[str, str], sheet: str | None
) -> Iterator[tuple[int, dict[str, Cell]]]:
    """Yield the line and the filled cells, by column name, of each row below the header."""
    keys = _keys(known, columns)
    text = separator = ""
    if path.suffix.lower() == ".xlsx":
        lines, cell = _sheet(path, keys, sheet)
    else:
        text, separator = _text_and_separator(path, keys)
        lines = _trimmed(_split(path, text, separator))
        cell = DecimalCommaCell if has_decimal_commas(text, separator) else Cell
    top = list(islice(lines, HEADER_WITHIN))
    if not top:
        return
    start = _header_index(top, keys)
    header = top[start][1]
    names = _names(path, top[start], known, columns)
    titles = set(map(str.lower, header)) if _matches(header, keys) else set()
    # Rows above the header are taken for a title, unless they are a table of their own.
    if any(_is_another_header(cells, titles) for _, cells in top[: max(start - 1, 0)]):
        raise input_error(path, top[start][0], _SECOND_HEADER)
    if line := _data_above(top, start):
        raise input_error(path, line, _ABOVE_THE_HEADER.format(line=top[start][0]))
    for line, cells in chain(top[start + 1 :], lines):
        if not titles and len(keys) > 1 and _matches(cells, keys) > 1:
            raise input_error(path, top[start][0], _ABOVE_THE_HEADER.format(line=line))
        if cells == header:  # Exports that were joined into one file.
            continue
        if _is_another_header(cells, titles):
            raise input_error(path, line, _SECOND_HEADER)
        if _is_total(cells):
            raise input_error(path, line, _LIKE_A_SUM)
        if len(cells) > len(header):
            extra = f"{shown(cells[-1])} stands beyond the header's {len(header)} columns."
            raise input_error(path, line, f"{extra} {_QUOTING}")
        yield (
            line,
            {name: cell(cells[index]) for index, name in names if index < len(cells) and cells[index]},
        )
    # Cases are typed by hand. Programs write the other tables, and leave a cell's leading space unquoted.
    if text and "expect" in known and (stray := find_stray(text, separator, top[start][0])):
        raise input_error(path, stray[0], f"{stray[1]}. {_STRAY}")


def _keys(known: Collection[str], columns: Mapping[str, str]) -> set[str]:
    return {column_key(name) for name in (*known, *columns.values())}


def _data_above(top: list[Line], start: int) -> int | None:
    """Return the line of a row above the header that may be data, and not a title.

    A title is one cell or a `Label:` with its values. Other short notes need an empty row below them.
    """

    def filled(cells: list[str]) -> list[int]:
        return [index for index, cell in enumerate(cells) if cell]

    ends = [line + sum(cell.count("\n") for cell in cells) for line, cells in top]
    apart = [top[at + 1][0] > end + 1 for at, end in enumerate(ends[:-1])]
    spaced_out = all(apart[start:]) and len(apart) > start + 1
    shapes = [filled(cells) for _, cells in top[start:]]
    for at, (line, cells) in enumerate(top[:start]):
        shape, set_apart = filled(cells), any(apart[at:start]) and not spaced_out
        if len(shape) == 1:
            is_data = not set_apart and shape in shapes
        elif cells[shape[0]].endswith(":"):
            is_data = False
        else:
            is_data = not set_apart or (len(shape) > 2 and shape in shapes)
        if is_data:
            return line
    return None


def _is_another_header(cells: list[str], titles: set[str]) -> bool:
    shared = len(titles.intersection(map(str.lower, cells)))
    return shared > 1 and 2 * shared > min(len(cells), len(titles))


def _trimmed(rows: Iterable[tuple[int, Iterable[str]]]) -> Iterator[Line]:
    for line, row in rows:
        cells = [cell.strip(_BLANKS) for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells and not (len(cells) == 1 and _FENCE.fullmatch(cells[0])):
            yield line, cells


def _is_total(cells: list[str]) -> bool:
    filled = filter(None, cells)
    return bool(_TOTAL.fullmatch(next(filled))) and all(map(_FIGURE.fullmatch, filled))


def _matches(cells: list[str], keys: set[str]) -> int:
    return len(keys.intersection(column_key(cell) for cell in cells if len(cell) < 200))


def _header_index(top: list[Line], keys: set[str]) -> int:
    """Find the header: the first row with the most known columns, or else the first as wide as the table."""
    matches = [_matches(cells, keys) for _, cells in top]
    if any(matches):
        return matches.index(max(matches))
    widest = max(len(cells) for _, cells in top)
    usual = sorted(len(cells) for _, cells in top)[len(top) // 2]
    full = (
        i for i, (_, cells) in enumerate(top) if len(cells) >= usual and 2 * sum(map(bool, cells)) >= widest
    )
    return next(full, 0)


def _names(
    path: Path, header: Line, known: Collection[str], columns: Mapping[str, str]
) -> list[tuple[int, str]]:
    """Return each column's position and name. A column without a header is named by its position."""
    line, cells = header
    keys = [column_key(cell) for cell in cells]
    names = []
    for ours, theirs in columns.items():
        if keys.count(column_key(theirs)) != 1:
            message = f"Expected one column {theirs!r} among {', '.join(cells)}.{did_you_mean(theirs, cells)}"
            raise input_error(path, line, message)
        names.append((keys.index(column_key(theirs)), ours))
    mapped = {index for index, _ in names}
    known_name = name_finder(known)
    taken = set()
    for index, cell in enumerate(cells):
        name = known_name(cell) or cell or f"column {index + 1}"
        if name in taken:
            raise input_error(path, line, f"Two columns are named {name!r}. Rename or remove one.")
        if index not in mapped and name not in columns:
            taken.add(name)
            names.append((index, name))
    return names


class Layout(NamedTuple):
    separator: str
    header_line: int
    width: int
    names: list[tuple[int, str]]


def layout_of(path: Path, known: Collection[str], columns: Mapping[str, str]) -> Layout:
    """Return the separator and header that `read_grid` detects in a CSV or TSV file that has rows."""
    keys = _keys(known, columns)
    text, separator = _text_and_separator(path, keys)
    top = list(islice(_trimmed(_split(path, text, separator)), HEADER_WITHIN))
    header = top[_header_index(top, keys)]
    return Layout(separator, header[0], len(header[1]), _names(path, header, known, columns))


def _text_and_separator(path: Path, keys: set[str]) -> tuple[str, str]:
    text = read_text(path)
    csv.field_size_limit(MAX_FILE_BYTES)
    if declared := re.match(r'"?sep=([,;|\t])"?\n', text):
        separator, text = declared[1], text[declared.end() - 1 :]
    else:
        separators = "\t,;|" if path.suffix.lower() == ".tsv" else ",;\t|"
        separator = max(separators, key=lambda each: _separator_score(path, text[:1_000_000], each, keys))
    return text, separator


def has_decimal_commas(text: str, separator: str) -> bool:
    """Return whether a cell can only be a number with a decimal comma."""
    edge = re.escape(separator)
    telling_cell = rf'(?:^|{edge})"?{SURE_DECIMAL_COMMA}"?(?:\r|$|{edge})'
    return separator != "," and "," in text and bool(re.search(telling_cell, text, re.MULTILINE))


def _separator_score(path: Path, text: str, separator: str, keys: set[str]) -> tuple[int, int, int]:
    """Score how well a separator splits the top of a file."""
    top: list[Line] = []
    with suppress(InputError):
        top.extend(islice(_trimmed(_split(path, text, separator)), HEADER_WITHIN))
    if not top:
        return 0, 0, 0
    start = _header_index(top, keys)
    header = top[start][1]
    fitting = sum(1 < len(cells) <= len(header) for _, cells in top[start:])
    return _matches(header, keys), fitting, len(header)


def _split(path: Path, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise input_error(
            path, line, f"The quotes in this row do not pair up ({error}). {_QUOTING}"
        ) from None


def _sheet(path: Path, keys: set[str], name: str | None) -> tuple[Iterator[Line], _CellMaker]:
    from seatrial.files.workbooks import read_sheets

    book = read_sheets(path, name)
    sheets = {title: list(_trimmed(sheet.rows)) for title, sheet in book.items()}
    filled = [title for title, lines in sheets.items() if lines]
    fitting = [
        title
        for title in filled
        if any(_matches(cells, keys) > 1 for _, cells in sheets[title][:HEADER_WITHIN])
    ]
    titles = fitting or filled
    if len(titles) > 1:
        raise input_error(path, None, f"Several sheets hold rows: {', '.join(titles)}. Name one as `sheet`.")
    if not titles:
        return iter(()), Cell
    texts = book[titles[0]].decimal_comma_texts
    return iter(sheets[titles[0]]), lambda text: DecimalCommaCell(text) if text in texts else Cell(text)
