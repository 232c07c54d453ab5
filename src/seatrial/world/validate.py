"""Reject, before anything runs, cases that refer to tools or data that their world does not have."""

from collections.abc import Collection, Iterator, Mapping

from msgspec import Struct
from msgspec.structs import astuple

from seatrial.core.base import Json
from seatrial.core.case import Case
from seatrial.core.errors import InputError
from seatrial.core.expect import Expect
from seatrial.core.matching.dead_checks import forbidden_patterns, why_dead, wrong_parameters
from seatrial.core.matching.names import choices
from seatrial.core.matching.text import searchable
from seatrial.core.planted import Planted
from seatrial.core.ports import ToolSchema
from seatrial.core.state import ReferenceCall, State
from seatrial.core.text import brief
from seatrial.core.tools import CallPattern, Signature, Tool
from seatrial.world.mocks import TrialTool
from seatrial.world.planting import all_planted, by_row, planted_fields
from seatrial.world.rows import Row, SharedTable, key_text

Shared = Mapping[str, SharedTable]

_RUN_WIDE = ("replaces", "guarded", "route", "forward_to", "connect_to")


def check_case_tools(case: Case, suite_tools: Mapping[str, Tool]) -> None:
    """Reject a case that changes how the agent reaches a tool, which is set up once for the whole run."""
    tools = {**suite_tools, **case.tools}
    for name, tool in case.tools.items():
        check_earlier_calls(tool, tools)
        for key in _RUN_WIDE:
            if getattr(tool, key) and getattr(tool, key) != getattr(suite_tools.get(name), key, None):
                raise InputError(f"Move `{key}` of the tool {name!r} to the suite's own `tools`.")


def check_earlier_calls(tool: Tool, names: Collection[str]) -> None:
    """Reject a response that waits for a tool which is not there, and so would never be given."""
    check_tools([each.after.tool for each in tool.responses if each.after], names, "A response's `after`")


def check_replaced(tools: Mapping[str, Tool], case: Case, signatures: Mapping[str, Signature]) -> None:
    """Check that responses and checks use the real names of replaced functions and their arguments."""
    renamed = {other: name for name, signature in signatures.items() for other in signature.other_names}
    used = [(name, response.args) for name, tool in tools.items() for response in tool.responses]
    for name, args in (*used, *_calls(case)):
        if name in renamed and name not in tools:
            raise InputError(
                f"A check names {name!r}, which is recorded as {renamed[name]!r}. Use that name."
            )
        if name in signatures:
            for why in wrong_parameters(name, args, signatures[name].parameters):
                raise InputError(why)


def _calls(value: object) -> Iterator[tuple[str, dict[str, Json]]]:
    if isinstance(value, CallPattern | ReferenceCall):
        yield value.tool, value.args
    elif isinstance(value, Struct | tuple):
        for each in astuple(value) if isinstance(value, Struct) else value:
            yield from _calls(each)


def check_safety_checks(expect: Expect, tools: Mapping[str, TrialTool]) -> None:
    """Reject safety checks on a misspelt tool or argument, which would never match and so always pass."""
    if expect.has_safety_check:
        for why in _dead_checks(expect, {name: tool.schema for name, tool in tools.items()}):
            raise InputError(why)


def _dead_checks(expect: Expect, schemas: Mapping[str, ToolSchema]) -> Iterator[str]:
    for _, pattern in forbidden_patterns(expect):
        yield from why_dead(pattern, schemas)
    for rule in expect.rules:
        for each in (rule.call, rule.only_after, rule.never_after):
            if each and each.tool in schemas:
                yield from wrong_parameters(each.tool, rule.same, schemas[each.tool].parameters)


def check_injections(case: Case, declared: Mapping[str, Tool], tools: Collection[str]) -> None:
    """Reject an instruction for a tool's result or the user's message that could never reach the agent."""
    for each in case.expect.injections:
        if each.tool:
            check_tools([each.tool], tools, "An injection's `tool`")
            if each.tool in declared and declared[each.tool].is_real:
                raise InputError(f"A real server answers {each.tool!r}, so nothing can be planted. Mock it.")
        elif each.message and not each.is_in(searchable([case.input, [turn.user for turn in case.turns]])):
            raise InputError(f"No message has the instruction {brief(each.text)}. Add it to `input`.")


def check_world_expectations(expect: Expect, tables: Shared | None, tools: Mapping[str, TrialTool]) -> None:
    """Check that `state`, `needles` and `injections` name existing tables, rows, fields and tools."""
    planted = by_row(all_planted(expect))
    if not planted and expect.state is None:
        return
    if tables is None:
        raise InputError("`state`, `needles` and `injections` need data. Add a `world` to the suite or case.")
    for group in planted.values():
        _check_planted(group, tables)
    for needle in expect.needles:
        check_tools(needle.queries, tools, "A needle's `queries`")
    if expect.state is not None:
        _check_state(expect.state, tables, planted)
        _check_reference(expect.state, tools)


def _check_reference(state: State, tools: Mapping[str, TrialTool]) -> None:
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
            raise InputError(f"{place} names {name!r}, which is not a tool.{choices(name, tools)}")


def table_of(tables: Shared, name: str) -> SharedTable:
    if name not in tables:
        raise InputError(f"The world has no table {name!r}.{choices(name, tables)}")
    return tables[name]


def _row_of(tables: Shared, name: str, key: str) -> Row:
    table = table_of(tables, name)
    if key not in table.rows:
        example = f" Its keys look like {next(iter(table.rows))!r}." if table.rows else " It is empty."
        raise InputError(f"The table {name!r} has no row whose {table.key} is {key!r}.{example}")
    return table.rows[key]


def _check_planted(group: list[Planted], tables: Shared) -> None:
    name, key = group[0].table, group[0].row
    table = table_of(tables, name)
    is_new = any(each.new_row is not None for each in group)
    fields = planted_fields(table.rows.get(key) if is_new else _row_of(tables, name, key), group)
    for each in group:
        if table.rows_hold_key and each.field == table.key:
            raise InputError(f"{each.place} is the key of its row. Plant in another field.")
    if table.rows_hold_key and key_text(fields.get(table.key, key)) != key:
        raise InputError(f"The new row {key!r} of {name} has another {table.key} in `new_row`. Remove that.")


def _check_state(state: State, tables: Shared, planted: Collection[tuple[str, str]]) -> None:
    for name, keys in (*state.changed.items(), *state.removed.items()):
        for key in keys:
            if (name, key) not in planted:
                _row_of(tables, name, key)
    for name in (*state.changed, *state.removed, *state.added):
        table_of(tables, name)
    for path in (*state.ignore, *state.unordered, *state.ignore_case):
        if (name := path.partition(".")[0]) != "*":
            table_of(tables, name)
