"""Take a case's own text from its file, and put such text back, so that restoring a case gives back its bytes."""

from collections.abc import Iterator

from seatrial.authoring.editor.case_writing import Table
from seatrial.authoring.editor.file_of_cases import FileOfCases
from seatrial.authoring.editor.source_files import CannotWrite
from seatrial.authoring.editor.splicing import Splicer, line_end, newline_of
from seatrial.core.base import Record


class CaseText(Record, frozen=True):
    """A case as it stood in its file, with its comments and the cells that Seatrial does not read."""

    text: str
    file: str
    """Relative to the suite's folder."""
    after: str | None = None
    before: str | None = None
    """The ids of the cases that it stood after and before."""
    lead: str = ""
    trail: str = ""
    """What lay between it and those two."""
    header: str | None = None
    """Its table's header."""


def text_of(file: FileOfCases, name: str) -> CaseText:
    """Return the text of the case in question. Raises `CannotWrite`."""
    at, text, extents = file.position, file.text, _extents(file)
    start, end = extents[at]
    after, lead = (file.ids[at - 1], text[extents[at - 1][1] : start]) if at - 1 in extents else (None, "")
    before, trail = (file.ids[at + 1], text[end : extents[at + 1][0]]) if at + 1 in extents else (None, "")
    header = text[slice(*_header_of(file))] if file.origin.source else None
    return CaseText(text[start:end], name, after, before, lead, trail, header)


def put_back(file: FileOfCases, old: CaseText, case_id: str) -> Iterator[tuple[str, int]]:
    """Yield texts of the file that have `old` again, the most faithful first, each with the case's position.

    It replaces the case in question if that has the same id, and otherwise goes beside it.
    """
    text, at, own = file.text, file.position, _in_present_columns(file, old)
    start, end = _extents(file)[at]
    newline = newline_of(text)
    if file.ids[at] == case_id:
        text = text[:start] + own + text[end:]
    elif file.ids[at] == old.before:
        # Removing a case's lines leaves the blank lines around it. Removing it from brackets takes a comma too.
        left = old.trail.removeprefix(newline) if old.trail.startswith(newline) else ""
        between = newline if old.trail.startswith(newline) else old.trail
        start -= len(left) if text.endswith(left, 0, start) else 0
        text = text[:start] + own + between + text[start:]
    else:
        lead = old.lead if old.after else old.trail
        is_on_own_lines = lead.endswith(newline)
        left = lead.removesuffix(newline) if is_on_own_lines else ""
        end += len(left) if text.startswith(left, end) else 0
        text, at = text[:end] + (newline if is_on_own_lines else lead) + own + text[end:], at + 1
    if old.header and file.origin.source:
        start, end = _header_of(file)
        if text[start:end] != old.header and _extends(file, old.header):
            # Without the columns that were added since. It does not load if another row has come to use them.
            yield text[:start] + old.header + text[end:], at
    yield text, at


def _extents(file: FileOfCases) -> dict[int, tuple[int, int]]:
    """Return where the case in question and its neighbours start and end, by their positions."""
    near = range(max(file.position - 1, 0), min(file.position + 2, len(file.ids)))
    if file.origin.line:
        starts = {at: file.row_start(at) for at in near}
        if not file.origin.source:
            return {at: (start, line_end(file.text, start)) for at, start in starts.items()}
        table = Table(file)
        return {at: (start, table.row_at(start)[1]) for at, start in starts.items()}
    if not file.is_listed:
        return {file.position: (0, len(file.text))}
    root, place = file.spans()
    parent = root.at(place[:-1])
    if not (parent and parent.kind == "list"):
        raise CannotWrite("its cases are not written out as a list. Make them one, or edit the file.")
    splicer = Splicer(file.text, is_json=file.is_json)
    return {at: splicer.extent(parent, parent.parts[file.excerpt_index(at)]) for at in near}


def _header_of(file: FileOfCases) -> tuple[int, int]:
    table = Table(file)
    return table.header_start, table.row_at(table.header_start)[1]


def _extends(file: FileOfCases, header: str) -> bool:
    """Return whether the table still has the columns of `header`, in order, and perhaps more after them."""
    separator = file.layout.separator
    return (file.text[slice(*_header_of(file))] + separator).startswith(header.rstrip(separator) + separator)


def _in_present_columns(file: FileOfCases, old: CaseText) -> str:
    if not (old.header and file.origin.source) or _extends(file, old.header):
        return old.text
    table = Table(file)
    names = (each.strip(' "') for each in table.row_at(0, old.header)[0])
    cells = dict(zip(names, table.row_at(0, old.text)[0], strict=False))
    present = table.row_at(table.header_start)[0]
    return file.layout.separator.join(cells.get(each.strip(' "'), "") for each in present)
