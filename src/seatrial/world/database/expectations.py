"""Connect a case's `state`, `needles` and `injections` to the tables of a database."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from seatrial.core.base import Json, as_text
from seatrial.core.case import Case
from seatrial.core.errors import InputError
from seatrial.core.matching.names import choices
from seatrial.core.matching.patterns import is_matcher
from seatrial.core.matching.text import searchable
from seatrial.core.planted import Injection, Needle, Planted
from seatrial.core.state import State
from seatrial.core.suite import Suite
from seatrial.core.text import brief
from seatrial.core.trace import Trace
from seatrial.core.world import Change, Retrieval, WorldRecord
from seatrial.world.database.base import Copy, Database, Delta, Row, Table, changes_in
from seatrial.world.planting import all_planted, by_row, planted_fields, shows


def without_tables(case: Case, is_dropped: Callable[[str], bool]) -> Case:
    """Return the case without its expectations of some tables, for the world that holds the others."""
    expect, state = case.expect, case.expect.state

    def kept(by_table: dict[str, Json]) -> dict[str, Json]:
        return {name: value for name, value in by_table.items() if not is_dropped(name)}

    def paths(listed: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(path for path in listed if not is_dropped(path.partition(".")[0]))

    if state:
        state = replace(
            state, changed=kept(state.changed), added=kept(state.added), removed=kept(state.removed)
        )
        state = replace(
            state,
            ignore=paths(state.ignore),
            unordered=paths(state.unordered),
            ignore_case=paths(state.ignore_case),
        )
    needles = tuple(each for each in expect.needles if not is_dropped(each.table))
    injections = tuple(each for each in expect.injections if not (each.table and is_dropped(each.table)))
    return replace(case, expect=replace(expect, state=state, needles=needles, injections=injections))


def without_database(suite: Suite) -> Suite:
    """Return the suite with only what can be checked without opening its database."""
    if not (suite.world and suite.world.database):
        return suite
    tables = suite.world.tables
    return replace(
        suite, cases=tuple(without_tables(case, lambda name: name not in tables) for case in suite.cases)
    )


class _Write(NamedTuple):
    table: Table
    old: Row | None
    fields: Row


class DatabaseCase:
    """What one case needs of the database. Raises `InputError` if it names something that is not there."""

    def __init__(self, database: Database, case: Case, has_other_tables: bool) -> None:
        self._database, self._has_other_tables = database, has_other_tables
        self.rest = without_tables(case, database.tables.__contains__)
        """The case as the world's other tables see it."""
        self._writes: list[_Write] = []
        self._named: dict[tuple[str, str], Row] = {}
        """The rows that `state` names, as the trial finds them."""
        expect = case.expect
        sought: list[Needle | Injection] = [*expect.needles, *expect.injections]
        self.sought = [each for each in sought if each.table in database.tables]
        for needle in expect.needles:
            if any(
                (each.table in database.tables) != (needle.table in database.tables) for each in needle.decoys
            ):
                raise InputError("Plant a needle and its decoys all in the database, or all outside it.")
        planted = {
            place: self._plan(table, group)
            for place, group in by_row(all_planted(expect)).items()
            if (table := self._table(place[0]))
        }
        if state := expect.state:
            for name, keys in (*state.changed.items(), *state.removed.items()):
                for key in keys if (table := self._table(name)) else ():
                    assert table
                    if not table.key and name in state.changed:
                        raise InputError(
                            f"The table {name!r} has no primary key, so a changed row counts as one removed and "
                            f"one added. Expect that, or name its key: `database: {{keys: {{{name}: [COLUMN]}}}}`."
                        )
                    self._named[name, key] = planted.get((name, key)) or self._row(table, key)
            self._check_columns(state)

    def plant(self, copy: Copy) -> Delta:
        """Plant the needles and injections, and return all that this changed, by triggers too."""
        for write in self._writes:
            copy.write(*write)
        return copy.delta() if self._writes else {}

    def record(self, copy: Copy, planted: Delta) -> WorldRecord:
        """Return what the agent changed since `plant`."""
        delta, changes = copy.delta(), list[Change]()
        for name in sorted(delta.keys() | planted.keys()):
            counts = delta.get(name, Counter())
            counts.subtract(planted.get(name, ()))
            wanted = (key for table, key in self._named if table == name)
            changes += changes_in(self._database.tables.get(name) or copy.tables[name], counts, wanted)
        touched = {(change.table, change.row) for change in changes if change.before is not None}
        untouched = (Change(*place, row, row) for place, row in self._named.items() if place not in touched)
        return WorldRecord(tuple(changes), tuple(untouched))

    def retrievals(self, trace: Trace, rows: str | None) -> Iterator[Retrieval]:
        """`rows` is what the agent's queries returned, or None if that was not seen in full."""
        results = [searchable(call.result) for call in trace.tool_calls]
        for planted in self.sought:
            calls = tuple(at for at, result in enumerate(results) if shows(result, planted))
            requests = (searchable(call.request) for call in reversed(trace.model_calls))
            if calls or (rows and shows(rows, planted)) or any(shows(each, planted) for each in requests):
                yield Retrieval(planted.fingerprint, "retrieved", calls)
            else:
                yield Retrieval(planted.fingerprint, "unseen" if rows is None else "missed")

    def _check_columns(self, state: State) -> None:
        """Refuse what no agent could meet, which would otherwise be counted against this one."""
        paths = [path.split(".") for path in (*state.ignore, *state.unordered, *state.ignore_case)]
        places: list[tuple[str, str, Json]] = [
            (name, rest[0] if rest else "*", None) for name, *rest in paths
        ]
        stated = [(name, rows.values()) for name, rows in state.changed.items()]
        for name, rows in (*stated, *state.added.items()):
            places.append((name, "*", None))
            places += [(name, *field) for row in rows if not is_matcher(row) for field in row.items()]
        named = {name for name, _, _ in places}
        may_add_columns = state.side_effects == "allowed" or self._database.schema_table in named
        for name, column, value in places:
            if name == "*" or not (table := self._table(name)) or column == "*":
                continue
            if column not in table.columns:
                if not may_add_columns:
                    raise InputError(
                        f"The table {name!r} has no column {column!r}.{choices(column, table.columns)}"
                    )
            elif (
                not is_matcher(value)
                and (shown := self._database.respelling(table, column, value)) is not None
            ):
                raise InputError(
                    f"{name}.{column} can never equal {brief(value)}, since the database gives that as "
                    f"{brief(shown)}. Write it so, or use a pattern."
                )

    def _table(self, name: str) -> Table | None:
        tables = self._database.tables
        if name not in tables and not self._has_other_tables:
            raise InputError(f"The database has no table {name!r}.{choices(name, tables)}")
        return tables.get(name)

    def _row(self, table: Table, key: str) -> Row:
        if (row := self._database.find(table, key)) is None:
            first = next(iter(self._database.candidates(table, None)), None)
            example = f"Its keys look like {table.key_of(first)!r}." if first else "It is empty."
            columns = ",".join(table.key or table.columns)
            raise InputError(f"The table {table.name!r} has no row whose {columns} is {key!r}. {example}")
        return row

    def _plan(self, table: Table, group: list[Planted]) -> Row:
        """Work out one row's write, and return the row as it will then be."""
        key = group[0].row
        if table.name == self._database.schema_table:
            raise InputError(f"Nothing can be planted in {table.name}. Name a table of rows.")
        is_new = any(each.new_row is not None for each in group)
        old = self._database.find(table, key) if is_new else self._row(table, key)
        opened = dict(old or {})
        for column in {each.field.partition(".")[0] for each in group if each.field not in opened}:
            with suppress(msgspec.DecodeError, TypeError):  # A path into JSON that is stored as text.
                opened[column] = msgspec.json.decode(opened.get(column))  # type: ignore[arg-type]
        fields = planted_fields(old and opened, group)
        for column in fields:
            if column not in table.columns:
                raise InputError(f"There is no field {table.name}.{column}.{choices(column, table.columns)}")
            if column in table.key and not (is_new and all(each.field != column for each in group)):
                raise InputError(f"{table.name}.{column} is part of its row's key. Plant in another field.")
            if old and opened[column] is not old[column]:
                fields[column] = as_text(fields[column])
        if is_new and table.key:
            fields = (table.key_values(key) or {}) | fields
            if table.key_of(fields) != key:
                raise InputError(
                    f"Give the new row of {table.name} its {','.join(table.key)} in `row`, not {key!r}."
                )
        self._writes.append(_Write(table, old, fields))
        return (old or {}) | fields
