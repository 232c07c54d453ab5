"""Interpret scalars and column names as users type them. Text stays text until its expected type is known."""

import json
import math
import re
import reprlib
import unicodedata
from collections.abc import Callable, Collection
from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import Any

from seatrial.core.base import Json
from seatrial.core.matching.text import letters
from seatrial.files.text import MAX_DEPTH, TOO_DEEP


class Untyped(str):
    """Unquoted text, such as `012` or `no`. It becomes a number or a boolean only where one is expected."""

    __slots__ = ()


class Cell(Untyped):
    """The text of a table's cell. It may also hold JSON, or a number as a spreadsheet shows it."""

    __slots__ = ()


class DecimalCommaCell(Cell):
    """A cell of a table that writes one half as 0,5."""

    __slots__ = ()


SURE_DECIMAL_COMMA = r"-?(?:0,\d+|[\d.]+,(?:\d\d?|\d{4,}))"
"""A number whose comma cannot part thousands, such as 0,125 or 12,5."""
NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_CONSTANTS = dict.fromkeys(NULLS) | {
    spelling: value
    for value in (True, False)
    for spelling in (f"{value}", f"{value}".lower(), f"{value}".upper())
}
_BOOLEANS = {
    **dict.fromkeys(["true", "yes", "y", "on", "1", "1.0", "pass", "passed", "wahr", "vrai"], True),
    **dict.fromkeys(["false", "no", "n", "off", "0", "0.0", "fail", "failed", "falsch", "faux"], False),
}
_JSON_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,99})(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([,.' ’])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}([,.])\d{3}")

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 60
_brief.maxlevel = 2


def shown(value: object) -> str:
    """Abbreviate a value for an error message."""
    if value is None:
        return "nothing"
    return _brief.repr(str(value) if isinstance(value, str) else value)


def plain(value: Any, depth: int = 0) -> Json:
    """Convert to JSON data. Untyped text becomes a number, boolean or null only if it is spelled as one."""
    kind = type(value)
    if kind is str or kind is int or kind is bool or value is None:
        return value
    if isinstance(value, Untyped):
        return _resolve(value)
    if depth > MAX_DEPTH:
        raise ValueError(TOO_DEEP)
    if isinstance(value, dict):
        return {str(key): plain(each, depth + 1) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each, depth + 1) for each in value]
    if isinstance(value, float) and math.isfinite(value):
        return float(value)
    if isinstance(value, date):
        return value.isoformat()
    raise ValueError(
        f"{shown(value)} is not JSON data. Use text, finite numbers, booleans, lists and mappings."
    )


def _resolve(text: Untyped) -> Json:
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    if match := _JSON_NUMBER.fullmatch(text):
        number = float(text) if match.lastindex else int(text)
        if math.isfinite(number):
            return number
    return str(text)


def split_names(text: str, separators: str = ",;|\n") -> list[str]:
    return [name for part in re.split(f"[{separators}]", text) if (name := part.strip())]


def require_one_phrase(text: str, separators: str) -> None:
    """Raise `ValueError` if `text` holds a separator, and so could be meant as a list."""
    if any(each in re.sub(r"(?<=\d),(?=\d)", "", text) for each in separators):
        several = json.dumps(split_names(text, f"{separators}|\n")[:3], ensure_ascii=False)
        raise ValueError(
            f"{shown(text)} could be one phrase or several. Write {several} for several, "
            f'or put the whole phrase in ["..."] for one.'
        )


def to_boolean(text: str) -> bool:
    try:
        return _BOOLEANS[text.lower()]
    except KeyError:
        raise ValueError(f"Expected true or false, but found {shown(text)}.") from None


def to_number(text: str) -> float:
    """Read `0.5`, `0,5`, `50%`, `$0.50` or `1,234.5`. Raises `ValueError` where it could be two numbers."""
    digits = unicodedata.normalize("NFKC", text).replace("−", "-").strip("$% ")
    if "," in digits or type(text) is DecimalCommaCell or not digits.replace(".", "", 1).isdigit():
        digits = _without_separators(digits, type(text) is DecimalCommaCell)
    try:
        number = float(digits)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"Expected a number, but found {shown(text)}.")
    return number / 100 if text.endswith("%") else number


def _without_separators(digits: str, decimal_comma: bool) -> str:
    if match := _AMBIGUOUS.fullmatch(digits):
        if (match[1] == ",") != decimal_comma:
            whole, fraction = digits.replace(match[1], ""), digits.replace(",", ".")
            short = f"{float(fraction):g}" if fraction.endswith("0") else fraction
            clear = short if fraction.endswith("0") else f"{fraction}0"
            raise ValueError(f"{digits!r} could be {whole} or {short}. Write {whole} or {clear}.")
    elif match := _GROUPED.fullmatch(digits):
        digits = digits.replace(match[1], "")
    return digits.replace(",", ".")


def column_key(header: str) -> str:
    """Normalize a header, so that `Cost USD`, `cost-usd` and `costUsd` are equal.

    A leading `__` is kept, because promptfoo's `__description` is not `description`.
    """
    return f"__{letters(header)}" if header.startswith("__") else letters(header)


def name_finder(known: Collection[str]) -> Callable[[str], str | None]:
    """Return a function that maps a header or a key to the known name that it spells, or to None."""
    by_key = {column_key(name): name for name in known}
    return lru_cache(1024)(lambda header: by_key.get(column_key(header)))


def serial_date(text: str) -> datetime | None:
    """Read a spreadsheet's count of days, such as 46083, for the years 1954 to 2119."""
    if not re.fullmatch(r"[2-7]\d{4}(?:[.,]\d+)?", text):
        return None
    return datetime(1899, 12, 30) + timedelta(seconds=round(float(text.replace(",", ".")) * 86400))
