"""Adding exports to the graph: all of them or none, and writing only what changed."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
import sqlalchemy as sa

from seatrial.core.base import Record, digest, digest_bytes
from seatrial.core.errors import InputError, Problem
from seatrial.files.documents import paused_gc
from seatrial.world.graph import database
from seatrial.world.graph.database import SHARED, Location, edges, nodes, orgs, records, transaction
from seatrial.world.graph.private_nodes import private_layer
from seatrial.world.graph.records import (
    AnyRecord,
    EmailRecord,
    Found,
    MeetingRecord,
    OpportunityRecord,
    PersonRecord,
    PrivateRecord,
)
from seatrial.world.graph.selection import links_of, rank_of, searched_text, word_list
from seatrial.world.graph.shared_nodes import Directory, Layer, Stored

_BATCH = 2000
_decode = msgspec.json.Decoder(AnyRecord).decode


class Ingested(Record, frozen=True, omit_defaults=False):
    added: int
    updated: int
    unchanged: int
    nodes: dict[str, int]
    """How many of each kind the user can now see."""
    doubts: int
    notes: list[Problem]
    """What was passed over."""


@paused_gc()
def ingest(location: Location, org: str, user: str | None, items: Iterable[Found | Problem]) -> Ingested:
    """Mail, meetings and transcripts become `user`'s own; the rest is shared within `org`."""
    if not org.strip():
        raise InputError("The organisation's name is empty. Give it as --org NAME.")
    user = database.owner_of(user)
    found, notes = _gathered(items, user)
    if not found:
        raise InputError(*notes, "These files hold no records to ingest.")
    engine = database.open_graph(location, create=True)
    with transaction(engine) as connection:
        _lock(connection)
        database.metadata.create_all(connection)
        counts, owners = _store_records(connection, org, found)
        found.clear()
        if owners:
            _derive(connection, org, owners)
        seen = sa.select(nodes.c.kind, sa.func.count()).where(database.visible(nodes, org, user))
        doubts = sa.select(sa.func.count()).where(database.visible(database.doubts, org, user))
        kinds = dict(connection.execute(seen.group_by(nodes.c.kind).order_by(nodes.c.kind)).all())
        doubtful = connection.scalar(doubts) or 0
        return Ingested(counts["added"], counts["updated"], counts["unchanged"], kinds, doubtful, notes)


def _lock(connection: sa.Connection) -> None:
    """One ingest at a time, since each derives nodes from what the others wrote."""
    postgres = connection.dialect.name == "postgresql"
    connection.exec_driver_sql("SELECT pg_advisory_xact_lock(7231004)" if postgres else "BEGIN IMMEDIATE")


def _gathered(
    items: Iterable[Found | Problem], user: str
) -> tuple[dict[tuple[str, str], Found], list[Problem]]:
    found: dict[tuple[str, str], Found] = {}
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
        place = (user if private else SHARED, digest(item.key))
        first = found.setdefault(place, item)
        if first.record == item.record or isinstance(item.record, EmailRecord):
            continue
        if isinstance(item.record, OpportunityRecord) or getattr(item.record, "key", False):
            raise InputError(Problem(_clash(first, item), item.file, item.line))
        if isinstance(item.record, MeetingRecord):
            found[place] = item
        else:
            found[place[0], digest([item.key, item.record])] = item
    return found, notes


def _clash(first: Found, second: Found) -> str:
    same = "id" if isinstance(second.record, PersonRecord) else "id (or, without ids, name and company)"
    return (
        f"This row has the {same} of {first.file}:{first.line}, but other values. If it is a newer export, "
        "ingest it afterwards. If it is from another system, ingest it with its own --source."
    )


