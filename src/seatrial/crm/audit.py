"""Where each node came from, and which merges were not made."""

from collections.abc import Collection

import msgspec
import sqlalchemy as sa

from seatrial.core.base import Json, Record
from seatrial.core.errors import InputError
from seatrial.crm.database import (
    Location,
    among,
    check_user,
    doubts,
    nodes,
    open_graph,
    owner_of,
    records,
    transaction,
    visible,
)


class Source(Record, frozen=True, omit_defaults=False):
    file: str
    line: int | None
    record: Json

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


class Traced(Record, frozen=True, omit_defaults=False):
    id: str
    name: str
    sources: list[Source]


class DoubtfulMerge(Record, frozen=True, omit_defaults=False):
    left: Traced
    right: Traced
    reason: str


def trace_node(location: Location, org: str, user: str | None, id: str) -> Traced:
    with transaction(open_graph(location)) as connection:
        traced = _traced(connection, org, owner_of(user), [id])
    if id not in traced:
        raise InputError(f"The graph has no node {id!r} that this organisation and user may see.")
    return traced[id]


def doubtful_merges(location: Location, org: str, user: str | None) -> list[DoubtfulMerge]:
    user = owner_of(user)
    with transaction(open_graph(location)) as connection:
        if not connection.scalar(sa.select(nodes.c.id).where(visible(nodes, org, user)).limit(1)):
            raise InputError(f"The graph holds nothing for the organisation {org!r}. Check its spelling.")
        check_user(connection, org, user)
        listed = sa.select(doubts.c.reason, doubts.c.left_id, doubts.c.right_id)
        found = sorted(map(tuple, connection.execute(listed.where(visible(doubts, org, user)))))
        traced = _traced(connection, org, user, {id for _, *pair in found for id in pair})
    return [DoubtfulMerge(traced[left], traced[right], reason) for reason, left, right in found]


def _traced(connection: sa.Connection, org: str, user: str, ids: Collection[str]) -> dict[str, Traced]:
    seen = sa.select(nodes.c.id, nodes.c.data, nodes.c.records).where(visible(nodes, org, user))
    found = list(among(connection, seen, nodes.c.id, ids))
    origins = {record for each in found for record in each.records.split()}
    sources = {
        each.id: Source(each.file, each.line, msgspec.json.decode(each.data))
        for each in among(
            connection, records.select().where(visible(records, org, user)), records.c.id, origins
        )
    }
    traced = {}
    for id, data, made_from in found:
        node = msgspec.json.decode(data)
        name = node.get("name") or node.get("subject") or node.get("title", "")
        own = [sources[record] for record in made_from.split()]
        traced[id] = Traced(id, name, sorted(own, key=lambda each: (each.file, each.line or 0)))
    return traced
