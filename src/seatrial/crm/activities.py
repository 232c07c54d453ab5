"""Derive one user's emails, meetings and transcripts from their records.

Beyond its own record and its people, an email depends only on its thread, and a transcript only on the
meetings of its day. So an ingest rebuilds only those.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, time, timedelta
from typing import Any

from seatrial.crm.correspondents import Correspondents, speakers_of
from seatrial.crm.model import Email, Meeting, Participant, Transcript
from seatrial.crm.records import EmailRecord, Layer, MeetingRecord, StoredRecord, TranscriptRecord, of_type
from seatrial.world.data.words import words_of

_EARLY = timedelta(minutes=10)


def add_activities(layer: Layer, known: Correspondents, stored: Sequence[StoredRecord]) -> None:
    _add_emails(layer, known, of_type(stored, EmailRecord))
    by_day = defaultdict(list)
    for meeting in _add_meetings(layer, known, of_type(stored, MeetingRecord)):
        by_day[meeting.at.date()].append(meeting)
    for id, record, _ in of_type(stored, TranscriptRecord):
        held = _meeting_of(record, by_day)
        people = [*record.people, *(held.attendees if held else ())]
        # Speakers are bare names, so they count only where nothing better is known.
        if not any(who.address and known[who].contact_id for who in people):
            people += speakers_of(record)
        transcript = Transcript(
            id=layer.id_for("tr", id),
            at=held.at if held and record.at.time() == time() else record.at,
            title=record.title,
            meeting_id=held.id if held else None,
            text=record.text,
            **_links(known, people),
        )
        layer.add("transcripts", transcript, [id])


def _links(known: Correspondents, people: Sequence[Participant]) -> dict[str, Any]:
    found = [known[who] for who in people]
    return {
        "contact_ids": sorted({each.contact_id for each in found if each.contact_id}),
        "company_ids": sorted({id for each in found for id in each.company_ids}),
    }


def _add_emails(layer: Layer, known: Correspondents, stored: list[StoredRecord]) -> None:
    earlier = {each.record.thread[0]: each.record.thread[1] for each in stored if len(each.record.thread) > 1}
    for id, record, _ in stored:
        email = Email(
            id=layer.id_for("em", id),
            at=record.at,
            thread_id=layer.id_for("th", _first_message(record.thread[0], earlier)),
            sender=record.people[0],
            recipients=list(record.people[1:]),
            subject=record.subject,
            body=record.body,
            **_links(known, record.people),
        )
        layer.add("emails", email, [id])


def _first_message(message: str, earlier: dict[str, str]) -> str:
    passed = set()
    while message in earlier and message not in passed:
        passed.add(message)
        message = earlier[message]
    earlier.update(dict.fromkeys(passed, message))
    return message


def _add_meetings(layer: Layer, known: Correspondents, stored: list[StoredRecord]) -> Iterator[Meeting]:
    for id, record, _ in stored:
        for number, (at, held) in enumerate({each.at: each for each in record.occurrences}.items()):
            meeting = Meeting(
                id=layer.id_for("mt", [id, at] if number else id),
                at=at,
                end=held.end,
                title=held.title,
                attendees=list(held.people),
                location=held.location,
                notes=held.notes,
                **_links(known, held.people),
            )
            layer.add("meetings", meeting, [id])
            yield meeting


def _meeting_of(transcript: TranscriptRecord, by_day: dict[date, list[Meeting]]) -> Meeting | None:
    that_day = by_day.get(transcript.at.date(), [])
    named = [each for each in that_day if words_of(each.title) == words_of(transcript.title)]
    if len(named) == 1:
        return named[0]
    begun = [each for each in named or that_day if abs(each.at - transcript.at) <= _EARLY]
    return begun[0] if len(begun) == 1 and transcript.at.time() != time() else None
