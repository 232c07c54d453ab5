"""From one user's records to their emails, meetings and transcripts, and the people known only there.

Nothing learned here reaches a shared node, so no colleague can read it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, time, timedelta
from typing import Any

from seatrial.world.data.words import words_of
from seatrial.world.graph.model import Contact, Email, Meeting, Participant, Transcript
from seatrial.world.graph.names import personal_address
from seatrial.world.graph.records import EmailRecord, MeetingRecord, PersonRecord, TranscriptRecord
from seatrial.world.graph.shared_nodes import Directory, Layer, Stored, make_contact, of_type

_EARLY = timedelta(minutes=10)


def private_layer(directory: Directory, user: str, stored: Sequence[Stored]) -> Layer:
    layer = Layer(directory.layer.org, user)
    links = _Links(directory, layer, stored)
    _add_emails(layer, links, of_type(stored, EmailRecord))
    by_day = defaultdict(list)
    for meeting in _add_meetings(layer, links, of_type(stored, MeetingRecord)):
        by_day[meeting.at.date()].append(meeting)
    for id, record, _ in of_type(stored, TranscriptRecord):
        held = _meeting_of(record, by_day)
        transcript = Transcript(
            id=layer.id_for("tr", id),
            at=held.at if held and record.at.time() == time() else record.at,
            title=record.title,
            meeting_id=held.id if held else None,
            text=record.text,
            **links.of([*record.people, *(held.attendees if held else ())], speakers=_speakers(record)),
        )
        layer.add("transcripts", transcript, [id])
    return layer


class _Links:
    def __init__(self, directory: Directory, layer: Layer, stored: Sequence[Stored]) -> None:
        self._directory = directory
        first_seen: dict[Participant, str] = {}
        for id, record, _ in stored:
            for part in record.occurrences if isinstance(record, MeetingRecord) else [record]:
                for who in part.people:
                    first_seen.setdefault(who, id)
        user = personal_address(layer.owner)
        others = [
            who for who in first_seen if who.address and not (user and personal_address(who.address) == user)
        ]
        people, known, doubts = directory.identify([(who, None) for who in others])
        self._contacts = {who: directory.contacts[id] for (who, _), id in known.items()}
        for person in people:
            members = [others[n] for n in sorted(person.mentions) if n < len(others)]
            if person.addresses and not any(who in self._contacts for who in members) and members:
                records = [PersonRecord(who.name, (who.address,)) for who in members]
                company_id = directory.company_at(who.address for who in members)
                contact = make_contact(layer.id_for("ct", members[0]), records, company_id)
                layer.add("contacts", contact, (first_seen[who] for who in members))
                self._contacts.update(dict.fromkeys(members, contact))
                people[person] = contact.id
        for left, right, reason in doubts:
            if (one := people[left]) and (other := people[right]):
                layer.doubt(one, other, reason)
        self._by_name: defaultdict[frozenset[str], dict[str, Contact]] = defaultdict(dict)
        if of_type(stored, TranscriptRecord) or any(not who.address for who in first_seen):
            for contact in (*directory.contacts.values(), *self._contacts.values()):
                for name in (contact.name, *contact.other_names):
                    self._by_name[frozenset(words_of(name))][contact.id] = contact

    def of(self, people: Sequence[Participant], speakers: Iterable[str] = ()) -> dict[str, Any]:
        contacts = [self._contacts[who] for who in people if who in self._contacts]
        companies = {self._directory.company_at([who.address]) for who in people}
        # A bare name counts only where nothing better is known, and if just one contact has it in full.
        for name in (*(who.name for who in people if not who.address), *(() if contacts else speakers)):
            words = frozenset(words_of(name))
            if len(words) > 1 and len(named := self._by_name.get(words, {})) == 1:
                contacts += named.values()
        companies.update(contact.company_id for contact in contacts)
        return {
            "contact_ids": sorted({contact.id for contact in contacts}),
            "company_ids": sorted(filter(None, companies)),
        }


def _add_emails(layer: Layer, links: _Links, stored: list[Stored]) -> None:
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
            **links.of(record.people),
        )
        layer.add("emails", email, [id])


def _first_message(message: str, earlier: dict[str, str]) -> str:
    passed = set()
    while message in earlier and message not in passed:
        passed.add(message)
        message = earlier[message]
    earlier.update(dict.fromkeys(passed, message))
    return message


def _add_meetings(layer: Layer, links: _Links, stored: list[Stored]) -> Iterator[Meeting]:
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
                **links.of(held.people),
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


def _speakers(transcript: TranscriptRecord) -> set[str]:
    return {line.partition(": ")[0] for line in transcript.text.split("\n") if ": " in line[:60]}
