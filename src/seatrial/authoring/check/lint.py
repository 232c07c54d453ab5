"""What is valid in a suite, and yet probably not what its author meant."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from seatrial.core.base import given
from seatrial.core.case import Case
from seatrial.core.errors import InputError, did_you_mean
from seatrial.core.expect import Expect
from seatrial.core.matching.dead_checks import choices
from seatrial.core.matching.text import contains_folded, fold
from seatrial.core.state import ReferenceCall
from seatrial.core.suite import Suite
from seatrial.core.tools import CallPattern, Tool
from seatrial.files.documents import Place
from seatrial.files.validate import FieldError
from seatrial.suites.digests import describe_cases
from seatrial.suites.references import code_file, references_of
from seatrial.suites.rules import expectations_by_place
from seatrial.suites.tool_schemas import alternatives, property_schema, types_of

CaseProblem = tuple[str | None, FieldError]
"""A problem of the case with this id, or of the suite itself."""

_NUMBERS = {"number", "integer"}
_SCHEMA_TYPES: dict[type, set[str]] = {str: {"string"}, bool: {"boolean"}, int: _NUMBERS, float: _NUMBERS}


def lint(suite: Suite) -> Iterator[CaseProblem]:
    yield from _duplicates(suite)
    yield from _agent_in_digests(suite)
    said = set()
    for case in suite.cases:
        idle = (
            problem
            for place, expect in expectations_by_place(case)
            for problem in _idle_checks(expect, place)
        )
        for problem in (*_call_errors(case, suite), *idle):
            if problem.message not in said:  # A suite-wide expectation is in every case.
                said.add(problem.message)
                yield case.id, problem


def _duplicates(suite: Suite) -> Iterator[CaseProblem]:
    firsts: dict[tuple[str, str], str] = {}
    for info in describe_cases(suite, suite.cases):
        if (first := firsts.setdefault((info.digest, info.rubric), info.id)) != info.id:
            message = f"Case {info.id!r} is a duplicate of {first!r}. Remove it, or use `repeats`."
            yield info.id, FieldError((), message)


def _agent_in_digests(suite: Suite) -> Iterator[CaseProblem]:
    folder = Path(suite.source.folder)
    owners: list[Suite | Case] = [suite, *suite.cases]
    names = {
        each.name for owner in owners for each in references_of(owner) if each.kind in ("scorer", "tool")
    }
    if suite.agent and suite.agent.python:
        with suppress(InputError):
            agent = code_file(suite.agent.python, folder, None).resolve()
            for name in sorted(name for name in names if code_file(name, folder, None).resolve() == agent):
                message = (
                    f"{name} is in the agent's own file, so the agent can read it, and each edit of the agent "
                    "makes its cases incomparable. Move it to a file of its own."
                )
                yield None, FieldError(("agent",), message)


def _idle_checks(expect: Expect, place: Place) -> Iterator[FieldError]:
    if expect.call_order and expect.calls is None:
        yield FieldError(
            (*place, "call_order"), "There are no `calls` to put in order. List them, or remove this."
        )
    for check, banned in expect.forbidden_phrases():
        for wanted in expect.contains:
            if contains_folded(fold(wanted), fold(banned)):
                message = f"No answer can contain {wanted!r} and not contain {banned!r}. Change one."
                yield FieldError((*place, check), message)


def _call_errors(case: Case, suite: Suite) -> Iterator[FieldError]:
    tools = suite.tools_of(case)
    # With no mocks the agent has tools of its own, and an interface adds tools that are not listed.
    if not tools or any(world and world.interface for world in (suite.world, case.world)):
        return
    for place, call in (
        each for start, expect in expectations_by_place(case) for each in _calls(expect, start)
    ):
        if call.tool in tools:
            yield from (FieldError(place, message) for message in _argument_errors(call, tools[call.tool]))
        elif (hint := did_you_mean(call.tool, tools)) or "forbidden_calls" not in place:
            fix = hint or " Add it to `tools`, unless it is the agent's own."
            yield FieldError(place, f"There is no tool {call.tool!r}.{fix}")


def _calls(value: Any, place: Place) -> Iterator[tuple[Place, CallPattern | ReferenceCall]]:
    if isinstance(value, CallPattern | ReferenceCall):
        yield place, value
    elif isinstance(value, Struct):
        for name, each in given(value).items():
            yield from _calls(each, (*place, name))
    elif isinstance(value, tuple):
        for each in value:
            yield from _calls(each, place)


def _argument_errors(call: CallPattern | ReferenceCall, tool: Tool) -> Iterator[str]:
    options = alternatives(tool.parameters, tool.parameters)
    names = [
        name for each in options if isinstance(each.get("properties"), dict) for name in each["properties"]
    ]
    is_open = not names or any(each.get("additionalProperties") for each in options)
    for name, value in call.args.items():
        if name not in names:
            if not is_open:
                yield f"{call.tool} has no parameter {name!r}.{choices(name, names)}"
            continue
        types = types_of(alternatives(property_schema(options, name), tool.parameters))
        if types and (fitting := _SCHEMA_TYPES.get(type(value))) and value != "*" and not types & fitting:
            yield f"{call.tool} takes {name} as {' or '.join(sorted(types))}, so {value!r} cannot match. Change one."
