"""Add exports to the graph in one transaction."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import reduce
from typing import cast

import sqlalchemy as sa
from msgspec.structs import replace

from seatrial.core.base import Record, digest
from seatrial.core.errors import InputError, Problem
from seatrial.crm.database import Location, doubts, nodes, open_graph, owner_of, transaction, visible
from seatrial.crm.deriving import Derivation
from seatrial.crm.records import (
    SHARED,
    EmailRecord,
    MeetingRecord,
    OpportunityRecord,
    PersonRecord,
    PrivateRecord,
    SourcedRecord,
)
from seatrial.crm.series import revised
from seatrial.crm.writing import GraphWriter
from seatrial.files.documents import paused_gc


class Ingested(Record, frozen=True, omit_defaults=False):
    """The result of an ingest."""

    added: int
    updated: int
    unchanged: int
    nodes: dict[str, int]
    """How many of each kind the user can now see."""
    doubts: int
    notes: list[Problem]
    """The files, messages and columns that were skipped."""


@paused_gc()
def ingest(
    location: Location, org: str, user: str | None, items: Iterable[SourcedRecord | Problem]
) -> Ingested:
    """Add records to the graph. Mail, meetings and transcripts belong to `user`; `org` shares the rest."""
    if not org.strip():
        raise InputError("The organisation's name is empty. Give it as --org NAME.")
    user = owner_of(user)
    found, notes = _group_by_owner(items, user)
    if not found:
        raise InputError(*notes, "These files hold no records to ingest.")
    with transaction(open_graph(location, create=True)) as connection:
        graph = GraphWriter(connection, org)
        revisions = {owner: graph.write_records(owner, records) for owner, records in found.items()}
        Derivation(graph, revisions).run()
        is_new = [each.before is None for revised in revisions.values() for each in revised]
        return Ingested(
            added=is_new.count(True),
            updated=is_new.count(False),
            unchanged=sum(map(len, found.values())) - len(is_new),
            nodes=_node_counts(connection, org, user),
            doubts=connection.scalar(sa.select(sa.func.count()).where(visible(doubts, org, user))) or 0,
            notes=notes,
        )


def _node_counts(connection: sa.Connection, org: str, user: str) -> dict[str, int]:
    counts = sa.select(nodes.c.kind, sa.func.count()).where(visible(nodes, org, user))
    return dict(connection.execute(counts.group_by(nodes.c.kind).order_by(nodes.c.kind)).all())


def _group_by_owner(
    items: Iterable[SourcedRecord | Problem], user: str
) -> tuple[Mapping[str, Mapping[str, SourcedRecord]], list[Problem]]:
    """Return the records by owner and id, and the notes on what was skipped."""
    found: defaultdict[str, dict[str, SourcedRecord]] = defaultdict(dict)
    versions: defaultdict[str, list[SourcedRecord]] = defaultdict(list)
    notes = []
    for item in items:
        if isinstance(item, Problem):
            notes.append(item)
            continue
        private = isinstance(item.record, PrivateRecord)
        if private and not user:
            raise InputError(
                Problem("Mail, meetings and transcripts belong to one user. Pass --user.", item.file)
            )
        owned, id = found[user if private else SHARED], digest(item.key)
        first = owned.setdefault(id, item)
        if isinstance(item.record, MeetingRecord):
            versions[id].append(item)
            continue
        if first.record == item.record or isinstance(item.record, EmailRecord):
            continue
        if isinstance(item.record, OpportunityRecord) or getattr(item.record, "key", False):
            raise InputError(Problem(_clash(first, item), item.file, item.line))
        owned[digest([item.key, item.record])] = item
    for id, listed in versions.items():
        listed.sort(key=lambda each: each.written)
        found[user][id] = replace(
            listed[-1], record=reduce(revised, (cast(MeetingRecord, each.record) for each in listed))
        )
    return found, notes


def _clash(first: SourcedRecord, second: SourcedRecord) -> str:
    same = "id" if isinstance(second.record, PersonRecord) else "id (or, without ids, name and company)"
    return (
        f"This row has the {same} of {first.file}:{first.line}, but other values. If it is a newer export, "
        "ingest it afterwards. If it is from another system, ingest it with its own --source."
    )
