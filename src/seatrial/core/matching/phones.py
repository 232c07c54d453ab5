"""Compare phone numbers in any layout, and a forbidden one, or the start of one, with an argument."""

import re
from fnmatch import fnmatchcase

from seatrial.core.base import Json

PHONE = r"(?<![\w.$-])\+?\(?\d(?:[ ()-]{0,2}\d){8,14}(?!\w)|(?<![\w.])\d{3}\.\d{3}\.\d{4}(?!\w|\.\d)"
"""Finds one in a sentence."""
_NUMBER = re.compile(r"(?:[a-z]+:)?\(?(\+?)((?:[ ().-]{0,2}[0-9]){8,17})")
_KEY = re.compile(r"(?i)phone|mobile|msisdn|recipient|(?:^|_)(?:to|from|tel|fax|sms)(?:_?numbers?)?$")
_NORTH_AMERICAN = re.compile(r"1?([2-9][0-9]{9})")


def digits_of(text: str) -> str:
    """Return a phone number's digits, or nothing for other text."""
    return re.sub(r"\D|(?<=[\d ]\()0(?=\))", "", text) if re.fullmatch(PHONE, text) else ""


def dialled_as(text: str) -> set[str]:
    """Return its digits without leading zeros, and if it has a country code, also without each possible one."""
    digits = digits_of(text).lstrip("0")
    is_north_american = len(digits) == 11 and _NORTH_AMERICAN.fullmatch(digits)
    longest_code = 1 if is_north_american else 3 if text.startswith(("+", "00")) else 0
    return {digits[cut:] for cut in range(longest_code + 1) if digits}


def may_be_one_phone(one: str, other: str) -> bool:
    """Whether they differ only in layout, or in a country code that one leaves out."""
    ours, theirs = dialled_as(one), dialled_as(other)
    if len(ours) > 1 and len(theirs) > 1:  # Each has its country code.
        return ours == theirs
    return bool(ours and theirs) and (max(ours, key=len) in theirs or max(theirs, key=len) in ours)


def phone_layouts(text: str, key: str) -> set[str]:
    """Return the number's digits with and without `+`. Without one, only the argument's name shows it is a phone's."""
    found = _NUMBER.fullmatch(text.strip().replace("(0)", ""))
    if not (key and found and (found[1] or _KEY.search(key))):
        return set()
    written = re.sub(r"\D", "", found[2])
    digits = written.removeprefix("00")
    has_country = found[1] or digits != written
    if (local := _NORTH_AMERICAN.fullmatch(digits)) and (digits[0] == "1" or not has_country):
        return {local[1], f"1{local[1]}", f"+1{local[1]}"}
    return {digits} if digits[0] == "0" else {digits, f"+{digits}", f"00{digits}"}


def is_same_phone(pattern: str, value: Json, key: str) -> bool:
    """`*` in `pattern` stands for any digits."""
    if not (isinstance(value, str | int) and re.fullmatch(r"[+\d ().*-]+", pattern)):
        return False
    sought, layouts = re.sub(r"[ ().-]", "", pattern.replace("(0)", "")), phone_layouts(str(value), key)
    if not (layouts and any(map(str.isdecimal, sought))):
        return False
    dialled = re.sub(r"\(0\)|[^\d+]", "", str(value))
    return may_be_one_phone(sought, dialled) or any(fnmatchcase(each, sought) for each in layouts)
