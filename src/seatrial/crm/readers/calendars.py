"""Read meetings from iCalendar files."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import icalendar
import recurring_ical_events

from seatrial.core.base import digest
from seatrial.crm.model import Participant
from seatrial.crm.readers.cells import participant
from seatrial.crm.records import MeetingRecord, Occurrence, SourcedRecord
from seatrial.files.text import input_error, read_text

_HORIZON = timedelta(days=366)
_MOST_OCCURRENCES = 20_000


def read_calendar(path: Path) -> Iterator[SourcedRecord]:
    text = read_text(path).strip()
    try:
        if not text.upper().endswith("END:VCALENDAR"):
            raise ValueError("it does not end with END:VCALENDAR")
        for calendar in icalendar.Calendar.from_ical(text.encode(), multiple=True):
            yield from _meetings(calendar, path)
    except (ValueError, KeyError) as error:
        raise input_error(path, None, f"This calendar cannot be read: {error}. Export it again.") from None


def _meetings(calendar: Any, path: Path) -> Iterator[SourcedRecord]:
    zone = ZoneInfo(str(calendar["X-WR-TIMEZONE"])) if "X-WR-TIMEZONE" in calendar else UTC
    series = defaultdict(list)
    for event in calendar.walk("VEVENT"):
        _check(event)
        series[str(event.get("UID") or digest([_text(event, "SUMMARY"), str(event.start)]))].append(event)
    # The file's own age, not today's date, bounds an endless series, so that one file gives one graph.
    stamps = (event.DTSTAMP for events in series.values() for event in events if "DTSTAMP" in event)
    exported = max(stamps, default=None)
    for uid, events in series.items():
        start = _in_utc(events[0].start, zone)
        occurring = _expanded(events, zone, max(start, exported or start) + _HORIZON)
        held = (_occurrence(each, zone) for each in occurring if _text(each, "STATUS").upper() != "CANCELLED")
        yield SourcedRecord(MeetingRecord(tuple(held)), f"meetings:{uid}", str(path))


def _check(event: Any) -> None:
    title = _text(event, "SUMMARY")
    if "DTSTART" not in event or any(name in ("DTSTART", "DTEND", "RRULE") for name, _ in event.errors):
        raise ValueError(f"the event {title!r} has no readable start, end or rule")
    named = event["DTSTART"].params.get("TZID")
    if named and isinstance(event.start, datetime) and not event.start.tzinfo:
        raise ValueError(f"the event {title!r} is in the unknown time zone {named!r}")


def _expanded(events: list[Any], zone: tzinfo, horizon: datetime) -> list[Any]:
    if len(events) == 1 and not {"RRULE", "RDATE"} & events[0].keys():
        return events
    alone = icalendar.Calendar()
    alone.subcomponents = events
    title = _text(events[0], "SUMMARY")
    rules = [each for event in events for each in _listed(event, "RRULE")]
    if any({"SECONDLY", "MINUTELY"} & set(rule.get("FREQ", ())) for rule in rules):
        raise ValueError(f"the event {title!r} repeats more than hourly")
    coming: Iterator[Any] = recurring_ical_events.of(alone).all()
    within = itertools.takewhile(lambda each: _in_utc(each.start, zone) <= horizon, coming)
    found: list[Any] = list(itertools.islice(within, _MOST_OCCURRENCES + 1))
    if len(found) > _MOST_OCCURRENCES:
        raise ValueError(f"the event {title!r} occurs over {_MOST_OCCURRENCES:,} times")
    return found


def _occurrence(event: Any, zone: tzinfo) -> Occurrence:
    people: dict[str, Participant] = {}
    for each in _listed(event, "ORGANIZER") + _listed(event, "ATTENDEE"):
        if each.params.get("CUTYPE", "").upper() not in ("ROOM", "RESOURCE"):
            person = participant(each.params.get("CN"), str(each))
            people.setdefault(person.address or person.name, person)
    return Occurrence(
        at=_in_utc(event.start, zone),
        end=_in_utc(event.end, zone),
        title=_text(event, "SUMMARY"),
        people=tuple(people.values()),
        location=_text(event, "LOCATION"),
        notes=_text(event, "DESCRIPTION"),
    )


def _listed(event: Any, name: str) -> list[Any]:
    value = event.get(name, [])
    return value if isinstance(value, list) else [value]


def _text(event: Any, name: str) -> str:
    return "\n".join(map(str, _listed(event, name))).strip()


def _in_utc(when: date, zone: tzinfo) -> datetime:
    moment = when if isinstance(when, datetime) else datetime.combine(when, time())
    return moment.replace(tzinfo=moment.tzinfo or zone).astimezone(UTC)
