"""Compare dates and times of day, however they are written."""

import re
from datetime import datetime
from functools import lru_cache
from itertools import product
from typing import NamedTuple

_MONTHS = (
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
)
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MONTH = rf"(?:{'|'.join(each[:3] for each in _MONTHS)})[a-z]*"
_SIGN = re.compile(
    rf"(?i)\b(?:\d{{4}}[-/.]\d\d?[-/.]\d|\d\d?[-/.]\d\d?[-/.]\d{{4}}|\d\d?/\d\d?/\d\d|{_MONTH}[ .-]+\d)"
    rf"|\d(?:st|nd|rd|th)?(?: of)?[ .-]*{_MONTH}|\d:\d\d|\d ?[ap]\.?m\b"
)
"""Without one of these, a parser would take any number or code for a date."""
_LONGEST = 60
_DEFAULTS = (datetime(2000, 1, 1, 0), datetime(2004, 3, 2, 1))
"""A field that a text leaves out differs between its readings with these."""


class _Moment(NamedTuple):
    stated: dict[str, int]
    instant: datetime | None
    """Set if the text has a date, a time and an offset."""


@lru_cache(maxsize=4096)
def _moments(text: str) -> tuple[_Moment, ...]:
    """Read a text month first and day first. Nothing if it is no date or time."""
    from dateutil.parser import parse

    found = []
    for day_first in (False,) if text[:4].isdecimal() else (False, True):
        try:
            one, other = (
                parse(text, default=each, dayfirst=day_first, tzinfos=lambda _, offset: offset)
                for each in _DEFAULTS
            )
            is_instant = one.utcoffset() is not None and one == other
        except (ValueError, ArithmeticError):
            continue
        names = [each for each in ("year", "month", "day") if getattr(one, each) == getattr(other, each)]
        names += ("hour", "minute", "second", "microsecond") if one.hour == other.hour else ()
        if len(names) > 1:
            found.append(_Moment({each: getattr(one, each) for each in names}, one if is_instant else None))
    return tuple(found)


def _read(text: str) -> tuple[_Moment, ...]:
    return _moments(text.strip()) if len(text) <= _LONGEST and _SIGN.search(text) else ()


def _covers(wanted: _Moment, given: _Moment) -> bool:
    if wanted.instant and given.instant:
        return wanted.instant == given.instant
    return wanted.stated.items() <= given.stated.items()


def is_same_date(pattern: str, text: str) -> bool:
    """Whether `text`, on every reading, is the day or time that `pattern` names. A day covers all its times."""
    pairs = [_covers(wanted, given) for wanted in _read(pattern) for given in _read(text)]
    return bool(pairs) and all(pairs)


def may_be_same_date(pattern: str, text: str) -> bool:
    """Whether it is so on some reading, as for `03/04/2027`, or if a year that `text` lacks is the same."""
    return any(
        _covers(wanted, given._replace(stated={"year": wanted.stated.get("year", 0)} | given.stated))
        for wanted in _read(pattern)
        for given in _read(text)
    )


def iso_dates(pattern: str, text: str) -> list[str]:
    """Return the day of `text` as `YYYY-MM-DD`, if it is certain and a glob or regex has part of such a date."""
    if not re.search(r"\d{4}-|-\d\d-|^\^?(?:19|20)[\d\[(]", pattern):
        return []
    days = {tuple(each.stated.get(name, 0) for name in ("year", "month", "day")) for each in _read(text)}
    return ["{:04}-{:02}-{:02}".format(*day) for day in days if len(days) == 1 and all(day)]


def falls_on_weekday(name: str, text: str) -> bool:
    """Whether `name` is a day of the week, and `text` is that day in short or a date that falls on it."""
    day = next((at for at, each in enumerate(_WEEKDAYS) if name.casefold() in (each, each[:3])), None)
    if day is None or text.casefold() in (_WEEKDAYS[day], _WEEKDAYS[day][:3]):
        return day is not None
    dates = (each.stated for each in _read(text) if each.stated.keys() >= {"year", "month", "day"})
    return any(datetime(each["year"], each["month"], each["day"]).weekday() == day for each in dates)


def date_spellings(phrase: str) -> list[str]:
    """Return the usual English ways to write a phrase that is only a date or only a time, in lower case."""
    match [each.stated for each in _read(phrase)][:1]:
        case [{"month": month, "day": day} as stated] if "hour" not in stated:
            name, year = _MONTHS[month - 1], stated.get("year")
            days = (f"{day}{ending}" for ending in ("", "st", "nd", "rd", "th"))
            forms = ("{1} {0}", "{0} {1}", "{0} of {1}")
            found = [form.format(*pair) for pair in product(days, (name, name[:3])) for form in forms]
            if not year:
                return found
            numeric = (f"{year}-{month:02}-{day:02}", f"{month}/{day}/{year}", f"{month:02}/{day:02}/{year}")
            return [*numeric, *(f"{each}{comma} {year}" for each in found for comma in ("", ","))]
        case [{"hour": hour, "minute": minute} as stated] if "day" not in stated:
            clock, half = hour % 12 or 12, "am" if hour < 12 else "pm"
            starts = [f"{clock}:{minute:02}", *([] if minute else [clock])]
            found = [f"{start}{gap}{half}" for start in starts for gap in ("", " ")]
            return [*found, f"{hour}:{minute:02}"] if hour > 12 else found
    return []
