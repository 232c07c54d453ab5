"""Search text for a phrase, for numbers, or with a user's regular expression."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

import msgspec

from seatrial.core.base import Json
from seatrial.core.errors import PlatformError
from seatrial.core.text import one_line

if TYPE_CHECKING:
    import regex

REGEX_SECONDS = 1.0

# Unicode keeps these apart from their ASCII twins, but a reader does not. The last six are invisible.
_LOOK_ALIKES = str.maketrans("‘’“”\u2010\u2212", "''\"\"--", "\u00ad\u200b\u200c\u200d\u2060\ufeff")
_LOOK_ALIKE = re.compile(f"[{''.join(map(chr, _LOOK_ALIKES))}]")
_SPACING = re.compile(r"\s{2,}|[^\S ]")
_GROUPED = r"(?<![\d.,])\d{1,3}(?:,\d{3})+(?!,?\d)"
_NUMBER = rf"(?<![a-z\d_.])(-?)[$€£¥]?({_GROUPED}(?:\.\d+)?|\d+(?:\.\d+)?|\.\d+)(e[-+]?\d+)?(?!\.?\d)"


class RunawayRegexError(PlatformError):
    """A regular expression ran out of time, so whether it matches is unknown."""


def fold(text: str) -> str:
    """Normalise case and Unicode form, and collapse each run of white space to one space."""
    folded = text.lower() if text.isascii() else _fold_unicode(text)
    return _SPACING.sub(" ", folded) if "  " in folded or not folded.isprintable() else folded


def _fold_unicode(text: str) -> str:
    folded = unicodedata.normalize("NFKC", text).casefold()
    if _LOOK_ALIKE.search(folded):  # Searching is far quicker than translating.
        folded = folded.translate(_LOOK_ALIKES)
    return unicodedata.normalize("NFKC", folded)


def fold_spacing(text: str) -> str:
    """Apply `fold`, and strip spaces from both ends."""
    return fold(text).strip()


def letters(name: str) -> str:
    """Keep only letters and digits, in lower case, so that `deleteAccount` equals `delete_account`."""
    return re.sub(r"[\W_]", "", name).casefold()


def contains(text: str, phrase: str) -> bool:
    """Whether `phrase` is in `text`, ignoring case and Unicode form. Numbers match whole."""
    return contains_folded(fold(text), fold(phrase))


def contains_folded(text: str, phrase: str) -> bool:
    """Like `contains`, for texts that are already folded, so that one text can be searched many times."""
    if not (phrase[:1].isdecimal() or phrase[-1:].isdecimal()):
        return phrase in text
    if _has_whole(text, phrase):
        return True
    return ("," in text or "," in phrase) and _has_whole(_ungrouped(text), _ungrouped(phrase))


def _ungrouped(text: str) -> str:
    return re.sub(_GROUPED, lambda number: number[0].replace(",", ""), text)


def _has_whole(text: str, phrase: str) -> bool:
    start = text.find(phrase)
    while start >= 0:
        cut_before = phrase[0].isdecimal() and _starts_inside_number(text, start)
        if not cut_before and not (phrase[-1].isdecimal() and _ends_inside_number(text, start + len(phrase))):
            return True
        start = text.find(phrase, start + 1)
    return False


def _starts_inside_number(text: str, at: int) -> bool:
    # After a digit, a decimal point, a thousands comma, or a minus sign that is not a hyphen.
    inside = re.compile(r"(?<=\d)|(?<=\.)(?<![^\W\d]\.)(?<!\.\.)|(?<=\d,)\d{3}(?!\d)|(?<=-)(?<![\w-]-)")
    return inside.match(text, at) is not None


def _ends_inside_number(text: str, at: int) -> bool:
    # 5.00 is still 5.
    return re.compile(r"\d|,\d{3}(?!\d)|\.(?!0+(?!\.?\d))\d").match(text, at) is not None


def numbers_in(text: str) -> Iterator[float]:
    """Yield the numbers in `text`. Digits that end a word, as in `A1`, are not a number."""
    for sign, digits, exponent in re.findall(_NUMBER, fold(text)):
        yield float(sign + digits.replace(",", "") + exponent)


def searchable(value: Json) -> str:
    """Convert data to text for searching. JSON's escapes hide no phrase, and `[100, 200]` is not one number."""
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    written = one_line(value)
    if "\\" not in written:
        return written
    quoted = re.findall(r'"(?:[^"\\]++|\\.)*+"', written)
    return "\n".join([written, *(msgspec.json.decode(each) for each in quoted if "\\" in each)])


@lru_cache(maxsize=100_000)  # A large suite may have a pattern a case, which is loaded and later run.
def compile_regex(pattern: str) -> "regex.Pattern[str]":
    """Compile a user's regular expression. Raises `ValueError` for a bad one."""
    import regex

    try:
        return regex.compile(pattern, cache_pattern=False)
    except regex.error as error:
        raise ValueError(
            f"{pattern!r} is not a regular expression: {error}. Put \\ before a character meant literally."
        ) from None


def regex_finds(pattern: str, text: str) -> bool:
    """Whether `pattern` matches anywhere in `text`. Raises `RunawayRegexError`."""
    try:
        return compile_regex(pattern).search(text, timeout=REGEX_SECONDS) is not None
    except TimeoutError:
        raise RunawayRegexError(
            f"the regex {pattern!r} ran for over {REGEX_SECONDS:g} s; remove its nested repeats"
        ) from None


def plain_label(text: str) -> str:
    """Normalise a label or a ranked item: its case, spacing, quotes and closing full stop."""
    return fold_spacing(text).removesuffix(".").strip("\"'`")
