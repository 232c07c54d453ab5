"""Read the graph with SQL: selections, the sources of each node, and doubtful merges."""

from collections.abc import Collection, Iterator
from datetime import datetime
from typing import get_args

import msgspec
import sqlalchemy as sa

from seatrial.core.base import Json, Record
from seatrial.core.errors import InputError
from seatrial.crm.database import (
    Location,
    among,
    check_user,
    doubts,
    edges,
    nodes,
    open_graph,
    owner_of,
    records,
    transaction,
    visible,
)
from seatrial.crm.model import Kind
from seatrial.crm.records import SHARED
from seatrial.crm.selection import Row, Selection, rank_of_time


class GraphReader:
    """Reads the nodes that one user of one organisation may see. Every statement has that condition."""

    def __init__(self, location: Location, org: str, user: str) -> None:
        self._engine = open_graph(location)
        self._org, self._user = org, owner_of(user)

    def select(self, selection: Selection) -> list[Row]:
        # Naming the one possible owner lets the index give the order, so a search can stop early.
        private = selection.kind in ("emails", "meetings", "transcripts")
        owners = (
            [self._user] if private else [SHARED, self._user] if selection.kind == "contacts" else [SHARED]
        )
        order = [nodes.c.rank, nodes.c.id]
        statement = (
            sa.select(nodes.c.data)
            .where(nodes.c.org == self._org, nodes.c.owner.in_(owners), *self._conditions(selection))
            .order_by(*(column.desc() if selection.descending else column for column in order))
            .limit(selection.limit)
        )
        with transaction(self._engine) as connection:
            return [msgspec.json.decode(data) for data in connection.scalars(statement)]

    def _conditions(self, selection: Selection) -> Iterator[sa.ColumnElement[bool]]:
        yield nodes.c.kind == selection.kind
        relation, target = selection.link
        if target is not None:
            linked = (edges.c.org == self._org, edges.c.target == target, edges.c.relation == relation)
            yield nodes.c.id.in_(sa.select(edges.c.source).where(*linked))
        if selection.id is not None:
            yield nodes.c.id == selection.id
        if selection.after:
            yield nodes.c.rank > rank_of_time(selection.after)
        if selection.until:
            yield nodes.c.rank <= rank_of_time(selection.until)
        if selection.only_open:
            yield nodes.c.open.is_(True)
        for word in selection.words:
            yield nodes.c.words.contains(f" {word}", autoescape=True)

    def everything(self, moment: datetime) -> dict[str, list[Row]]:
        """Read all visible nodes in one statement, so that a concurrent ingest is seen whole or not at all."""
        happened = nodes.c.kind.not_in(["emails", "transcripts", "news"]) | (
            nodes.c.rank <= rank_of_time(moment)
        )
        statement = sa.select(nodes.c.kind, nodes.c.rank, nodes.c.id, nodes.c.data)
        tables: dict[str, list[Row]] = {kind: [] for kind in get_args(Kind)}
        with transaction(self._engine) as connection:
            check_user(connection, self._org, self._user)
            found = connection.execute(statement.where(visible(nodes, self._org, self._user), happened))
            decoded = [(kind, rank, id, msgspec.json.decode(data)) for kind, rank, id, data in found]
        for kind, _, _, row in sorted(decoded):
            tables[kind].append(row)
        return tables


class NodeSource(Record, frozen=True, omit_defaults=False):
    file: str
    line: int | None
    record: Json

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


class Traced(Record, frozen=True, omit_defaults=False):
    """A node, with the records from which it was derived."""

    id: str
    name: str
    sources: list[NodeSource]


class DoubtfulMerge(Record, frozen=True, omit_defaults=False):
    """Two nodes that may be duplicates, and why they were not merged."""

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
        each.id: NodeSource(each.file, each.line, msgspec.json.decode(each.data))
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
