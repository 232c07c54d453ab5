"""Find the evidence in a long value, and choose the parts of it to show."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import msgspec

from seatrial.core.base import Json, as_text
from seatrial.core.text import one_line
from seatrial.report.format import printable
from seatrial.report.view.differences import Span, word_differences

_MOST_MARKS = 10
_MOST_WINDOWS = 40
_AROUND = 120
_ONE_LINE = 100
_LONG_TEXT = 20_000
_IGNORED = r"(?:\\[nrt]|[\s\\*_`])"
"""Spacing, JSON's escapes and Markdown's emphasis, in which a faithful quotation may differ from its source."""


class Quote:
    """A passage to mark wherever it occurs, whatever its letter case and spacing."""

    def __init__(self, passage: str, *, whole_words: bool = False) -> None:
        passage = _lower(passage)
        pattern = f"{_IGNORED}{{0,200}}+".join(map(re.escape, re.sub(_IGNORED, "", passage)))
        pattern = pattern or re.escape(passage.strip()) or "(?!)"
        self._pattern = re.compile(rf"(?<![^\W_]){pattern}(?![^\W_])" if whole_words else pattern)
        self._longest_word = max(re.findall(r"[^\W_]+", re.sub(_IGNORED, " ", passage)), key=len, default="")

    def spans(self, lowered: str) -> list[Span]:
        if len(lowered) > _LONG_TEXT and self._longest_word not in lowered:  # Far quicker than the pattern.
            return []
        return [found.span() for found in islice(self._pattern.finditer(lowered), _MOST_MARKS)]


class Excerpt(NamedTuple):
    pieces: list[tuple[str, bool]]
    """Each piece of text, and whether it is marked."""
    is_cut: bool

    def lines(self) -> list[list[tuple[str, bool]]]:
        """Return the pieces of each line."""
        lines: list[list[tuple[str, bool]]] = [[]]
        for text, is_marked in self.pieces:
            for part in re.findall(r"[^\n]*\n|[^\n]+", text):
                lines[-1].append((part, is_marked))
                if part.endswith("\n"):
                    lines.append([])
        return list(filter(None, lines))


def written(value: Json) -> str:
    """Return a value as text. Long JSON is indented."""
    if isinstance(value, str):
        return value
    compact = as_text(value) or "null"
    return msgspec.json.format(compact, indent=0 if len(compact) <= _ONE_LINE else 2)


def marks_in(text: str, quotes: Sequence[Quote]) -> list[Span]:
    lowered = _lower(text) if quotes else ""
    return _joined(span for quote in quotes for span in quote.spans(lowered))


def windows(length: int, marks: Sequence[Span], most: int) -> list[Span]:
    """Return the spans to show of a text: its start, and each mark with its context."""
    if length <= most + _AROUND:
        return [(0, length)]
    around = [
        (max(start - _AROUND, 0), min(end + _AROUND, start + most + _AROUND, length))
        for start, end in marks[:_MOST_WINDOWS]
    ]
    # Late evidence must not be pushed out of sight by a long start.
    head = min(most, 2 * _AROUND) if marks and marks[0][0] > most // 2 else most
    return _joined([(0, head), *around])


def split_at(marks: Sequence[Span], at: int, stop: int) -> Iterator[tuple[int, int, bool]]:
    """Divide the span from `at` to `stop` at the edges of the marks. Yields whether each part is marked."""
    for start, end in marks:
        start, end = max(start, at), min(end, stop)
        if start < end:
            if at < start:
                yield at, start, False
            yield start, end, True
            at = end
    if at < stop:
        yield at, stop, False


def excerpt(text: str, marks: Sequence[Span], most: int) -> Excerpt:
    shown = windows(len(text), marks, most)
    pieces: list[tuple[str, bool]] = []
    for window in shown:
        pieces += [(visible(text[start:end]), marked) for start, end, marked in split_at(marks, *window)]
        if window[1] < len(text):
            pieces.append((" … ", False))
    return Excerpt(pieces, shown != [(0, len(text))])


def contrasted(before: Json, after: Json, most: int = 400) -> tuple[Excerpt, Excerpt]:
    """Return both values with the words that differ marked. Long ones are cut around those words."""
    are_texts = isinstance(before, str) and isinstance(after, str)
    old, new = (before, after) if are_texts else (one_line(before), one_line(after))
    removed, added = word_differences(old, new)
    return excerpt(old, removed, most), excerpt(new, added, most)


def visible(text: str) -> str:
    """Spell out the characters that would hide or reorder others."""
    return printable(text.replace("\r\n", "\n"))


def _lower(text: str) -> str:
    """Keep every character in its place: the dotted capital I alone has a longer lower case."""
    return text.replace("İ", "i").lower()


def _joined(spans: Iterable[Span]) -> list[Span]:
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(joined[-1][1], end)
        else:
            joined.append((start, end))
    return joined
