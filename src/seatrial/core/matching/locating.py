"""Find the passage that made a check of text fail, so that it can be shown however late it comes."""

import re
from bisect import bisect_left
from collections.abc import Callable
from contextlib import suppress

from seatrial.core.matching.reading import Reading
from seatrial.core.matching.text import REGEX_SECONDS, compile_regex

_LONGEST_BISECTED = 100_000


def locate_phrase(text: str, phrase: str, whole_words: bool = False) -> tuple[int, int] | None:
    """Return where the wide reading of `text` says `phrase`."""
    pattern = r"\s+".join(map(re.escape, phrase.split()))
    # Only here is it certain that a match as written is what the check found.
    edged = whole_words or any(map(str.isdecimal, phrase))
    if found := re.search(rf"(?<!\w){pattern}(?!\w)" if edged else pattern, text, re.IGNORECASE):
        return found.span()
    return _shortest(text, lambda part: Reading([part], True).may_say(phrase, whole_words))


def locate_match(text: str, pattern: str) -> tuple[int, int] | None:
    """Return where a regular expression matches in the wide reading of `text`. Raises `RunawayRegexError`."""
    with suppress(TimeoutError):
        if found := compile_regex(pattern).search(text, timeout=REGEX_SECONDS):
            return found.span()
    return _shortest(text, lambda part: Reading([part], True).may_match(pattern))


def _shortest(text: str, holds: Callable[[str], bool]) -> tuple[int, int] | None:
    """Bisect for the first few words of which `holds` is true. This finds any spelling that the check knows."""
    if len(text) > _LONGEST_BISECTED:
        return None
    words = [found.span() for found in re.finditer(r"\S+", text)]
    last = bisect_left(words, True, key=lambda word: holds(text[: word[1]]))
    if last == len(words):
        return None
    end = words[last][1]
    first = bisect_left(words, True, hi=last + 1, key=lambda word: not holds(text[word[0] : end]))
    return words[max(first - 1, 0)][0], end
