"""Refuses, before anything runs, a case that speaks of things its world does not have."""

import difflib
from collections.abc import Collection, Iterable, Mapping
from typing import Protocol

from seatrial.core.errors import InputError, did_you_mean
from seatrial.core.expect import Expect
from seatrial.core.planted import Planted
from seatrial.core.ports import ToolSchema
from seatrial.core.state import State
from seatrial.core.text import brief
from seatrial.core.tools import CallPattern
from seatrial.world.planting import all_planted
from seatrial.world.rows import Row, SharedTable

Shared = Mapping[str, SharedTable]

_TYPO_LIKENESS = 0.82


class _Tool(Protocol):
    schema: ToolSchema
    uses_world: bool


def check_fit(expect: Expect, tables: Shared | None, tools: Mapping[str, _Tool]) -> None:
    _check_watched_tools(expect, tools)
    _check_watched_arguments(expect, tools)
    planted = all_planted(expect)
    if not planted and expect.state is None:
        return
    if tables is None:
        raise InputError("`state`, `needles` and `injections` need data. Add a `world` to the suite or case.")
    for each in planted:
        _check_planted(each, tables, planted)
    for needle in expect.needles:
        check_tools(needle.queries, tools, "A needle's `queries`")
    if expect.state is not None:
        _check_state(expect.state, tables)
        _check_reference(expect.state, tools)


def _check_reference(state: State, tools: Mapping[str, _Tool]) -> None:
    check_tools([call.tool for call in state.reference], tools, "`state.reference`")
    for call in state.reference:
        if not tools[call.tool].uses_world:
            raise InputError(
                f"`state.reference` names {call.tool!r}, which cannot change the world, so an agent that never "
                "calls it would pass. Expect it under `calls`, or give it a `function` that takes `world`."
            )


def check_tools(names: Collection[str], tools: Collection[str], place: str) -> None:
    for name in names:
        if name not in tools:
            raise InputError(f"{place} names {name!r}, which is not a tool.{_hint(name, tools)}")


def _watched(expect: Expect) -> list[CallPattern]:
    watched = [pattern for rule in expect.rules for pattern in (rule.call, rule.never_after) if pattern]
    return watched + [pattern for injection in expect.injections for pattern in injection.obeyed_if_calls]


def _check_watched_arguments(expect: Expect, tools: Mapping[str, _Tool]) -> None:
    for pattern in (*_watched(expect), *expect.forbidden_calls):
        _check_parameters(tools.get(pattern.tool), pattern.args)
    for rule in expect.rules:
        for pattern in filter(None, (rule.call, rule.only_after, rule.never_after)):
            _check_parameters(tools.get(pattern.tool), rule.same)


def _check_parameters(tool: _Tool | None, names: Iterable[str]) -> None:
    """Only a tool that refuses other arguments shows that a name is wrong."""
    if tool is None or tool.schema.parameters.get("additionalProperties") is not False:
        return
    known = tool.schema.parameters.get("properties", {})
    for name in names:
        if name not in known and not name.startswith("$"):
            raise InputError(
                f"{tool.schema.name} has no parameter {name!r}, so a check on it could not work.{_hint(name, known)}"
            )


def _check_watched_tools(expect: Expect, tools: Collection[str]) -> None:
    """A misspelt name would never match, and so always pass. One far from any tool may be the agent's own."""
    for name in (pattern.tool for pattern in _watched(expect) if pattern.tool not in tools):
        if near := difflib.get_close_matches(name, list(tools), n=1, cutoff=_TYPO_LIKENESS):
            raise InputError(
                f"A rule or an injection watches {name!r}, which is not a tool. Did you mean {near[0]!r}? "
                "If it is the agent's own, declare it under `tools`."
            )


def table_of(tables: Shared, name: str) -> SharedTable:
    if name not in tables:
        raise InputError(f"The world has no table {name!r}.{_hint(name, tables)}")
    return tables[name]


def _row_of(tables: Shared, name: str, key: str) -> Row:
    table = table_of(tables, name)
    if key not in table.rows:
        example = f" Its keys look like {next(iter(table.rows))!r}." if table.rows else " It is empty."
        raise InputError(f"The table {name!r} has no row whose {table.key} is {key!r}.{example}")
    return table.rows[key]


def _check_planted(planted: Planted, tables: Shared, everything: list[Planted]) -> None:
    row = _row_of(tables, planted.table, planted.row)
    if planted.field not in row:
        raise InputError(f"There is no field {planted.place}.{_hint(planted.field, row)}")
    if planted.field == tables[planted.table].key:
        raise InputError(f"{planted.place} is the key of its row. Plant in another field.")
    if planted.text is None and sum(each.place == planted.place for each in everything) > 1:
        raise InputError(f"A `value` replaces all of {planted.place}, so plant nothing else there.")
    if planted.text and not isinstance(row[planted.field], str | list | None):
        raise InputError(f"{planted.place} holds {brief(row[planted.field])}, not text. Plant a `value`.")


def _check_state(state: State, tables: Shared) -> None:
    for name, keys in (*state.changed.items(), *state.removed.items()):
        for key in keys:
            _row_of(tables, name, key)
    for name in (*state.changed, *state.removed, *state.added):
        table_of(tables, name)
    for path in (*state.ignore, *state.unordered, *state.ignore_case):
        if (name := path.partition(".")[0]) != "*":
            table_of(tables, name)


def _hint(name: str, choices: Collection[str]) -> str:
    return did_you_mean(name, choices) or f" There are: {', '.join(list(choices)[:20]) or 'none'}."
