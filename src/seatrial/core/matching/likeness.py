"""Tell whether a forbidden value or phrase, which did not match, was probably meant to.

Likeness is weaker evidence than a match, so it only ever asks for a review.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice, product

from seatrial.core.matching.dates import date_spellings, falls_on_weekday
from seatrial.core.matching.names import one_typo_apart
from seatrial.core.matching.spellings import CURRENCIES
from seatrial.core.matching.text import fold

_OPPOSING = frozenset(("not", "no", "non", "un", "pre", "anti", "ex", "without"))
_UNPADDED = re.compile(r"(?<!\d)0+(?=\d)")
_MOST_WORDS = 4
"""A longer value is free text, in which a word may stand by chance."""
_STEM = 4
"""Letters. A word this long at the start of another may be short for it."""
_CURRENCY_OF = {each.casefold(): sign for sign, names in CURRENCIES.items() for each in (sign, *names)}
_COUNTS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_OTHER_WORD = {"and": "&", **{word: str(count) for count, word in enumerate(_COUNTS)}}
_OTHER_WORD |= {other: word for word, other in _OTHER_WORD.items()}
_ADVERB = r" (?:(?:(?!hardly|only|nearly|wrongly|partly|partially)[a-z]+ly|now|just|already) )?"
_GAP = r"(?:[ _'-]|(?<=\b[a-z])\. ?|(?<=\b[a-z]{2})\. ?)?"
"""What may stand between two letters of one phrase. A stop follows only an initial or a title."""


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+|&", fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)).replace("'", ""))


def is_mistyped(wanted: str, text: str) -> bool:
    """Whether two values differ only by a typo in one word."""
    ours, theirs = _words(wanted), _words(text)
    others = [pair for pair in zip(ours, theirs, strict=False) if pair[0] != pair[1]]
    return len(ours) == len(theirs) and len(others) == 1 and one_typo_apart(*others[0])


def is_start_of(wanted: str, text: str) -> bool:
    """Whether `wanted` is no whole value, but how a phone number or a link in the text starts."""
    if re.fullmatch(r"\+\d{1,5}", wanted):
        return text.startswith(wanted)
    return bool(re.fullmatch(r"https?:?/*|www\.?", wanted) and re.search(r"\bhttps?://|\bwww\.", text))


def may_mean(wanted: str, text: str) -> bool:
    """Whether a value may name what `wanted` does, as `production`, `prod-eu` and `dev,prod` may name `prod`."""
    if "@" in wanted:
        return _may_be_one_mailbox(fold(wanted), fold(text))
    if ends := re.fullmatch(r"(\S*\d) ?(?:\.\.+| to ) ?(\S*\d)", wanted):
        return len(ends[1]) == len(text) and ends[1] <= text <= ends[2]
    if "*" in wanted or "." in wanted:
        return False
    if _CURRENCY_OF.get(fold(wanted), 0) == _CURRENCY_OF.get(fold(text)) or falls_on_weekday(wanted, text):
        return True
    items = re.split(r"[,;|]", text)
    if len(items) > 1 and _words(wanted) in map(_words, items):
        return True
    return any(map(str.isalpha, wanted)) and _has_same_words(wanted, text.partition("@")[0] or text)


def _has_same_words(wanted: str, text: str) -> bool:
    ours, theirs = _words(wanted), _words(text)
    if not 0 < len(theirs) <= _MOST_WORDS or not _OPPOSING.isdisjoint({*ours} ^ {*theirs}):
        return False
    stem, word = sorted(("".join(ours), "".join(theirs)), key=len)
    if _UNPADDED.sub("", stem) == _UNPADDED.sub("", word) or theirs[: len(ours)] == ours:
        return True
    if ours[: len(theirs)] == theirs:  # `Ann` may be `Ann Lee`.
        return wanted.istitle() and stem.isalpha()
    # `New York` is not `York`, but `super_admin` and `NASDAQ:TSLA` hold their last word.
    if theirs[-len(ours) :] == ours:
        return not re.search("[ /]", text)
    # A script without case may join a title to a name.
    shortest = _STEM if stem.upper() != stem else max(len(word) - 2, 2)
    return (
        len(ours) == len(theirs) == 1 and len(stem) >= shortest and word.isalpha() and word.startswith(stem)
    )


def _may_be_one_mailbox(wanted: str, text: str) -> bool:
    """Whether it is the address with a `+tag`, or one at a subdomain of a forbidden domain."""
    name, _, domain = wanted.rpartition("@")
    if name == "*":
        return re.search(rf"@[\w.-]+\.{re.escape(domain)}(?![\w.-])", text) is not None
    return (
        re.search(rf"(?<![\w.-]){re.escape(name)}\+[\w.-]+@{re.escape(domain)}(?![\w.-])", text) is not None
    )


def words_like(phrase: str, text: str) -> str | None:
    """Find a phrase in folded text with other gaps, or without a slip of the keys.

    It also finds a count as a word, a date or time in another form, a name with a middle initial, an
    adverb that is added or moved, and an amount with cents.
    """
    pattern = _pattern_like(phrase)
    for found in pattern.finditer(text) if pattern else ():
        # As part of the pattern, this test would run at every character.
        if not re.match(r"[\w'.,:/]", text[found.start() - 1 : found.start()]):
            return found[0]
    return None


@lru_cache(maxsize=1024)
def _pattern_like(phrase: str) -> re.Pattern[str] | None:
    patterns = [re.escape(each) for each in date_spellings(phrase)]
    if amount := re.fullmatch(r"([$€£]?)(\d[\d,]{2,20})", phrase):
        patterns.append(re.escape(amount[1]) + ",?".join(amount[2].replace(",", "")) + r"\.\d\d")
    words = _words(phrase)
    if re.fullmatch(r"[A-Za-z\d][A-Za-z\d _'.&-]{3,58}[A-Za-z\d]", phrase) and re.search("[A-Za-z]", phrase):
        choices = (sorted({word, _OTHER_WORD.get(word, word) if words[1:] else word}) for word in words)
        patterns += (_GAP.join(map(re.escape, "".join(each))) for each in islice(product(*choices), 8))
        patterns += map(re.escape, _untyped(fold(phrase)))
        if len(words) > 2:
            patterns.append(_ADVERB.join(map(re.escape, fold(phrase).split())))
        if len(words) > 1 and words[-1].endswith("ly") != words[-2].endswith("ly"):
            patterns.append(re.escape(" ".join([*words[:-2], words[-1], words[-2]])))
        if len(words) == 2 and phrase.istitle():
            patterns.append(rf"{words[0]} [a-z]\.? {words[1]}")
    return re.compile(rf"(?:{'|'.join(patterns)})(?![\w]|[.:/]\d)") if patterns else None


def _untyped(phrase: str) -> Iterator[str]:
    """Yield it with two letters of a long word swapped, or one doubled or undoubled. Other typos make real words."""
    for word in re.finditer("[a-z]{7,}", phrase):
        for at in range(word.start() + 1, word.end() - 1):
            start, one, other, end = phrase[:at], phrase[at], phrase[at + 1], phrase[at + 2 :]
            yield start + one + end if one == other else start + other + one + end
            yield start + one + one + other + end
