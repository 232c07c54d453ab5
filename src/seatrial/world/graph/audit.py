"""Where each node came from, and which merges were not made."""

import msgspec
import sqlalchemy as sa

from seatrial.core.base import Json, Record
from seatrial.core.errors import InputError
from seatrial.world.graph.database import (
    Location,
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
        return _traced(connection, org, owner_of(user), id)


def doubtful_merges(location: Location, org: str, user: str | None) -> list[DoubtfulMerge]:
    user = owner_of(user)
    with transaction(open_graph(location)) as connection:
        if not connection.scalar(sa.select(nodes.c.id).where(visible(nodes, org, user)).limit(1)):
            raise InputError(f"The graph holds nothing for the organisation {org!r}. Check its spelling.")
        check_user(connection, org, user)
        listed = sa.select(doubts.c.reason, doubts.c.left_id, doubts.c.right_id).where(
            visible(doubts, org, user)
        )
        return [
            DoubtfulMerge(_traced(connection, org, user, left), _traced(connection, org, user, right), reason)
            for reason, left, right in sorted(map(tuple, connection.execute(listed)))
        ]


def _traced(connection: sa.Connection, org: str, user: str, id: str) -> Traced:
    statement = sa.select(nodes.c.data, nodes.c.records).where(visible(nodes, org, user), nodes.c.id == id)
    if (row := connection.execute(statement).first()) is None:
        raise InputError(f"The graph has no node {id!r} that this organisation and user may see.")
    node = msgspec.json.decode(row.data)
    found = connection.execute(
        sa.select(records.c.file, records.c.line, records.c.data)
        .where(visible(records, org, user), records.c.id.in_(row.records.split()))
        .order_by(records.c.file, records.c.line)
    )
    name = node.get("name") or node.get("subject") or node.get("title", "")
    return Traced(id, name, [Source(file, line, msgspec.json.decode(record)) for file, line, record in found])
