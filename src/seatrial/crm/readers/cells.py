"""Parse dates, amounts and people, as exports spell them."""

import functools
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from email.utils import getaddresses
from typing import Any

from dateutil import parser

from seatrial.crm.model import Participant
from seatrial.files.scalars import DecimalCommaCell, serial_date, shown, to_number

_NUMERIC_DATE = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(?:\d{4}|\d\d)\b")
_ADDRESS = re.compile(r"[\w.+'%=&-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){1,8}")
_CURRENCY = re.compile(r"^(?:[A-Z]{3}|[$€£¥])|(?:[A-Z]{3}|[$€£¥])$")


def day_comes_first(values: Iterable[Any]) -> bool | None:
    """Infer the order of day and month, if the dates agree: 25/03/2026 settles 04/03/2026."""
    dates = [found for value in values if (found := _NUMERIC_DATE.match(str(value)))]
    evidence = {int(found[1]) > 12 for found in dates if max(int(found[1]), int(found[3])) > 12}
    return evidence.pop() if len(evidence) == 1 else None


def to_datetime(value: Any, day_first: bool | None = None) -> datetime:
    """Parse a date or a time into UTC. A time without a zone is taken to be in UTC."""
    text = str(value).strip()
    if serial := serial_date(text):
        return serial.replace(tzinfo=UTC)
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = _spelled_out(text, day_first)
    if not 1900 < moment.year < 9000:
        raise ValueError(f"{shown(text)} is not a likely date. Write it like 2026-01-31.")
    return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)


def _spelled_out(text: str, day_first: bool | None) -> datetime:
    numeric = _NUMERIC_DATE.match(text)
    if numeric and day_first is None:
        first, second = int(numeric[1]), int(numeric[3])
        day_first = first > 12 or numeric[2] == "."
        if not day_first and second <= 12 and first != second:
            raise ValueError(f"{text!r} could be two dates. Pass --dates day-first or --dates month-first.")
    try:
        # The parser fills gaps from its default, so two defaults show whether the text is a whole date.
        readings = {
            parser.parse(
                text[:100], default=default, dayfirst=bool(numeric and day_first), tzinfos=_known_zone
            )
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 2))
        }
    except (ValueError, OverflowError):
        readings = set()
    if len(readings) != 1:
        raise ValueError(
            f"Expected a date such as 2026-01-31 or 2026-01-31T09:30+01:00, but found {shown(text)}."
        )
    return readings.pop()


def _known_zone(name: str | None, offset: int | None) -> int | None:
    if name and offset is None:
        raise ValueError(f"{name} may mean several time zones")
    return offset


def to_amount(value: Any) -> tuple[float, str]:
    """Return the number, and the currency written beside it."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return float(value), ""
    text = str(value).strip()
    currency = _CURRENCY.search(text)
    digits = _CURRENCY.sub("", text).strip()
    # Money has no third decimal, so the table's thousands mark settles 48,000; the other mark does not.
    decimal_comma = isinstance(value, DecimalCommaCell)
    if found := re.fullmatch(r"([1-9]\d{0,2})([,.])(\d{3})", digits):
        if (found[2] == ".") != decimal_comma:
            raise ValueError(
                f"{text!r} could be {found[1]}{found[3]} or about {found[1]}. Write no thousands mark."
            )
        digits = found[1] + found[3]
    return to_number(DecimalCommaCell(digits) if decimal_comma else digits), currency[0] if currency else ""


def addresses_in(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(each.strip("'").lower() for each in _ADDRESS.findall(text)))


@functools.lru_cache(maxsize=65536)
def participant(name: str | None, address: str) -> Participant:
    name = " ".join((name or "").strip("'\" ").split())
    return Participant("" if "@" in name else name, next(iter(addresses_in(address)), ""))


def people_in(text: str) -> tuple[Participant, ...]:
    """Parse a list of addresses, names, or both as in `Name <address>`."""
    people = []
    for part in filter(None, map(str.strip, re.split(r"[;\n|]", text))):
        if part.count("@") == 1 and part.endswith(">") and '"' not in part:
            people.append(participant(*part.rsplit("<", 1)) if "<" in part else participant("", part))
        elif "@" in part:
            listed = [each for each in getaddresses([part]) if any(each)] or [
                ("", a) for a in addresses_in(part)
            ]
            people += [
                participant(name, each) if "@" in each else participant(each, "") for name, each in listed
            ]
        else:
            names = part.split(",")
            # `Lee, Ann` is one person, and `Ann Lee, Bo Kim` two.
            several = len(names) > 2 or all(" " in name.strip() for name in names)
            people += [participant(name, "") for name in (names if several else [part])]
    return tuple(person for person in people if person.name or person.address)
