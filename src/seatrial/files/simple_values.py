"""Text, numbers, booleans, dates and choices, from however they were written."""

import operator
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date, datetime
from itertools import product
from typing import Any

from msgspec import inspect as types

from seatrial.core.errors import did_you_mean
from seatrial.files.misfits import expected, is_blank
from seatrial.files.scalars import to_boolean, to_number

Shaper = Callable[[Any], Any]

_DAYS = ("%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y")
_BOUNDS = {
    "ge": (operator.ge, "at least"),
    "gt": (operator.gt, "more than"),
    "le": (operator.le, "at most"),
    "lt": (operator.lt, "less than"),
}


class LeftBlank(ValueError):
    pass


def simple_shaper(kind: types.Type) -> Shaper:
    match kind:
        case types.StrType():
            return _text(kind)
        case types.IntType() | types.FloatType():
            return _number(kind)
        case types.LiteralType():
            return choice_of(kind.values)
        case types.BoolType():
            return _boolean
        case types.DateTimeType():
            return _moment
        case types.DateType():
            return lambda value: _moment(value).date()
    raise TypeError(f"No value can be read as {kind}.")


def _text(kind: types.StrType) -> Shaper:
    shortest, longest, pattern = kind.min_length or 0, kind.max_length, kind.pattern

    def text(value: Any) -> str:
        if type(value) is not str:
            if not (isinstance(value, str) or type(value) is int) or is_blank(value):
                raise expected("text", value, "" if value is None else " Put it in quotes.")
            value = str(value)
        if len(value) < shortest:
            raise expected("text" if shortest == 1 else f"{shortest} characters or more", value)
        if longest is not None and len(value) > longest:
            raise expected(f"at most {longest} characters", value)
        if pattern and not re.search(pattern, value):
            raise expected(f"text that matches {pattern}", value)
        return value  # type: ignore[no-any-return]

    return text


def _number(kind: types.IntType | types.FloatType) -> Shaper:
    whole = isinstance(kind, types.IntType)
    bounds = [(*rule, bound) for name, rule in _BOUNDS.items() if (bound := getattr(kind, name)) is not None]

    def number(value: Any) -> float:
        if value == "":
            raise LeftBlank("Expected a number, but found nothing. Give one, or remove the key.")
        result = to_number(value) if isinstance(value, str) else value
        if isinstance(result, bool) or not isinstance(result, int | float) or not abs(result) < 1e300:
            raise expected("a number", value)
        if whole and (result % 1 or abs(result) > 2**53):
            raise expected(
                "a whole number of at most 15 digits" if abs(result) > 1e15 else "a whole number", value
            )
        for holds, words, bound in bounds:
            if not holds(result, bound):
                raise expected(f"{words} {bound}", value)
        return int(result) if whole else float(result)

    return number


def _boolean(value: Any) -> bool:
    if isinstance(value, bool):
        return value
    if isinstance(value, str | int | float):
        return to_boolean(value if isinstance(value, str) else str(value))
    raise expected("true or false", value)


def _moment(value: Any) -> datetime:
    text = str(value) if isinstance(value, str | date) else ""
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    readings = set()
    for day, clock in product(_DAYS, ("", " %H:%M", " %H:%M:%S")):
        with suppress(ValueError):
            readings.add(datetime.strptime(text, day + clock))
    if len(readings) != 1:
        doubt = " The day and the month could be either way round." if readings else ""
        raise expected("a date such as 2024-01-31 or 2024-01-31T09:30:00Z", value, doubt)
    return readings.pop()


def choice_of(choices: Iterable[Any]) -> Shaper:
    by_spelling = {str(choice).lower(): choice for choice in choices}

    def choice(value: Any) -> Any:
        spelling = str(value).lower() if isinstance(value, str | int) else ""
        if spelling not in by_spelling:
            raise expected(f"one of {', '.join(by_spelling)}", value, did_you_mean(spelling, by_spelling))
        return by_spelling[spelling]

    return choice
