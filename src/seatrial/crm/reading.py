"""The seller's selections, as SQL."""

from collections.abc import Iterator
from datetime import datetime
from typing import get_args

import msgspec
import sqlalchemy as sa

from seatrial.crm.database import (
    Location,
    check_user,
    edges,
    nodes,
    open_graph,
    owner_of,
    transaction,
    visible,
)
from seatrial.crm.layer import SHARED
from seatrial.crm.model import Kind
from seatrial.crm.selection import Row, Selection, rank_of_time


class Reader:
    """All that one user of one organisation may see. Every statement starts from that condition."""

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
        """In one statement, so that an ingest under way is seen whole or not at all."""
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
