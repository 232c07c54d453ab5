"""Name the kind of difference between an expected value and the one that was given."""

import math
import re
from contextlib import suppress

from seatrial.core.base import Json
from seatrial.core.matching.patterns import is_matcher

_FACTORS = (100, 1000)
"""Cents for dollars, or grams for kilograms. A factor of 10 is too often a coincidence."""
_PARTS_OF_A_DATE = 3
_WRONG_TYPE = "has the wrong type"


def kind_of_difference(wanted: Json, found: Json) -> str | None:
    """Return words that follow the value's name, such as `is empty`. None if it is simply another value."""
    if found in (None, "", [], {}):
        return "is empty"
    if is_matcher(wanted):
        return _against_matcher(wanted, found)
    if isinstance(wanted, str) and isinstance(found, str):
        return _of_texts(wanted, found)
    if _type_of(wanted) is not _type_of(found):
        return _WRONG_TYPE
    if isinstance(wanted, list | tuple) and len(wanted) != len(found):
        return f"has too {'few' if len(found) < len(wanted) else 'many'} items"
    return _of_numbers(wanted, found) if _type_of(wanted) is float else None


def _against_matcher(matcher: Json, found: Json) -> str | None:
    if not isinstance(matcher, dict) or len(matcher) > 1:
        return None
    [(name, operand)] = matcher.items()
    if name in ("$loose", "$optional", "$literal"):
        return kind_of_difference(operand, found)
    if name != "$one_of":
        return None
    kinds = [kind_of_difference(choice, found) for choice in operand]
    # One choice of another type says nothing, if the value has the type of the rest.
    return next((each for each in kinds if each and each != _WRONG_TYPE), kinds[0] if all(kinds) else None)


def _type_of(value: Json) -> type:
    return {int: float, tuple: list}.get(type(value), type(value))


def _of_texts(wanted: str, found: str) -> str | None:
    if wanted.casefold() == found.casefold():
        return "is in the wrong letter case"
    ours, theirs = (re.findall(r"[^\W_]+", each[:2000].casefold()) for each in (wanted, found))
    if not (ours and theirs):
        return None
    if "".join(ours) == "".join(theirs):
        return "has other spacing or punctuation"
    if len(ours) >= _PARTS_OF_A_DATE and _unordered(ours) == _unordered(theirs):
        return "has its parts in another order or format"
    if f" {' '.join(ours)} " in f" {' '.join(theirs)} ":
        return "has extra text"
    return "lacks part of its text" if f" {' '.join(theirs)} " in f" {' '.join(ours)} " else None


def _unordered(words: list[str]) -> list[str]:
    return sorted(word.lstrip("0") for word in words)


def _of_numbers(wanted: float, found: float) -> str | None:
    if found == -wanted:
        return "has the wrong sign"
    with suppress(OverflowError):
        for factor in _FACTORS:
            if math.isclose(found, wanted * factor):
                return f"is {factor:,} times too large"
            if math.isclose(found * factor, wanted):
                return f"is {factor:,} times too small"
    return None
