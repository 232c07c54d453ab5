"""Identify the people in one user's mail, meetings and transcripts.

Those who are no contact of the organisation's become the user's own contacts. Nothing learned here
reaches a shared node, so no colleague can read it.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from msgspec import Struct

from seatrial.crm.directory import Directory, make_contact
from seatrial.crm.model import Contact, Participant
from seatrial.crm.names import personal_address
from seatrial.crm.records import (
    Layer,
    MeetingRecord,
    PersonRecord,
    PrivateRecord,
    StoredRecord,
    TranscriptRecord,
)
from seatrial.world.data.words import words_of


class Correspondent(Struct, frozen=True, array_like=True):
    """One spelling of a name and an address, and the nodes that it leads to."""

    who: Participant
    first_record: str
    contact_id: str | None
    company_ids: tuple[str, ...]


Correspondents = Mapping[Participant, Correspondent]
"""A user's correspondents, in the order in which they were first seen."""


def people_of(record: PrivateRecord) -> Iterable[Participant]:
    if isinstance(record, MeetingRecord):
        return dict.fromkeys(who for each in record.occurrences for who in each.people)
    return (*record.people, *speakers_of(record)) if isinstance(record, TranscriptRecord) else record.people


def speakers_of(transcript: TranscriptRecord) -> list[Participant]:
    names = {line.partition(": ")[0] for line in transcript.text.split("\n") if ": " in line[:60]}
    return [Participant(name) for name in sorted(names) if len(words_of(name)) > 1]


def first_records(stored: Iterable[StoredRecord]) -> dict[Participant, str]:
    """Return the id of the record in which each person first appears."""
    first: dict[Participant, str] = {}
    for id, record, _ in stored:
        for who in people_of(record):
            first.setdefault(who, id)
    return first


def identify(directory: Directory, layer: Layer, first: Mapping[Participant, str]) -> Correspondents:
    """Match people to contacts. Add the user's own contacts, and doubtful merges, to `layer`."""
    contacts = _by_address(directory, layer, first)
    if unaddressed := [who for who in first if not who.address]:
        contacts |= _by_name(unaddressed, [*directory.contacts.values(), *contacts.values()])
    found = {}
    for who, record in first.items():
        contact = contacts.get(who)
        companies = {directory.company_at([who.address]), contact.company_id if contact else None}
        company_ids = tuple(sorted(filter(None, companies)))
        found[who] = Correspondent(who, record, contact.id if contact else None, company_ids)
    return found


def _by_address(
    directory: Directory, layer: Layer, first: Mapping[Participant, str]
) -> dict[Participant, Contact]:
    user = personal_address(layer.owner)
    others = [who for who in first if who.address and not (user and personal_address(who.address) == user)]
    known, people, doubts = directory.identify([(who, None) for who in others])
    contacts = {who: directory.contacts[id] for (who, _), id in known.items()}
    for person in people:
        members = [others[n] for n in sorted(person.mentions) if n < len(others)]
        if members and person.addresses and not any(who in contacts for who in members):
            records = [PersonRecord(who.name, (who.address,)) for who in members]
            company_id = directory.company_at(who.address for who in members)
            contact = make_contact(layer.id_for("ct", members[0]), records, company_id)
            layer.add("contacts", contact, (first[who] for who in members))
            contacts.update(dict.fromkeys(members, contact))
            people[person] = contact.id
    for left, right, reason in doubts:
        if (one := people[left]) and (other := people[right]):
            layer.doubt(one, other, reason)
    return contacts


def _by_name(people: list[Participant], contacts: list[Contact]) -> dict[Participant, Contact]:
    """Match people who have no address, if exactly one contact has their full name."""
    named: defaultdict[frozenset[str], dict[str, Contact]] = defaultdict(dict)
    for contact in contacts:
        for name in (contact.name, *contact.other_names):
            named[frozenset(words_of(name))][contact.id] = contact
    found = {}
    for who in people:
        words = frozenset(words_of(who.name))
        if len(words) > 1 and len(named[words]) == 1:
            [found[who]] = named[words].values()
    return found
