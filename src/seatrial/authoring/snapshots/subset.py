"""Choose the rows of a SQL database that belong to one scope, so that every foreign key finds its row."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from seatrial.authoring.snapshots.pseudonyms import Pseudonyms
from seatrial.core.errors import InputError
from seatrial.core.matching.names import choices

MAX_ROWS = 2_000_000

Ids = set[str]
"""Where rows are in their table, for as long as the source's transaction lasts."""


class ForeignKey(NamedTuple):
    child: str
    columns: tuple[str, ...]
    parent: str
    parent_columns: tuple[str, ...]
    is_optional: bool


class Source(ABC):
    """A database as it was at one moment."""

    columns: dict[str, tuple[str, ...]]
    """By table, the columns that hold values of their own."""
    foreign_keys: list[ForeignKey]

    @abstractmethod
    def ids(self, table: str, values: Mapping[str, str]) -> Ids:
        """Find the rows whose columns have these values, or one more than `MAX_ROWS` of them."""

    @abstractmethod
    def links(self, key: ForeignKey, ids: Ids, *, of_children: bool) -> list[tuple[str, str]]:
        """Return each child's id with its parent's, for these children or for these parents."""

    @abstractmethod
    def rows(self, table: str, ids: Ids) -> dict[str, dict[str, Any]]:
        """Read rows by id, in the table's order."""

    @abstractmethod
    def values(self, table: str, column: str) -> Iterator[Any]:
        """Read one column of all rows, without holding them in memory."""

    @abstractmethod
    def text_columns(self, table: str) -> Collection[str]:
        """List the columns that may hold a name."""

    @abstractmethod
    def write(
        self, path: Path, tables: Mapping[str, Sequence[dict[str, Any]]], names: Pseudonyms | None
    ) -> None:
        """Write the source's schema with these rows. `names` were replaced only in their `text_columns`."""


class Subset(NamedTuple):
    tables: dict[str, list[dict[str, Any]]]
    notes: list[str]


def take_subset(source: Source, scope: Mapping[str, str], whole: Collection[str]) -> Subset:
    """Take the rows that match `scope`, those that refer to them, and the shared rows that all these refer to."""
    for name in whole:
        if name not in source.columns:
            raise InputError(f"--whole names no table: {name!r}.{choices(name, source.columns)}")
    conditions = _conditions(source, scope)
    kept: dict[str, Ids] = {name: set() for name in source.columns}
    for name in source.columns:
        if name in conditions or not scope:
            kept[name] = source.ids(name, conditions.get(name, {}))
    if not any(kept.values()) and scope:
        raise InputError(f"No row has {' and '.join(map('='.join, scope.items()))}. Check its spelling.")
    scoped = _with_descendants(source, set(conditions))
    if private := scoped.intersection(whole):
        raise InputError(
            f"The rows of {min(private)} belong to scopes, so --whole would copy other people's. Remove it."
        )
    cleared: dict[tuple[str, str], set[str]] = {}
    notes: list[str] = []
    if scope:
        downwards = [
            key for key in source.foreign_keys if key.parent in scoped and key.child not in conditions
        ]
        _follow(source, kept, downwards, to_parents=False)
        notes += _cut_loose(source, kept, scoped, conditions, cleared)
        kept |= {name: source.ids(name, {}) for name in whole}
        _follow(
            source, kept, [key for key in source.foreign_keys if key.parent not in scoped], to_parents=True
        )
        if empty := [
            name for name, ids in kept.items() if not ids and name not in scoped and name not in whole
        ]:
            notes.append(
                f"Left empty, since no row of the scope refers to them: {', '.join(empty)}. See --whole."
            )
    _check_size(kept)
    tables = {
        name: [row | dict.fromkeys(cleared.get((name, id), ())) for id, row in source.rows(name, ids).items()]
        for name, ids in kept.items()
    }
    return Subset(tables, notes)


def _conditions(source: Source, scope: Mapping[str, str]) -> dict[str, dict[str, str]]:
    """`TABLE.COLUMN` selects in one table. `COLUMN` does in each that has it, and in those that it refers to."""
    found: dict[str, dict[str, str]] = {}
    for name, value in scope.items():
        places = [
            (table, column)
            for table, columns in source.columns.items()
            for column in columns
            if name in (column, f"{table}.{column}")
        ]
        if not places:
            known = {
                f"{table}.{each}" if "." in name else each
                for table, columns in source.columns.items()
                for each in columns
            }
            raise InputError(f"--scope names no column: {name!r}.{choices(name, known)}")
        places += [
            (key.parent, key.parent_columns[0])
            for key in source.foreign_keys
            if key.columns == (name,) and key.parent != key.child
        ]
        for table, column in places:
            found.setdefault(table, {})[column] = value
    return found


def _with_descendants(source: Source, tables: set[str]) -> set[str]:
    children = {key.child for key in source.foreign_keys if key.parent in tables}
    return tables if children <= tables else _with_descendants(source, tables | children)


def _follow(source: Source, kept: dict[str, Ids], keys: Sequence[ForeignKey], *, to_parents: bool) -> None:
    """Add to `kept` every row that these keys lead to."""
    new = {name: set(ids) for name, ids in kept.items()}
    while any(new.values()):
        last, new = new, {name: set() for name in kept}
        for key in keys:
            start, end = (key.child, key.parent) if to_parents else (key.parent, key.child)
            if last[start]:
                found = {link[to_parents] for link in source.links(key, last[start], of_children=to_parents)}
                new[end] |= found - kept[end]
                kept[end] |= found
        _check_size(kept)


def _cut_loose(
    source: Source,
    kept: dict[str, Ids],
    scoped: set[str],
    matched: Collection[str],
    cleared: dict[tuple[str, str], set[str]],
) -> list[str]:
    """Deal with rows that refer to another scope's, which must not come along. Returns what was done."""
    keys = [key for key in source.foreign_keys if key.parent in scoped and kept[key.child]]
    links = {key: source.links(key, kept[key.child], of_children=True) for key in keys}
    before = {name: len(ids) for name, ids in kept.items()}
    while True:
        loose = {
            key: {
                child
                for child, parent in links[key]
                if child in kept[key.child] and parent not in kept[key.parent]
            }
            for key in keys
        }
        dropped = [key for key in keys if loose[key] and not (key.is_optional and key.child in matched)]
        if not dropped:
            break
        for key in dropped:
            kept[key.child] -= loose[key]
    notes = [
        f"Left out {count - len(kept[name])} of the rows of {name}, which refer to rows outside the scope."
        for name, count in before.items()
        if count > len(kept[name])
    ]
    for key, ids in loose.items():
        for id in ids:
            cleared.setdefault((key.child, id), set()).update(key.columns)
        if ids:
            notes.append(
                f"Emptied {key.child}.{','.join(key.columns)} where it led outside the scope ({len(ids)})."
            )
    return notes


def _check_size(kept: Mapping[str, Ids]) -> None:
    if sum(map(len, kept.values())) > MAX_ROWS:
        raise InputError(f"A capture holds at most {MAX_ROWS:,} rows. Narrow it with --scope.")
