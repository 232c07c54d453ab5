"""Fold text for comparison, and search it with a user's regular expression."""

import re
import unicodedata
from functools import lru_cache
from typing import TYPE_CHECKING

import msgspec

from seatrial.core.base import Json
from seatrial.core.errors import PlatformError
from seatrial.core.text import one_line

if TYPE_CHECKING:
    import regex

REGEX_SECONDS = 1.0

# Unicode keeps these apart from their ASCII twins, but a reader does not.
_LOOK_ALIKES = dict(zip("‘’ʼ“”\u2010\u2012\u2212\u2044\u066b\u066c", "'''\"\"---/.,", strict=True))
_INVISIBLE = "\u00ad\u034f\u061c\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff"
# The capital I stands for both Turkish letters, and Greek capitals drop their accents.
_CASE_TWINS = dict(zip("ıάέήίόύώ", "iαεηιουω", strict=True))
_SPACING = re.compile(r"\s{2,}|[^\S ]")
_RAISED = "⁰¹²³⁴-⁹"


class RunawayRegexError(PlatformError):
    """A regular expression ran out of time, so whether it matches is unknown."""


def fold(text: str) -> str:
    """Normalise case and Unicode form, and collapse each run of white space to one space."""
    folded = text.lower() if text.isascii() else _fold_unicode(text)
    return _SPACING.sub(" ", folded) if "  " in folded or not folded.isprintable() else folded


def _fold_unicode(text: str) -> str:
    folded = visible_form(_with_numbers_apart(text)).casefold().replace("i\u0307", "i")
    return _replaced(unicodedata.normalize("NFKC", folded), _CASE_TWINS)


def _with_numbers_apart(text: str) -> str:
    """Keep normalisation from making 25 of `2⁵`, 11/2 of `1½`, or one number of a Chinese list."""
    if unicodedata.is_normalized("NFKC", text):
        return text
    text = re.sub(f"(?<=\\d)(?=⁻?[{_RAISED}])", "^", text)
    text = re.sub("(?<=\\d)(?=[¼-¾⅐-⅞₀-₉①-⑳])", " ", text)
    return re.sub("(?<=[0-9])，(?=[0-9])", ", ", text)


def visible_form(text: str) -> str:
    """Normalise Unicode form, quotes and hyphens, and drop invisible characters. Case and spacing stay."""
    if text.isascii():
        return text
    return _replaced(unicodedata.normalize("NFKC", re.sub(f"[{_INVISIBLE}]", "", text)), _LOOK_ALIKES)


def _replaced(text: str, replacements: dict[str, str]) -> str:
    for old, new in replacements.items():  # Far quicker than `str.translate`.
        if old in text:
            text = text.replace(old, new)
    return text


def fold_keeping_breaks(text: str) -> str:
    """Like `fold`, but a line break or a wide gap between digits becomes a line break: it ends a number."""
    if "  " not in text and text.isprintable():
        return fold(text)
    return "\n".join(map(fold, re.split(r"(?<=\d)(?:\s{2,}+|[\t-\r\x85\u2028\u2029])(?=\d)", text)))


def fold_spacing(text: str) -> str:
    """Apply `fold`, and strip spaces from both ends."""
    return fold(text).strip()


def letters(name: str) -> str:
    """Keep only letters and digits, in lower case, so that `deleteAccount` equals `delete_account`."""
    return re.sub(r"[\W_]", "", name).casefold()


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


@lru_cache(maxsize=1024)  # Each takes about 2 kB, and a large suite may have one for each case.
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


def without_stray_bar(pattern: str) -> str:
    """Drop a `|` at either end of a regular expression, which makes it match any text."""
    return re.sub(r"\A\|+|(?<!\\)\|+\Z", "", pattern)
