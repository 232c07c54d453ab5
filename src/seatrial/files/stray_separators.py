"""Find a separator that was typed as part of a cell's text. Unquoted, it shifts the cells after it."""

import csv
import io
import re

_QUOTED = re.compile(r'(?:^|(?<=,))( *)"(?:[^"]|"")*+"')
_IN_TEXT = re.compile(r"(?<=[\w)%]), +(?=[^\s,\0])|[$€£¥]\d{1,3},(?=\d{3}\b)|(?<=\d),(?=000\b)")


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
    by_spacing = separator == "," and ", " not in lines[0]
    for start, end, count in rows[1:]:
        if count > width:
            return header_line + start, f"This row has {count} cells, and the table has {width} columns"
        if by_spacing and _IN_TEXT.search(row := "".join(lines[start:end])):
            bare = _QUOTED.sub("\\1\0", row)
            # A row with a space after every comma is just written that way.
            if (found := _IN_TEXT.search(bare)) and re.search(r",[^\s,]", bare):
                near = bare[max(found.start() - 15, 0) : found.end() + 15].replace("\0", "…").strip()
                return header_line + start, f"The comma in {near!r} ends a cell, but reads as text"
    return None