def _store_records(
    connection: sa.Connection, org: str, found: dict[tuple[str, str], Found]
) -> tuple[Counter[str], set[str]]:
    number = (connection.scalar(sa.select(orgs.c.ingests).where(orgs.c.org == org)) or 0) + 1
    _delete(connection, orgs, [{"org": org}])
    _insert(connection, orgs, [{"org": org, "ingests": number}])
    columns = sa.select(records.c.owner, records.c.id, records.c.digest, records.c.first_ingest)
    touched = columns.where(records.c.org == org, records.c.owner.in_({owner for owner, _ in found}))
    known = {(owner, id): (content, first) for owner, id, content, first in connection.execute(touched)}
    counts, owners = Counter[str](), set()
    for batch in _batches(found.items()):
        rows, stale = [], []
        for (owner, id), item in batch:
            data = msgspec.json.encode(item.record)
            before, first = known.get((owner, id), (None, number))
            change = "unchanged" if before == digest_bytes(data) else "updated" if before else "added"
            counts[change] += 1
            if change != "unchanged":
                key = {"org": org, "owner": owner, "id": id}
                stale += [key] if before else []
                source = {"file": item.file, "line": item.line, "first_ingest": first, "last_ingest": number}
                rows.append(key | source | {"digest": digest_bytes(data), "data": data.decode()})
                owners.add(owner)
        _delete(connection, records, stale)
        _insert(connection, records, rows)
    return counts, owners


def _derive(connection: sa.Connection, org: str, owners: set[str]) -> None:
    def stored(owner: str) -> list[Stored]:
        statement = sa.select(records.c.id, records.c.data, records.c.last_ingest, records.c.first_ingest)
        rows = connection.execute(statement.where(records.c.org == org, records.c.owner == owner))
        ordered = sorted((first, id, _decode(data), last) for id, data, last, first in rows)
        return [Stored(id, record, last) for _, id, record, last in ordered]

    directory = Directory(org, stored(SHARED))
    if SHARED in owners:
        _store_layer(connection, directory.layer)
        owners = set(connection.scalars(sa.select(records.c.owner).where(records.c.org == org).distinct()))
    for user in sorted(owners - {SHARED}):
        _store_layer(connection, private_layer(directory, user, stored(user)))


def _store_layer(connection: sa.Connection, layer: Layer) -> None:
    scope = {"org": layer.org, "owner": layer.owner}
    listed = sa.select(nodes.c.id, nodes.c.digest).filter_by(**scope)
    known = dict(connection.execute(listed).all())
    links: set[tuple[str, ...]] = set()
    for batch in _batches(layer.nodes):
        rows, stale = [], []
        for kind, node in batch:
            data, row = msgspec.json.encode(node), msgspec.to_builtins(node)
            links.update((target, relation, node.id) for relation, target in links_of(row))
            before = known.pop(node.id, None)
            if before != digest_bytes(data):
                stale += [scope | {"id": node.id}] if before else []
                derived = {"rank": rank_of(kind, row), "words": word_list(searched_text(kind, row))}
                content = {"digest": digest_bytes(data), "open": row.get("open"), "data": data.decode()}
                rows.append({**scope, "id": node.id, "kind": kind, **derived, **content})
        _delete(connection, nodes, stale)
        _insert(connection, nodes, rows)
    _delete(connection, nodes, [scope | {"id": id} for id in known])
    _make_equal(connection, edges, scope, links)
    _make_equal(connection, database.provenance, scope, layer.provenance)
    _make_equal(
        connection, database.doubts, scope, {(*pair, reason) for pair, reason in layer.doubts.items()}
    )


def _make_equal(connection: sa.Connection, table: sa.Table, scope: dict[str, str], wanted: set[Any]) -> None:
    """`wanted` holds the values of the columns other than the scope's, in the table's order."""
    columns = [column for column in table.columns if column.name not in scope]
    present = set(map(tuple, connection.execute(sa.select(*columns).filter_by(**scope))))
    names = [column.name for column in columns]
    for write, rows in ((_delete, present - wanted), (_insert, wanted - present)):
        for batch in _batches(sorted(rows)):
            write(connection, table, [scope | dict(zip(names, row, strict=True)) for row in batch])


def _insert(connection: sa.Connection, table: sa.Table, rows: list[dict[str, Any]]) -> None:
    if rows:
        connection.execute(table.insert(), rows)


def _delete(connection: sa.Connection, table: sa.Table, keys: list[dict[str, Any]]) -> None:
    if keys:
        connection.execute(
            table.delete().where(*(table.c[name] == sa.bindparam(name) for name in keys[0])), keys
        )


def _batches(items: Iterable[Any]) -> Iterator[list[Any]]:
    remaining = iter(items)
    return iter(lambda: list(itertools.islice(remaining, _BATCH)), [])
