"""Find a separator that was typed as part of a cell's text. Unquoted, it shifts the cells after it."""

import csv
import io
import re

_QUOTED = r'(?:^|(?<={0}))( *)"(?:[^"]|"")*+"'
_IN_PROSE = r"(?<=[\w)%]){0} +(?=[^\s{0}\0])"
_IN_AN_AMOUNT = r"[$€£¥]\d{1,3},(?=\d{3}\b)|(?<=\d),(?=000\b)"


def find_stray(text: str, separator: str, header_line: int) -> tuple[int, str] | None:
    """Return the line of the first row below the header that seems to have one, and the sign of it."""
    lines = io.StringIO(text).readlines()[header_line - 1 :]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, start = list[tuple[int, int, int]](), 0
    for cells in reader:
        if not rows or (len(cells) > 1 and any(map(str.strip, cells))):
            rows.append((start, reader.line_num, len(cells)))
        start = reader.line_num
    # Some programs end every row but the header with a separator.
    width = max(rows[0][2], min((each[2] for each in rows[1:]), default=0))
    edge = re.escape(separator)
    quoted, tight = re.compile(_QUOTED.format(edge)), re.compile(rf"{edge}[^\s{edge}]")
    in_prose = re.compile(_IN_PROSE.format(edge) + (f"|{_IN_AN_AMOUNT}" if separator == "," else ""))
    by_spacing = separator in ",;" and f"{separator} " not in lines[0]
    for start, end, count in rows[1:]:
        if count > width:
            return header_line + start, f"This row has {count} cells, and the table has {width} columns"
        if by_spacing and in_prose.search(row := "".join(lines[start:end])):
            bare = quoted.sub("\\1\0", row)
            # A row with a space after every separator is just written that way.
            if (found := in_prose.search(bare)) and tight.search(bare):
                near = bare[max(found.start() - 15, 0) : found.end() + 15].replace("\0", "…").strip()
                return header_line + start, f"The {separator!r} in {near!r} ends a cell, but reads as text"
    return None
