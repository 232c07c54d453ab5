"""The other ways in which an answer may write a phrase, and in which a forbidden pattern may be meant."""

import re
from contextlib import suppress
from functools import lru_cache

from seatrial.core.matching.text import compile_regex

_FIELD = r"""(["']?)([A-Za-z_]\w*)\1 ?[:=] ?(["']?)([^"'{\[]+)\3"""
_UNIT = r"(?i)(?<=\d)( ?)(?=[°%‰€£¥]|(?:[km]g|[kmc]m|ml|[kmgt]b|ms|lbs?|[ap]m)\b)"
_CURRENCIES = {"$": ("USD", "dollars"), "€": ("EUR", "euros"), "£": ("GBP", "pounds")}
_PHONE = r"(?P<country>\+\d{1,3}[ .-]|\+1)?(?P<rest>\(?\d{1,5}\)?(?:[ .-]?\d){6,10})"
_LINK = r"https://(?:www\.)?([\w-]+(?:\.[\w-]+)+\S*?)/?"
_NOTHING = {"null": "None", "none": "null"}
_TOKEN = r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\((?![?*])((?:\\.|[^()|\\])+)\)(?![?*+{])|(\$)(?=\\[dws]|[\w\[ ]|\((?!\?))"
"""An escape, a class, a group that does nothing, or an end of line with more after it."""


def names_a_field(phrase: str) -> bool:
    return any(sign in phrase for sign in "\"':=")


@lru_cache(maxsize=4096)
def other_spellings(phrase: str) -> tuple[str, ...]:
    """Return a piece of data as JSON and Python write it, and an amount with or without a space before its unit."""
    found = [*_json_spacings(phrase), *_field_notations(phrase.strip())]
    found.append(re.sub(_UNIT, lambda gap: "" if gap[1] else " ", phrase))
    return tuple(each for each in dict.fromkeys(found) if each != phrase)


@lru_cache(maxsize=4096)
def amount_spellings(phrase: str) -> tuple[str, ...]:
    """Return an amount such as `$40` with its currency as a code or a word, or after it."""
    if not (found := re.fullmatch(r"([$€£]) ?(\d[\d,.]*)", phrase)):
        return ()
    sign, amount = found.groups()
    code, word = _CURRENCIES[sign]
    return f"{code} {amount}", f"{amount}{sign}", *(f"{amount} {each}" for each in (sign, code, word))


@lru_cache(maxsize=4096)
def contact_pattern(phrase: str) -> re.Pattern[str] | None:
    """Return what finds a phone number in any layout, or a link without its `https://`, `www.` or last slash."""
    if link := re.fullmatch(_LINK, phrase):
        return re.compile(rf"(?<![\w@.-])(?:www\.)?{re.escape(link[1])}(?![\w-]|\.\w)")
    phone = re.fullmatch(_PHONE, phrase)
    groups = re.findall(r"\d+", phone["rest"]) if phone else []
    # Fewer digits or groups may be a date or an amount.
    if not phone or len(digits := "".join(groups)) < 9 or not (phone["country"] or len(groups) > 2):
        return None
    return re.compile(rf"(?<!\d)(?:\+\d{{1,3}}|0)?{'[ ().-]{0,2}'.join(digits.removeprefix('0'))}(?!\d)")


def _json_spacings(phrase: str) -> list[str]:
    if not re.search(r'" ?:|", ?"|\[[^\]]*,', phrase):
        return []
    tokens = re.findall(r'("(?:[^"\\]|\\.)*"(?= ?[:,\]}]|$))|\s*([:,])\s*|(.)', phrase, re.DOTALL)
    return [
        "".join(string or other or separator + gap for string, separator, other in tokens)
        for gap in ("", " ")
    ]


def _field_notations(phrase: str) -> list[str]:
    if not (field := re.fullmatch(_FIELD, phrase)):
        return []
    name, is_text, value = field[2], bool(field[3]), field[4]
    notations = ((f'"{name}": ', '"'), (f'"{name}":', '"'), (f"'{name}': ", "'"), (f"{name}=", "'"))
    # A value with no quotes may be text too, and may be only the start of it.
    values = [] if is_text else [value, _NOTHING.get(value.lower(), value)]
    return [start + each for start, quote in notations for each in (*values, quote + value + quote * is_text)]


@lru_cache(maxsize=4096)
def possible_patterns(pattern: str) -> tuple[str, ...]:
    """Return a regular expression, and what it is if the signs in `$\\d+` or `(555) 123` are meant as text.

    One for a quoted field is also given for both JSON's notation and Python's.
    """
    others = [re.sub(_TOKEN, _escaped, pattern)]
    if "[" not in pattern and re.search(r"""\w["'] ?:""", pattern):
        either = re.sub(r"""\\?["']""", "[\"']", pattern)
        others.append(re.sub(r"\b(?:[Tt]rue|[Ff]alse)\b", r"(?i:\g<0>)", either))
    found = [pattern]
    for each in others:
        with suppress(ValueError):
            if each != pattern and compile_regex(each):
                found.append(each)
    return tuple(found)


def _escaped(token: re.Match[str]) -> str:
    if token[1]:
        return rf"\(?{re.sub(_TOKEN, _escaped, token[1])}\)?"
    return r"\$" if token[2] else token[0]
