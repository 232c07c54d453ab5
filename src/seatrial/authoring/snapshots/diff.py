"""Compare two snapshots by header, row and field."""

from seatrial.core.base import Json, Record, digest
from seatrial.world.data.snapshot import Row, Snapshot


class Difference(Record, frozen=True, omit_defaults=False):
    before: Json
    after: Json


class TableDiff(Record, frozen=True, omit_defaults=False):
    added: list[Json]
    removed: list[Json]
    changed: dict[str, dict[str, Difference]]
    """The differences, by row key and then field."""
    reordered: bool


class SnapshotDiff(Record, frozen=True, omit_defaults=False):
    header: dict[str, Difference]
    tables: dict[str, TableDiff]
    """Only the tables that differ."""


def diff_snapshots(before: Snapshot, after: Snapshot) -> SnapshotDiff:
    tables = {}
    for name in before.tables | after.tables:
        old, new = _by_key(before, name), _by_key(after, name)
        kept = [key for key in old if key in new]
        table = TableDiff(
            added=[key for key in new if key not in old],
            removed=[key for key in old if key not in new],
            changed={str(key): fields for key in kept if (fields := _changed_fields(old[key], new[key]))},
            reordered=kept != [key for key in new if key in old],
        )
        if table.added or table.removed or table.changed or table.reordered:
            tables[name] = table
    return SnapshotDiff(_changed_fields(_header(before), _header(after)), tables)


def _header(snapshot: Snapshot) -> Row:
    header = snapshot.header() | {"moment": snapshot.moment.isoformat(), "tables": sorted(snapshot.tables)}
    del header["digest"], header["queries"]
    return header | {f"query {name}": digest(each)[:8] for name, each in snapshot.queries.items()}


def _by_key(snapshot: Snapshot, table: str) -> dict[Json, Row]:
    key = snapshot.key_of(table)
    return {row.get(key, number): row for number, row in enumerate(snapshot.tables.get(table, ()))}


def _changed_fields(old: Row, new: Row) -> dict[str, Difference]:
    # Digests, because Python holds that True equals 1.
    if digest(old) == digest(new):
        return {}
    return {
        field: Difference(old.get(field), new.get(field))
        for field in old | new
        if field not in old or field not in new or digest(old[field]) != digest(new[field])
    }
