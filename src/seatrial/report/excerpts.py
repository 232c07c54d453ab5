"""Shorten long values for an HTML page, and mark the passages that a judge quoted."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import msgspec

from seatrial.core.base import Json, as_text
from seatrial.core.judgement import judgement_of
from seatrial.core.score import Score
from seatrial.core.text import one_line
from seatrial.report.differences import word_differences
from seatrial.report.format import printable

_MOST_SEARCHED = 400_000
_MOST_MARKS = 10
_AROUND = 80
_ONE_LINE = 100


class Excerpt(NamedTuple):
    pieces: list[tuple[str, bool]]
    """Each piece of text, and whether a judge quoted it."""
    is_cut: bool
    length: int
    is_data: bool

    def lines(self) -> list[list[tuple[str, bool]]]:
        """Return the pieces of each line."""
        lines: list[list[tuple[str, bool]]] = [[]]
        for text, is_quoted in self.pieces:
            for part in re.findall(r"[^\n]*\n|[^\n]+", text):
                lines[-1].append((part, is_quoted))
                if part.endswith("\n"):
                    lines.append([])
        return list(filter(None, lines))


def written(value: Json, *, dense: bool = False) -> str:
    """Return a value as text. Long JSON is indented unless `dense` is set."""
    if isinstance(value, str):
        return value
    compact = as_text(value) or "null"
    return msgspec.json.format(compact, indent=0 if dense or len(compact) <= _ONE_LINE else 2)


def quotations(scores: Iterable[Score]) -> list[re.Pattern[str]]:
    """Return a pattern for each of the judges' quotations. Like their validation, it ignores case and spacing."""
    judged = filter(None, map(judgement_of, scores))
    quotes = {quote for each in judged for vote in each.votes or each.screen_votes for quote in vote.quotes}
    return [
        re.compile(r"\s*".join(map(re.escape, "".join(quote.split()))), re.I)
        for quote in quotes
        if quote.strip()
    ]


def excerpt(value: Json, quotes: Sequence[re.Pattern[str]], most: int, *, dense: bool) -> Excerpt:
    """Return the first `most` characters of `value`, and any later quotation with its context."""
    text = written(value, dense=dense)
    searches = (islice(quote.finditer(text, 0, _MOST_SEARCHED), _MOST_MARKS) for quote in quotes)
    marks = _joined(found.span() for search in searches for found in search)
    return _cut(text, marks, most, not isinstance(value, str))


def _cut(text: str, marks: Sequence[tuple[int, int]], most: int, is_data: bool) -> Excerpt:
    around = (
        (max(start - _AROUND, 0), min(end + _AROUND, start + most + _AROUND, len(text)))
        for start, end in marks[: 4 * _MOST_MARKS]
    )
    shown = _joined([(0, min(most, len(text))), *around])
    pieces: list[tuple[str, bool]] = []
    for start, end in shown:
        pieces += _marked(text, start, end, marks)
        if end < len(text):
            pieces.append((" … ", False))
    return Excerpt(pieces, shown != [(0, len(text))], len(text), is_data)


def contrasted(before: Json, after: Json, most: int = 400) -> tuple[Excerpt, Excerpt]:
    """Return both values with the words that differ marked. Long ones are cut around those words."""
    are_texts = isinstance(before, str) and isinstance(after, str)
    old, new = (before, after) if are_texts else (one_line(before), one_line(after))
    removed, added = word_differences(old, new)
    return _cut(old, removed, most, not are_texts), _cut(new, added, most, not are_texts)


def visible(text: str) -> str:
    """Spell out the characters that would hide or reorder others."""
    return printable(text.replace("\r\n", "\n"))


def _marked(text: str, at: int, stop: int, marks: Sequence[tuple[int, int]]) -> Iterator[tuple[str, bool]]:
    for start, end in marks:
        if at <= start < stop:
            yield visible(text[at:start]), False
            yield visible(text[start : min(end, stop)]), True
            at = min(end, stop)
    yield visible(text[at:stop]), False


def _joined(spans: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    joined: list[tuple[int, int]] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(joined[-1][1], end)
        else:
            joined.append((start, end))
    return joined
