"""Rebuild only those nodes that an ingest's records can affect."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import msgspec

from seatrial.core.base import digest
from seatrial.crm.activities import add_activities
from seatrial.crm.correspondents import Correspondents, first_records, identify, people_of
from seatrial.crm.directory import Directory
from seatrial.crm.model import News, Opportunity, Participant
from seatrial.crm.records import (
    SHARED,
    EmailRecord,
    Layer,
    MeetingRecord,
    NewsRecord,
    OpportunityRecord,
    PrivateRecord,
    StoredRecord,
    TranscriptRecord,
    email_key,
    of_type,
    short_key,
)
from seatrial.crm.writing import GraphWriter, Revision, StoredNode


class Derivation:
    def __init__(self, graph: GraphWriter, revisions: Mapping[str, list[Revision]]) -> None:
        """Take the added and updated records, by owner."""
        self._graph, self._revisions = graph, revisions
        self._shared_changed = bool(revisions.get(SHARED))

    def run(self) -> None:
        users = {owner for owner, revised in self._revisions.items() if revised and owner != SHARED}
        if self._shared_changed:
            layer = shared_layer(self._directory, self._shared)
            self._write(layer, "companies", "contacts", "opportunities", "news")
            users.update(self._graph.users())
        for user in sorted(users):
            self._derive_user(user, self._revisions.get(user, []))

    @cached_property
    def _shared(self) -> list[StoredRecord]:
        return self._graph.records(SHARED)

    @cached_property
    def _directory(self) -> Directory:
        return Directory(self._graph.org, self._shared)

    def _write(self, layer: Layer, *kinds: str) -> None:
        self._graph.write_nodes(layer, self._graph.nodes_of_kinds(layer.owner, *kinds))
        self._graph.write_doubts(layer)

    def _derive_user(self, user: str, revisions: list[Revision]) -> None:
        graph, layer = self._graph, Layer(self._graph.org, user)
        before = graph.correspondents(user)
        known = self._identify(user, before, revisions)
        if before is None:
            add_activities(layer, known, [each.after for each in revisions])
            graph.write_nodes(layer, {})
            return
        changed = [each.after for each in revisions]
        # A new contact or spelling can change who the people in older records are.
        if moved := {who for who, each in known.items() if before.get(who, each) != each}:
            changed += (each for each in graph.records(user) if not moved.isdisjoint(people_of(each.record)))
        versions = [each.record for each in changed] + [each.before for each in revisions if each.before]
        replaced = self._threads(layer, versions) | self._days(user, versions)
        ids = {each.id for each in changed} | {each.records for each in replaced.values()}
        add_activities(layer, known, graph.records(user, ids))
        # A series of meetings is made whole, also where it reaches beyond those days.
        graph.write_nodes(layer, replaced | graph.nodes(layer.nodes.keys() - replaced.keys()))

    def _identify(
        self, user: str, before: Correspondents | None, revisions: list[Revision]
    ) -> Correspondents:
        """Resolve a user's correspondents again, but only if they or the shared contacts changed."""
        first: dict[Participant, str]
        # An update can drop or reorder people, and only all the records show who now comes first.
        if any(old and list(people_of(old)) != list(people_of(after.record)) for after, old in revisions):
            first = first_records(self._graph.records(user))
        else:
            first = {who: each.first_record for who, each in (before or {}).items()}
            for who, record in first_records(each.after for each in revisions).items():
                first.setdefault(who, record)
            if before is not None and len(first) == len(before) and not self._shared_changed:
                return before
        layer = Layer(self._graph.org, user)
        known = identify(self._directory, layer, first)
        self._write(layer, "contacts")
        self._graph.write_correspondents(user, known)
        return known

    def _threads(self, layer: Layer, records: list[PrivateRecord]) -> dict[str, StoredNode]:
        """Return the emails of each thread that one of these records may join, leave or start."""
        messages = {id for each in records if isinstance(each, EmailRecord) for id in each.thread[:2]}
        emails = self._graph.nodes([layer.id_for("em", digest(email_key(id))) for id in messages])
        threads = {msgspec.json.decode(each.data)["thread_id"] for each in emails.values()}
        return self._graph.emails_of_threads(threads | {layer.id_for("th", id) for id in messages})

    def _days(self, user: str, records: list[PrivateRecord]) -> dict[str, StoredNode]:
        """Return the meetings and transcripts of the days that these records span."""
        days = [each.at.date() for each in records if isinstance(each, TranscriptRecord)]
        days += [
            held.at.date() for each in records if isinstance(each, MeetingRecord) for held in each.occurrences
        ]
        return self._graph.meetings_and_transcripts(user, min(days), max(days)) if days else {}


def shared_layer(directory: Directory, stored: Sequence[StoredRecord]) -> Layer:
    """Add opportunities and news to the directory's layer, linked to its companies and contacts."""
    layer = directory.layer
    _add_opportunities(layer, directory, of_type(stored, OpportunityRecord))
    for id, item, _ in of_type(stored, NewsRecord):
        facts = {name: getattr(item, name) for name in ("at", "title", "summary", "url")}
        layer.add("news", News(id=layer.id_for("nw", id), company_id=directory.company_of(id), **facts), [id])
    return layer


def _add_opportunities(layer: Layer, directory: Directory, stored: list[StoredRecord]) -> None:
    named = dict.fromkeys((who, directory.company_of(id)) for id, deal, _ in stored for who in deal.contacts)
    contact_of = directory.identify(list(named)).contact_ids
    for id, deal, _ in stored:
        company_id = directory.company_of(id)
        known = [
            directory.contact_by_key.get(short_key(deal.contact_key)),
            *(contact_of.get((who, company_id)) for who in deal.contacts),
        ]
        facts = msgspec.structs.asdict(deal)
        del facts["company"], facts["contacts"], facts["contact_key"]
        contact_ids = list(dict.fromkeys(filter(None, known)))
        node = Opportunity(id=layer.id_for("op", id), company_id=company_id, contact_ids=contact_ids, **facts)
        layer.add("opportunities", node, [id])
