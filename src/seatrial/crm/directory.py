"""Resolve an organisation's companies and contacts, and match mentions to them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from seatrial.crm.companies import Companies, CompanyCluster
from seatrial.crm.model import Company, Contact, Participant, Profile
from seatrial.crm.names import domain_of, parse_name, personal_address
from seatrial.crm.people import Doubt, Person, resolve_people
from seatrial.crm.records import SHARED, CompanyRecord, Layer, PersonRecord, StoredRecord, of_type, short_key

Mention = tuple[Participant, str | None]
"""Someone who is named outside the contacts, with the id of their company if that is known."""


class Identified(NamedTuple):
    contact_ids: dict[Mention, str]
    people: dict[Person, str | None]
    """Each person found, with the id of their contact if they have one."""
    doubts: list[Doubt]


def newest(records: Sequence[Any], name: str) -> str:
    """Return the last non-empty value of a field. `records` are ordered oldest first."""
    return next((value for record in reversed(records) if (value := getattr(record, name))), "")


def make_contact(id: str, records: Sequence[PersonRecord], company_id: str | None) -> Contact:
    names = list(dict.fromkeys(record.name for record in records if record.name))
    addresses = list(dict.fromkeys(address for record in records for address in record.addresses))
    name = max(names, key=_completeness, default=None) or addresses[0]
    profiles = [record.profile for record in records if record.profile]
    merged = {part: newest(profiles, part) for part in Profile.__struct_fields__}
    return Contact(
        id=id,
        name=name,
        other_names=[each for each in names if each != name],
        addresses=addresses,
        phones=list(dict.fromkeys(phone for record in records for phone in record.phones)),
        title=newest(records, "title"),
        company_id=company_id,
        notes="\n".join(dict.fromkeys(record.notes for record in records if record.notes)),
        profile=Profile(**merged) if profiles else None,
    )


def _completeness(name: str) -> tuple[bool, ...]:
    parsed = parse_name(name)
    whole = bool(parsed and len(parsed.given) > 1 and len(parsed.family) > 1)
    return whole, *_tidiness(name)


def _tidiness(name: str) -> tuple[bool, ...]:
    return not (name.isupper() or name.islower()), "," not in name


class Directory:
    """Resolves an organisation's shared records. `layer` holds the companies and contacts that they make."""

    def __init__(self, org: str, stored: Sequence[StoredRecord]) -> None:
        self.layer = Layer(org, SHARED)
        self._age = {each.id: each.last_ingest for each in stored}
        self._companies = Companies([(each.id, each.record) for each in of_type(stored, CompanyRecord)])
        references = [
            (id, record.company, getattr(record, "addresses", ()))
            for id, record, _ in stored
            if not isinstance(record, CompanyRecord)
        ]
        # Those with a work address go first: they show which spellings mean which company.
        references.sort(key=lambda each: not any(map(domain_of, each[2])))
        self._firms = {each[0]: self._companies.referred_to(*each) for each in references}
        self._ids: dict[CompanyCluster | None, str] = {
            firm: self.layer.id_for("co", firm.records[0][0]) for firm in self._companies.firms
        }
        self._firm_of: dict[str | None, CompanyCluster | None] = {id: firm for firm, id in self._ids.items()}
        self.contacts: dict[str, Contact] = {}
        self._people: dict[str, Person] = {}
        self._by_evidence: defaultdict[str, list[str]] = defaultdict(list)
        self.contact_by_key: dict[str, str] = {}
        """Contacts' ids by those that the exporting system gave them."""
        self._add_companies()
        self._add_contacts(of_type(stored, PersonRecord))

    def company_of(self, record_id: str) -> str | None:
        return self._ids.get(self._firms[record_id])

    def company_at(self, addresses: Iterable[str]) -> str | None:
        return self._ids.get(self._companies.at_address(addresses))

    def _add_companies(self) -> None:
        for firm in self._companies.firms:
            records = [record for _, record in sorted(firm.records, key=lambda each: self._age[each[0]])]
            name = max((record.name for record in records), key=lambda each: (bool(each), _tidiness(each)))
            company = Company(
                id=self._ids[firm],
                name=name or next(iter(firm.domains), firm.records[0][1].domain),
                other_names=[each for each in firm.names if each != name],
                domains=list(firm.domains),
                industry=newest(records, "industry"),
                description=newest(records, "description"),
            )
            self.layer.add("companies", company, (id for id, _ in firm.records))
        for left, right, reason in self._companies.doubts():
            self.layer.doubt(self._ids[left], self._ids[right], reason)

    def _add_contacts(self, stored: list[StoredRecord]) -> None:
        mentions = [self._person(n, each.record, self._firms[each.id]) for n, each in enumerate(stored)]
        people, doubts = resolve_people(mentions)
        ids = {person: self.layer.id_for("ct", stored[min(person.mentions)].id) for person in people}
        for person, id in ids.items():
            members = sorted((stored[n] for n in sorted(person.mentions)), key=lambda each: each.last_ingest)
            firms = filter(None, (self._firms[each.id] for each in reversed(members)))
            employer = self._ids.get(min(firms, key=lambda firm: bool(firm.candidates), default=None))
            self.contacts[id] = make_contact(id, [each.record for each in members], employer)
            self.layer.add("contacts", self.contacts[id], (each.id for each in members))
            self._people[id] = person
            self.contact_by_key.update(
                (short_key(each.record.key), id) for each in members if each.record.key
            )
            for evidence in _evidence(person) | set(self.contacts[id].addresses):
                self._by_evidence[evidence].append(id)
        for left, right, reason in doubts:
            self.layer.doubt(ids[left], ids[right], reason)

    def _person(self, position: int, record: PersonRecord, firm: CompanyCluster | None) -> Person:
        at_work = [each for each in record.addresses if self._companies.is_work_address(each, firm)]
        companies = (
            {self._ids[each] for each in (firm, *firm.candidates)} if firm else set(map(domain_of, at_work))
        )
        mailboxes = {
            f"{address.partition('@')[0]}@{self.company_at([address]) or domain_of(address)}"
            for address in filter(None, map(personal_address, at_work))
        }
        return Person.of(position, record, companies, mailboxes)

    def identify(self, mentions: Sequence[Mention]) -> Identified:
        """Resolve mentions against each other and against the contacts, which stay as they are."""
        people = []
        for position, (who, company_id) in enumerate(mentions):
            addresses = (who.address,) if who.address else ()
            firm = self._companies.at_address(addresses) or self._firm_of.get(company_id)
            people.append(self._person(position, PersonRecord(who.name, addresses), firm))
        near = sorted(
            {id for each in people for key in _evidence(each) for id in self._by_evidence.get(key, ())}
        )
        # The contacts who share an address or a company with some mention take part, numbered after the mentions.
        anchors = [self._people[id].as_contact(len(mentions) + n) for n, id in enumerate(near)]
        found, doubts = resolve_people(anchors + people)
        ids = {each: near[max(each.mentions) - len(mentions)] if each.is_contact else None for each in found}
        contact_of = {
            mentions[n]: id for each, id in ids.items() if id for n in each.mentions if n < len(mentions)
        }
        for who, company_id in mentions:
            # A shared mailbox, such as sales@, identifies no person but may be a contact of its own.
            if len(holders := self._by_evidence.get(who.address, [])) == 1:
                contact_of.setdefault((who, company_id), holders[0])
        new_doubts = [each for each in doubts if not (each[0].is_contact and each[1].is_contact)]
        return Identified(contact_of, ids, new_doubts)


def _evidence(person: Person) -> set[str]:
    return person.addresses | person.companies
