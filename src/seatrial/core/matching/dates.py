"""Compare dates and times of day, however they are written."""

import re
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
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
