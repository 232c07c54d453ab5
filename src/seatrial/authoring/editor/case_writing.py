"""Compute a file's new text after one of its cases is changed, added or removed."""

import json
import re

from seatrial.authoring.editor.file_of_cases import FileOfCases
from seatrial.authoring.editor.source_files import CannotWrite
from seatrial.authoring.editor.splicing import Splicer, identical, json_spans, line_end, newline_of
from seatrial.core.base import Json, as_text
from seatrial.files.tables import DOCUMENT_SUFFIXES, LINE_SUFFIXES, escape_formula
from seatrial.suites.case_files import LIST_COLUMNS, Columns, Origin

_TABLES = (".csv", ".tsv")
_PLAIN_ITEM = re.compile(r'[^\s\[{"|,;](?:[^|,;\n]*[^\s|,;])?')
_Place = tuple[str, ...]


def why_read_only(origin: Origin) -> str | None:
    """Return why the case at `origin` cannot be edited, or None if it can."""
    if origin.dataset:
        return f"This case is in {origin.dataset.reference}, which never changes. Publish a new version."
    suffix = _suffix(origin)
    if suffix in _TABLES or (not origin.source and (suffix in LINE_SUFFIXES or not origin.line)):
        return None
    kind = (
        "a file with renamed or ignored keys"
        if suffix in LINE_SUFFIXES + DOCUMENT_SUFFIXES
        else f"a {suffix} file"
    )
    return f"This case is in {kind}, which the editor does not write. Edit that file."


def rewritten(file: FileOfCases, old: Json, new: Json) -> str:
    """Return the file's text with `old` replaced by `new`.

    With no `old`, `new` is appended to the list that holds the case in question. With no `new`, `old` is removed.
    """
    if file.origin.line is None:
        return _in_document(file, old, new)
    start = file.row_start(file.position)
    if file.origin.source:
        return Table(file).rewritten(start, old, new)
    return _in_lines(file.text, start, old, new)


def _suffix(origin: Origin) -> str:
    return origin.document.path.suffix.lower() if origin.document.path else ""


def _in_document(file: FileOfCases, old: Json, new: Json) -> str:
    root, place = file.spans()
    splicer, parent = Splicer(file.text, is_json=file.is_json), root.at(place[:-1])
    if not (place and parent and parent.kind == "list"):
        alone = root.at(tuple(step for step in place if isinstance(step, str)))
        if not (old and new and alone and splicer.change(alone, old, new)):
            raise CannotWrite("its cases are not written out as a list. Make them one, or edit the file.")
    elif old is None:
        splicer.add(parent, parent.parts[-1], [new])
    elif new is not None:
        splicer.change_part(parent, parent.parts[int(place[-1])], old, new)
    elif len(parent.parts) > 1:
        splicer.remove(parent, {place[-1]})
    else:
        raise CannotWrite("this is its only case. Add another first, or take the file out of the suite.")
    return splicer.result()


def _in_lines(text: str, start: int, old: Json, new: Json) -> str:
    if old is None:
        return _appended(text, json.dumps(new, ensure_ascii=False))
    if new is None:
        return _without(text, start, line_end(text, start))
    splicer, span = Splicer(text, is_json=True), json_spans(text, (), start)
    splicer.change(span, old, new)
    return splicer.result()


def _without(text: str, start: int, end: int) -> str:
    """Remove whole lines, with the line break before them, or at the top of the text with the one after."""
    if not start:
        return text[end + len(newline_of(text)) :]
    return text[: start - (2 if text.endswith("\r\n", 0, start) else 1)] + text[end:]


def _appended(text: str, line: str) -> str:
    newline = newline_of(text)
    return text + ("" if text.endswith(("\n", "\r")) else newline) + line + newline


class Table:
    """Edit a CSV or TSV file, changing only the cells that differ. A new key adds a column at the end."""

    def __init__(self, file: FileOfCases) -> None:
        assert file.origin.source
        self._text, self._layout = file.text, file.layout
        self.header_start = file.line_starts[self._layout.header_line - 1]
        self._cell = re.compile(rf' *"(?:[^"]|"")*"|[^\r\n{re.escape(self._layout.separator)}]*')
        columns = Columns(file.source.path, file.origin.source)
        self._places: dict[_Place, int] = {}
        for index, name in self._layout.names:
            try:
                place = columns.place_of(name)
            except ValueError:  # An unknown column that is empty throughout.
                continue
            if place:
                self._places[place] = index
        self._added: list[str] = []

    def rewritten(self, start: int, old: Json, new: Json) -> str:
        text = self._text
        cells, end = self.row_at(start)
        if new is None:
            return _without(text, start, end)
        if old is None:
            text = _appended(text, self._row([""] * self._layout.width, {}, new))
        else:
            text = text[:start] + self._row(cells, old, new) + text[end:]
        if not self._added:
            return text
        start = self.header_start
        header, end = self.row_at(start)
        header = [*header[: self._layout.width], *map(self._quoted, self._added)]
        return text[:start] + self._layout.separator.join(header) + text[end:]

    def row_at(self, at: int, text: str | None = None) -> tuple[list[str], int]:
        """Return the cells as written, and the end, of the row at an offset of `text` or else of the file."""
        cells, text = [], self._text if text is None else text
        while found := self._cell.match(text, at):
            cells.append(found[0])
            at = found.end()
            if not text.startswith(self._layout.separator, at):
                break
            at += 1
        return cells, at

    def _row(self, cells: list[str], old: dict[str, Json], new: dict[str, Json]) -> str:
        before, after = self._flat(old, ()), self._flat(new, ())
        for place in before | after:
            if (place in before) == (place in after) and identical(before.get(place), after.get(place)):
                continue
            if place not in self._places:
                self._places[place] = self._layout.width + len(self._added)
                self._added.append(".".join(place[1:] if place[0] == "expect" else place))
            index = self._places[place]
            cells += [""] * (index + 1 - len(cells))
            cells[index] = self._quoted(_cell_text(place, after[place])) if place in after else ""
        return self._layout.separator.join(cells)

    def _flat(self, data: dict[str, Json], outer: _Place) -> dict[_Place, Json]:
        flat: dict[_Place, Json] = {}
        for key, value in data.items():
            place = (*outer, key)
            has_inner_columns = any(each[: len(place)] == place != each for each in self._places)
            if (
                isinstance(value, dict)
                and place not in self._places
                and (place == ("expect",) or has_inner_columns)
            ):
                flat |= self._flat(value, place)
            else:
                flat[place] = value
        return flat

    def _quoted(self, text: str) -> str:
        if not re.search(r'[",;|\t\r\n]', text):
            return text
        return '"' + text.replace('"', '""').replace("\n", newline_of(self._text)) + '"'


def _cell_text(place: _Place, value: Json) -> str:
    if isinstance(value, int | float) or value is None:
        return json.dumps(value)
    takes_list = place[-1] in LIST_COLUMNS
    is_own_key = len(place) == 1 or (place[0], len(place)) == ("expect", 2)
    if isinstance(value, list) and value and is_own_key:
        if takes_list and all(isinstance(each, str) and _PLAIN_ITEM.fullmatch(each) for each in value):
            value = "|".join(value)
        elif place[-1] == "regex" and len(value) == 1 and not value[0].startswith(("[", "{")):
            value = value[0]
    return escape_formula(as_text(value))
