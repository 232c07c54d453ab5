"""One file of a suite's cases, seen around one case, so that an edit need not parse the rest of a long file."""

import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any

import yaml

from seatrial.authoring.editor.source_files import CannotWrite, SourceFile
from seatrial.authoring.editor.splicing import TextSpan, json_spans, yaml_spans
from seatrial.core.errors import InputError
from seatrial.files.csv_reader import HEADER_WITHIN, Layout, has_decimal_commas, layout_of
from seatrial.files.documents import read_document
from seatrial.files.text import Place
from seatrial.suites.case_files import COLUMNS, CaseFile, Entry, Origin, read_entries

_LINE_BREAK = re.compile(r"\r\n?|\n")
_CASES_KEY = re.compile(rb'(?m)^(?:cases|[ \t]*"cases"):')
_FIRST_ITEM = re.compile(rb"(?m)^( *- |[ \t]+\{)")
_ANCHOR = re.compile(rb"&(?<=[\s\[{,]&)[\w\x80-\xff-]")


class FileOfCases:
    """A file, its cases' ids and origins in order, and the `position` among them of the case in question.

    `text` is an excerpt: the file without the cases that are far from that one and from both ends. Where those start
    is guessed from the layout, and the guess is used only if the excerpt then holds the expected cases.
    """

    def __init__(
        self,
        source: SourceFile,
        ids: Sequence[str],
        origins: Sequence[Origin],
        position: int,
        id_of: Callable[[Any], str | None],
    ) -> None:
        self.source, self.ids, self.origins = source, ids, origins
        self.position, self.origin = position, origins[position]
        self.is_json = source.path.suffix.lower() == ".json"
        self.is_listed = bool(
            self.origin.line or any(isinstance(each, int) for each in self.origin.place[-1:])
        )
        self._id_of = id_of
        self._left_out = self._far_entries()
        self.text = self._without(self._left_out)

    def index_of(self, position: int) -> int:
        """Return a case's index in its list, which in a suite file may also name files."""
        return position if self.origin.line else int(self.origins[position].place[-1])

    def excerpt_index(self, position: int) -> int:
        index = self.index_of(position)
        return index - sum(len(each) for each in self._left_out if each.stop <= index)

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *(found.end() for found in _LINE_BREAK.finditer(self.text)), len(self.text)]

    def row_start(self, position: int) -> int:
        """Return where the row of a case that is in the excerpt starts."""
        line = self.origins[position].line or 1
        for gap in (each for each in self._left_out if each.stop <= position):
            line -= (self.origins[gap.stop].line or 1) - (self.origins[gap.start].line or 1)
        return self.line_starts[line - 1]

    @cached_property
    def layout(self) -> Layout:
        """The separator and header of a table."""
        assert self.origin.source
        with self._as_file(self.text) as path:
            return layout_of(path, COLUMNS, self.origin.source.columns)

    def spans(self) -> tuple[TextSpan, Place]:
        """Locate a document's values along the case's place in the excerpt."""
        place = self.origin.place
        if self._left_out:
            place = (*place[:-1], self.excerpt_index(self.position))
        try:
            return (json_spans if self.is_json else yaml_spans)(self.text, place), place
        except yaml.YAMLError as error:
            raise CannotWrite(f"it cannot be read for editing ({error}).") from None

    def whole(self, text: str) -> bytes:
        """Return the file's content for an edited excerpt. Each gap is filled after the entry that it followed."""
        rest, content = text.encode(), memoryview(self.source.utf8)
        pieces: list[bytes | memoryview] = []
        for gap in self._left_out:
            start, end = self._extent(gap)
            last = content[self._starts[gap.start - 1] - 1 : start]  # With the line break before it.
            if rest.count(last) != 1:
                raise CannotWrite("the place of its other cases is unclear. Edit the file.")
            cut = rest.index(last) + len(last)
            pieces += [rest[:cut], content[start:end]]
            rest = rest[cut:]
        return self.source.encoded(b"".join([*pieces, rest]))

    def only_change(self, text: str, position: int, removed: int) -> list[Entry] | None:
        """Return the entries that `text` has in place of `removed` cases at `position`, with their origins.

        Returns None unless the excerpt shows that nothing else has changed.
        """
        if not self.is_listed or not (self._left_out or len(self.ids) <= 2 * HEADER_WITHIN):
            return None
        excerpts = [self.text, text]
        # One cell anywhere in a table decides how all of its numbers are read.
        if self._left_out and self.origin.source and (separator := self.layout.separator) != ",":
            texts = [*excerpts, self.source.utf8.decode()]
            if len({has_decimal_commas(each, separator) for each in texts}) > 1:
                return None
        try:
            (settings, before, _), (new_settings, after, lines) = map(self._parsed, excerpts)
        except (InputError, LookupError, TypeError):
            return None
        is_appended = position == len(self.ids)
        index = self.excerpt_index(position - is_appended) + is_appended
        end = len(after) - (len(before) - index - removed)
        others = new_settings, after[:index], after[end:]
        if end < index or others != (settings, before[:index], before[index + removed :]):
            return None
        if not self.origin.line:
            origin = self.origin._replace(
                place=(*self.origin.place[:-1], self.index_of(position - is_appended) + is_appended)
            )
            return [(origin, each) for each in after[index:end]]
        skipped = (self.origins[position - 1].line or 0) - lines[index - 1] if position else 0
        return [(self.origin._replace(line=lines[at] + skipped), after[at]) for at in range(index, end)]

    def shifted(
        self, origins: dict[str, Origin], text: str, position: int, case_id: str, new: Origin | None
    ) -> dict[str, Origin]:
        """Return a suite's origins once `text` has changed, added or removed the case at `position`."""
        lines = _count_lines(text) - _count_lines(self.text) if self.origin.line else 0
        was_there, origins = case_id in origins, dict(origins)
        added, later = bool(new) - was_there, position + was_there
        for id, each in zip(self.ids[later:], self.origins[later:], strict=True) if lines or added else ():
            if each.line:
                origins[id] = Origin(each.document, (), each.line + lines, each.source)
            else:
                origins[id] = Origin(each.document, (*each.place[:-1], int(each.place[-1]) + added))
        if not new:
            del origins[case_id]
        elif added:
            is_appended, items = position == len(self.ids), list(origins.items())
            at = list(origins).index(self.ids[position - is_appended]) + is_appended
            return dict([*items[:at], (case_id, new), *items[at:]])
        return origins

    def _far_entries(self) -> list[range]:
        """Return the indexes of the entries that the excerpt leaves out."""
        if not self.is_listed or len(self.ids) <= 2 * HEADER_WITHIN:
            return []
        near = (
            self.index_of(max(self.position - 1, 0)),
            self.index_of(min(self.position + 1, len(self.ids) - 1)),
        )
        last = self.index_of(len(self.ids) - 1)
        head = HEADER_WITHIN if self.origin.source else 2  # A table's layout is told from its first rows.
        gaps = [range(head, near[0] - 1), range(max(near[1] + 2, head), last - 1)]
        gaps = [each for each in gaps if each]
        if len(self._starts) <= last or (
            not self.origin.line and _ANCHOR.search(self.source.utf8, self._starts[0])
        ):
            return []
        try:
            entries = self._parsed(self._without(gaps))[1]
            for position in (self.position, len(self.ids) - 1):
                index = self.index_of(position)
                entry = entries[index - sum(len(each) for each in gaps if each.stop <= index)]
                if self._id_of(entry) != self.ids[position]:
                    return []
        except (InputError, LookupError, TypeError):
            return []
        return gaps

    @cached_property
    def _starts(self) -> list[int]:
        """The offset in bytes of the line on which each entry starts."""
        content = self.source.utf8
        if self.origin.line:
            starts = list(accumulate(map(len, content.splitlines(keepends=True)), initial=0))
            return [starts[line - 1] for each in self.origins if (line := each.line or 1) <= len(starts)]
        key = _CASES_KEY.search(content) if self.origin.place[:-1] else None
        first = _FIRST_ITEM.search(content, key.end() if key else 0)
        if not first:
            return []
        later = re.compile(re.escape(b"\n" + first[0])).finditer(content, first.start())
        return [first.start(), *(each.start() + 1 for each in later)]

    def _extent(self, indexes: range) -> tuple[int, int]:
        return self._starts[indexes.start], self._starts[indexes.stop]

    def _without(self, gaps: Sequence[range]) -> str:
        edges = [0, *(edge for gap in gaps for edge in self._extent(gap)), None]
        kept = (self.source.utf8[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
        return b"".join(kept).decode(errors="replace")

    @contextmanager
    def _as_file(self, text: str) -> Iterator[Path]:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, self.source.path.name)
            path.write_bytes(text.encode(self.source.encoding))
            yield path

    def _parsed(self, text: str) -> tuple[Any, list[Any], list[int]]:
        """Return what a text holds beside its list of entries, that list, and the line of each row."""
        with self._as_file(text) as path:
            if self.origin.line:
                rows = list(read_entries(path, self.origin.source or CaseFile(path.name)))
                return None, [data for _, data in rows], [origin.line or 0 for origin, _ in rows]
            data = read_document(path).data
        return (data, list(data.pop("cases")), []) if self.origin.place[:-1] else (None, list(data), [])


def _count_lines(text: str) -> int:
    return text.count("\n") + text.count("\r") - text.count("\r\n")
