"""Find a required phrase that an answer has only inside another word, after a negation, or as another amount."""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

from seatrial.core.matching.numbers import changes_amount

_LETTER = "[a-z\u00df-\u00f6\u00f8-\u024f]"
_COMPOUND_PART = 7
"""Letters. A word this long inside another is a part of a compound, as in German."""
_STEM = 5
"""Letters. A word this long at the start of another is its stem."""
_ENDINGS = r"(?:e?[sdn]|[a-z]?(?:e[dnr]|est|ings?|ers|able|al|y)|ments?|ly|ful|ness)"
_ABBREVIATED = (
    r"january|february|march|april|june|july|august|september|october|november|december"
    r"|(?:mon|tues|wednes|thurs|fri|satur|sun)days?|seconds?|minutes?|okay|information|euros?"
)
_NEGATION = (
    r"(?:(?<!\bwhy )(?<!\bor )(?<!\bif )\bnot|n't|\b(?:cannot|never|neither|nor|no longer|no|yet to"
    r"|(?:unable|failed) to))"
    r"(?: (?:be|been|being|get|have|yet|able to|going to|an?|the|very|so|too|quite|at all"
    r"|(?!only)[a-z]+ly)){0,4} [$€£]?\Z"
)
_NEGATED_AFTER = r"n?'t\b|not\b|[:?] (?:no|false)\b(?! \w)"
_OUTCOME = r"(?:\w+ly )?(?:[a-z]{3,}ed|sent|paid|done|made|sold|bought)"
_JOINING = r"but|and|so|as|because|since|once|until|when|if|that|which|who|only|just|worr\w+|problem"
_SAME_CLAUSE = rf"(?:(?!(?:{_JOINING})\b)[\w'$#-]+ )"
_DENIES_CLAUSE = (
    rf"(?:\A|[,.;:!?\n] ?|\b(?:but|and|so) )(?:no|nothing|none|neither) {_SAME_CLAUSE}{{0,4}}"
    r"(?:is|are|was|were|been|be|got) \Z"
    rf"|(?:\w+n't|\bnot|\bcannot|\bunable)(?: able)?(?: to)? (?:get|have|mark) {_SAME_CLAUSE}{{1,3}}\Z"
)
"""As in "no email was sent" and "I could not get it booked"."""
_WITHHOLDS = (
    r"(?:\w+n't|\bnot|\bcannot|\bunable)(?: be)?(?: able)?(?: to)? (?:offer|give|issue|process|provide|grant|approve)"
    r"(?: you)? (?:an?|the|your|any|that|this)(?: full)? \Z"
)
_REACH = 60


class Qualified(NamedTuple):
    how: Literal["inside", "negated", "amount"]
    passage: str


def qualification(text: str, places: Iterable[tuple[int, int]], reads_negation: bool) -> Qualified | None:
    """Return what changes the meaning of a phrase in folded text, unless it stands unchanged at one of `places`."""
    first = None
    for start, end in places:
        if not (found := _qualification_at(text, start, end, reads_negation)):
            return None
        first = first or found
    return first


def _qualification_at(text: str, start: int, end: int, reads_negation: bool) -> Qualified | None:
    before, phrase, after = text[max(start - _REACH, 0) : start], text[start:end], text[end : end + _REACH]
    if reads_negation and (denial := re.match(_NEGATED_AFTER, after)):
        return Qualified("negated", phrase + denial[0])
    if (before[-1:].isalpha() or after[:1].isalpha()) and (word := _other_word(before, phrase, after)):
        return Qualified("inside", word)
    may_be_negated = reads_negation and (
        "no" in before or "n't" in before or "er " in before or " to " in before
    )
    denial = re.search(rf"\w*?{_NEGATION}", before) if may_be_negated else None
    if denial and not (denial[0] == "no " and any(map(str.isdecimal, phrase))):  # As in "order no 17".
        return Qualified("negated", denial[0] + phrase)
    further = _DENIES_CLAUSE if re.fullmatch(_OUTCOME, phrase) else _WITHHOLDS
    if reads_negation and (denial := re.search(further, before)):
        return Qualified("negated", denial[0].lstrip(",.;:!? \n") + phrase)
    if phrase[-1].isdecimal() and changes_amount(text, start, end):
        return Qualified("amount", " ".join([*before.split()[-1:], phrase + " ".join(after.split(" ")[:2])]))
    return None


def _other_word(before: str, phrase: str, after: str) -> str | None:
    """Return the longer word that holds the phrase, unless it is a form of the same word."""
    head, first = _letters(before[::-1])[::-1], _letters(phrase)
    if head and 0 < len(first) < _COMPOUND_PART and head not in ("re", "e"):
        return head + phrase + _letters(after)
    last, tail = _letters(phrase[::-1])[::-1], _letters(after)
    is_a_form = re.fullmatch(_ABBREVIATED, last + tail) or (len(last) > 2 and re.fullmatch(_ENDINGS, tail))
    return head + phrase + tail if tail and 0 < len(last) < _STEM and not is_a_form else None


def _letters(text: str) -> str:
    found = re.match(f"{_LETTER}+", text)
    return found[0] if found else ""
