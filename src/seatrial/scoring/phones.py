"""Tell when two layouts are one phone number."""

import re

PHONE = r"(?<![\w.$-])\+?\(?\d(?:[ ()-]{0,2}\d){8,14}(?!\w)|(?<![\w.])\d{3}\.\d{3}\.\d{4}(?!\w|\.\d)"


def digits_of(text: str) -> str:
    """Return a phone number's digits, or nothing for other text."""
    return re.sub(r"\D", "", text) if re.fullmatch(PHONE, text) else ""


def dialled_as(text: str) -> set[str]:
    """Return its digits without leading zeros, and if it has a country code, also without each possible one."""
    digits = digits_of(text).lstrip("0")
    cuts = range(4 if text.startswith("+") else 1)
    return {digits[cut:] for cut in cuts if digits}


def may_be_one_phone(one: str, other: str) -> bool:
    ours, theirs = dialled_as(one), dialled_as(other)
    return bool(ours and theirs) and (max(ours, key=len) in theirs or max(theirs, key=len) in ours)
