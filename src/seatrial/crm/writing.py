"""Read and write one organisation's graph during an ingest. Only what changed is written."""

from collections.abc import Collection, Iterable, Mapping
from datetime import date, timedelta
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa

from seatrial.core.base import batched
from seatrial.crm.correspondents import Correspondent, Correspondents
from seatrial.crm.database import BATCH, among, doubts, edges, metadata, nodes, orgs, records, users
from seatrial.crm.records import AnyRecord, Layer, MeetingRecord, Node, SourcedRecord, StoredRecord
from seatrial.crm.selection import links_of, rank_of, searched_text, word_list
from seatrial.crm.series import revised

_decode_record = msgspec.json.Decoder(AnyRecord).decode


class Revision(NamedTuple):
    """A record that an ingest added or updated."""

    after: StoredRecord
    before: Any | None


class StoredNode(NamedTuple):
    """A node's row in the graph."""

    data: str
    records: str


class GraphWriter:
    def __init__(self, connection: sa.Connection, org: str) -> None:
        """Lock the graph. Each ingest derives nodes from what others wrote, so only one may run at a time."""
        self._connection, self.org = connection, org
        postgres = connection.dialect.name == "postgresql"
        connection.exec_driver_sql("SELECT pg_advisory_xact_lock(7231004)" if postgres else "BEGIN IMMEDIATE")
        metadata.create_all(connection)
        self._number = (connection.scalar(self._select(orgs.c.ingests)) or 0) + 1
        self._replace(orgs, {}, ingests=self._number)

    def write_records(self, owner: str, found: Mapping[str, SourcedRecord]) -> list[Revision]:
        """Write the records that are new or changed, and return them in order of id."""
        revisions = []
        statement = self._select(records.c.id, records.c.data, records.c.first_ingest).filter_by(owner=owner)
        for batch in batched(sorted(found), BATCH):
            known = {
                id: (data, first)
                for id, data, first in among(self._connection, statement, records.c.id, batch)
            }
            rows = []
            for id in batch:
                item, (before, first) = found[id], known.get(id, (None, self._number))
                record = item.record
                if before and isinstance(record, MeetingRecord):
                    record = revised(msgspec.json.decode(before, type=MeetingRecord), record)
                if (data := _encode(record)) != before:
                    after = StoredRecord(id, record, self._number)
                    revisions.append(Revision(after, _decode_record(before) if before else None))
                    source = {"file": item.file, "line": item.line}
                    ingests = {"first_ingest": first, "last_ingest": self._number}
                    rows.append({"owner": owner, "id": id, **source, **ingests, "data": data})
            self._delete(records, [{"owner": owner, "id": row["id"]} for row in rows if row["id"] in known])
            self._insert(records, rows)
        return revisions

    def records(self, owner: str, ids: Collection[str] | None = None) -> list[StoredRecord]:
        statement = self._select(records.c.first_ingest, records.c.id, records.c.data, records.c.last_ingest)
        statement = statement.filter_by(owner=owner)
        rows = (
            self._connection.execute(statement)
            if ids is None
            else among(self._connection, statement, records.c.id, ids)
        )
        ordered = sorted((first, id, _decode_record(data), last) for first, id, data, last in rows)
        return [StoredRecord(id, record, last) for _, id, record, last in ordered]

    def users(self) -> list[str]:
        return list(self._connection.scalars(self._select(users.c.owner)))

    def correspondents(self, user: str) -> Correspondents | None:
        """Return a user's correspondents, or None if the user is new to the graph."""
        data = self._connection.scalar(self._select(users.c.correspondents).filter_by(owner=user))
        if data is None:
            return None
        return {each.who: each for each in msgspec.json.decode(data, type=list[Correspondent])}

    def write_correspondents(self, user: str, known: Correspondents) -> None:
        self._replace(users, {"owner": user}, correspondents=_encode(list(known.values())))

    def nodes(self, ids: Collection[str]) -> dict[str, StoredNode]:
        return _written(among(self._connection, self._nodes(), nodes.c.id, ids))

    def nodes_of_kinds(self, owner: str, *kinds: str) -> dict[str, StoredNode]:
        return _written(
            self._connection.execute(self._nodes().where(nodes.c.owner == owner, nodes.c.kind.in_(kinds)))
        )

    def emails_of_threads(self, thread_ids: Collection[str]) -> dict[str, StoredNode]:
        statement = self._select(edges.c.source).filter_by(relation="thread_id")
        return self.nodes([id for (id,) in among(self._connection, statement, edges.c.target, thread_ids)])

    def meetings_and_transcripts(self, user: str, first: date, last: date) -> dict[str, StoredNode]:
        statement = self._nodes().where(
            nodes.c.owner == user,
            nodes.c.kind.in_(["meetings", "transcripts"]),
            nodes.c.rank >= first.isoformat(),
            nodes.c.rank < (last + timedelta(days=1)).isoformat(),
        )
        return _written(self._connection.execute(statement))

    def write_nodes(self, layer: Layer, replaced: Mapping[str, StoredNode]) -> None:
        """Put the nodes of `layer` in place of `replaced`, which must hold any that exist already."""
        self._remove({id: old for id, old in replaced.items() if id not in layer.nodes})
        for batch in batched(sorted(layer.nodes.items()), BATCH):
            stale, rows, links = {}, [], []
            for id, node in batch:
                new = StoredNode(_encode(node.value), node.records)
                if (old := replaced.get(id)) == new:
                    continue
                if old:
                    stale[id] = old
                row = msgspec.to_builtins(node.value)
                rows.append({"id": id, "owner": layer.owner, **_columns(node, row, new.data)})
                links += _edges(id, row)
            self._remove(stale)
            self._insert(nodes, rows)
            self._insert(edges, links)

    def write_doubts(self, layer: Layer) -> None:
        self._delete(doubts, [{"owner": layer.owner}])
        rows = [
            {"owner": layer.owner, "left_id": left, "right_id": right, "reason": reason}
            for (left, right), reason in layer.doubts.items()
        ]
        self._insert(doubts, rows)

    def _remove(self, written: Mapping[str, StoredNode]) -> None:
        self._delete(nodes, [{"id": id} for id in written])
        links = [edge for id, old in written.items() for edge in _edges(id, msgspec.json.decode(old.data))]
        self._delete(edges, links)

    def _nodes(self) -> Any:
        return self._select(nodes.c.id, nodes.c.data, nodes.c.records)

    def _select(self, *columns: Any) -> Any:
        return sa.select(*columns).filter_by(org=self.org)

    def _replace(self, table: sa.Table, key: dict[str, str], **values: object) -> None:
        self._delete(table, [key])
        self._insert(table, [key | values])

    def _insert(self, table: sa.Table, rows: list[dict[str, Any]]) -> None:
        if rows:
            self._connection.execute(table.insert().values(org=self.org), rows)

    def _delete(self, table: sa.Table, keys: list[dict[str, Any]]) -> None:
        if keys:
            matching: dict[str, Any] = {name: sa.bindparam(name) for name in keys[0]}
            self._connection.execute(table.delete().filter_by(org=self.org, **matching), keys)


def _encode(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _written(rows: Iterable[Any]) -> dict[str, StoredNode]:
    return {id: StoredNode(data, records) for id, data, records in rows}


def _columns(node: Node, row: dict[str, Any], data: str) -> dict[str, Any]:
    return {
        "kind": node.kind,
        "rank": rank_of(node.kind, row),
        "open": row.get("open"),
        "words": word_list(searched_text(node.kind, row)),
        "records": node.records,
        "data": data,
    }


def _edges(id: str, row: dict[str, Any]) -> list[dict[str, str]]:
    return [{"target": target, "relation": relation, "source": id} for relation, target in links_of(row)]
