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
from seatrial.core.errors import Problem
from seatrial.crm.model import Participant
from seatrial.crm.readers.cells import participant
from seatrial.crm.records import MeetingRecord, Occurrence, OccurrenceChange, SourcedRecord
from seatrial.files.text import input_error, read_text

_FROM_AN_ATTENDEE = ("REPLY", "COUNTER", "DECLINECOUNTER", "REFRESH")
_TIMES = ("DTSTART", "DTEND", "RRULE", "RECURRENCE-ID")
_HORIZON = timedelta(days=366)
_MOST_OCCURRENCES = 20_000


def read_calendar(path: Path) -> Iterator[SourcedRecord | Problem]:
    text = read_text(path).strip()
    try:
        if not text.upper().endswith("END:VCALENDAR"):
            raise ValueError("it does not end with END:VCALENDAR")
        for calendar in icalendar.Calendar.from_ical(text.encode(), multiple=True):
            yield from _meetings(calendar, path)
    except (ValueError, KeyError) as error:
        raise input_error(path, None, f"This calendar cannot be read: {error}. Export it again.") from None


def _meetings(calendar: Any, path: Path) -> Iterator[SourcedRecord | Problem]:
    method = _text(calendar, "METHOD").upper()
    if method in _FROM_AN_ATTENDEE:
        yield Problem(f"Left out: an attendee's {method} does not change a meeting.", str(path))
        return
    zone = ZoneInfo(str(calendar["X-WR-TIMEZONE"])) if "X-WR-TIMEZONE" in calendar else UTC
    series = defaultdict(list)
    for event in calendar.walk("VEVENT"):
        if method == "CANCEL":
            event["STATUS"] = "CANCELLED"
        else:
            _check(event)
        if method == "ADD" and "RECURRENCE-ID" not in event:
            event["RECURRENCE-ID"] = event["DTSTART"]
        series[str(event.get("UID") or digest([_text(event, "SUMMARY"), str(event.start)]))].append(event)
    # The file's own age, not today's date, bounds an endless series, so that one file gives one graph.
    stamps = (event.DTSTAMP for events in series.values() for event in events if "DTSTAMP" in event)
    exported = max(stamps, default=None)
    for uid, events in series.items():
        record = _series(events, zone, exported)
        yield SourcedRecord(record, f"meetings:{uid}", str(path), written=max(map(_written, events)))


def _series(events: list[Any], zone: tzinfo, exported: datetime | None) -> MeetingRecord:
    """Read the events of one UID: a series, changes to its occurrences, or both."""
    ordered = sorted(events, key=lambda event: (_sequence(event), _written(event)))
    latest = {_planned(event, zone): event for event in ordered}
    master = latest.pop(None, None)
    changes = tuple(
        OccurrenceChange(
            planned,
            _sequence(event),
            None if _is_cancelled(event) else _occurrence(event, zone),
            event["RECURRENCE-ID"].params.get("RANGE", "").upper() == "THISANDFUTURE",
        )
        for planned, event in sorted((planned, event) for planned, event in latest.items() if planned)
    )
    if master is None:
        return MeetingRecord(tuple(each.occurrence for each in changes if each.occurrence), 0, changes, True)
    if _is_cancelled(master):
        return MeetingRecord((), _sequence(master))
    start = _in_utc(master.start, zone)
    dated = [event for event in (master, *latest.values()) if "DTSTART" in event]
    occurring = _expanded(dated, zone, max(start, exported or start) + _HORIZON)
    held = (_occurrence(each, zone) for each in occurring if not _is_cancelled(each))
    return MeetingRecord(tuple(held), _sequence(master), changes)


def _sequence(event: Any) -> int:
    number = event.get("SEQUENCE")
    return int(number) if isinstance(number, int) else 0


def _written(event: Any) -> float:
    return float(event.DTSTAMP.timestamp()) if "DTSTAMP" in event else 0


def _planned(event: Any, zone: tzinfo) -> datetime | None:
    return _in_utc(event["RECURRENCE-ID"].dt, zone) if "RECURRENCE-ID" in event else None


def _is_cancelled(event: Any) -> bool:
    return _text(event, "STATUS").upper() == "CANCELLED"


def _check(event: Any) -> None:
    title = _text(event, "SUMMARY")
    if "DTSTART" not in event or any(name in _TIMES for name, _ in event.errors):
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
    at, planned = _in_utc(event.start, zone), _planned(event, zone)
    return Occurrence(
        at=at,
        end=_in_utc(event.end, zone),
        title=_text(event, "SUMMARY"),
        people=tuple(people.values()),
        location=_text(event, "LOCATION"),
        notes=_text(event, "DESCRIPTION"),
        planned=None if planned == at else planned,
    )


def _listed(event: Any, name: str) -> list[Any]:
    value = event.get(name, [])
    return value if isinstance(value, list) else [value]


def _text(event: Any, name: str) -> str:
    return "\n".join(map(str, _listed(event, name))).strip()


def _in_utc(when: date, zone: tzinfo) -> datetime:
    moment = when if isinstance(when, datetime) else datetime.combine(when, time())
    return moment.replace(tzinfo=moment.tzinfo or zone).astimezone(UTC)
