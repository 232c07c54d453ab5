"""Find the words in which two texts differ."""

import re
from difflib import SequenceMatcher
from itertools import accumulate

from seatrial.core.text import common_length

Span = tuple[int, int]

_WORD = re.compile(r"\\.|\w{1,40}|\s+|.", re.DOTALL)
_LINE = re.compile(r".*\n|.+")
_MOST_ITEMS = 800
"""Matching takes quadratic time, so a longer stretch is matched by lines, or marked as a whole."""
_MOST_CHARACTERS = 200_000
_LONGEST_WORD = 40
_FEW_LINES = 6


def word_differences(old: str, new: str) -> tuple[list[Span], list[Span]]:
    """Return the spans removed from `old` and those added in `new`. An empty span is the place of the other's."""
    if old == new:
        return [], []
    start = common_length(old, new)
    start -= _word_length(old[max(start - _LONGEST_WORD, 0) : start][::-1])
    tail = common_length(old[start:][::-1], new[start:][::-1])
    tail -= _word_length(old[len(old) - tail :][:_LONGEST_WORD])
    pairs = _changed(old, new, (start, len(old) - tail), (start, len(new) - tail))
    return [one for one, _ in pairs], [other for _, other in pairs]


def _word_length(text: str) -> int:
    found = re.match(r"\w+", text)
    return found.end() if found else 0


def _changed(old: str, new: str, one: Span, other: Span) -> list[tuple[Span, Span]]:
    if max(one[1] - one[0], other[1] - other[0]) > _MOST_CHARACTERS:
        return [(one, other)]
    has_few_lines = old.count("\n", *one) < _FEW_LINES
    if has_few_lines and (by_word := _matched(_WORD, old, new, one, other)) is not None:
        return by_word
    by_line = _matched(_LINE, old, new, one, other) or [(one, other)]
    return [each for pair in by_line for each in _matched(_WORD, old, new, *pair) or [pair]]


def _matched(
    unit: re.Pattern[str], old: str, new: str, one: Span, other: Span
) -> list[tuple[Span, Span]] | None:
    """Return the pairs of spans that differ, or None if there are too many units to match."""
    ours, theirs = unit.findall(old, *one), unit.findall(new, *other)
    if (edits := _edits(ours, theirs)) is None:
        return None
    left = list(accumulate(map(len, ours), initial=one[0]))
    right = list(accumulate(map(len, theirs), initial=other[0]))
    pairs: list[tuple[Span, Span]] = []
    for a, b, c, d in edits:
        starts = left[a], right[c]
        if pairs and old[pairs[-1][0][1] : left[a]] == " ":  # Neighbouring words are one change.
            earlier = pairs.pop()
            starts = earlier[0][0], earlier[1][0]
        pairs.append(((starts[0], left[b]), (starts[1], right[d])))
    return pairs


def _edits(ours: list[str], theirs: list[str]) -> list[tuple[int, int, int, int]] | None:
    if len(ours) == len(theirs):  # A few changes in place need no search, which repeated lines would mislead.
        places = [at for at, (one, other) in enumerate(zip(ours, theirs, strict=True)) if one != other]
        if len(places) * 10 <= len(ours):
            return [(at, at + 1, at, at + 1) for at in places]
    if max(len(ours), len(theirs)) > _MOST_ITEMS:
        return None
    edits = SequenceMatcher(str.isspace, ours, theirs).get_opcodes()
    return [(a, b, c, d) for tag, a, b, c, d in edits if tag != "equal"]
