"""Find likely mistakes in a suite that loads, and setup errors that would stop its run."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from seatrial.core.agent import is_script
from seatrial.core.base import given
from seatrial.core.case import Case
from seatrial.core.errors import InputError, did_you_mean
from seatrial.core.expect import Expect
from seatrial.core.matching.names import choices
from seatrial.core.matching.reading import Reading
from seatrial.core.state import ReferenceCall
from seatrial.core.suite import Suite
from seatrial.core.tools import STDIO, CallPattern, Tool
from seatrial.files.text import Place
from seatrial.files.validate import FieldError
from seatrial.gateway.services import Services
from seatrial.runner.agents.base import kind_of
from seatrial.sandbox.guest.replacing.definitions import Definition, definitions, parse, within
from seatrial.sandbox.node_exports import replace_export
from seatrial.suites.digests import describe_cases
from seatrial.suites.references import code_file, references_of, require_file
from seatrial.suites.rules import expectations_by_place, why_no_embeddings
from seatrial.suites.tool_schemas import alternatives, property_schema, types_of

CaseProblem = tuple[str | None, FieldError]
"""A case id, or None for the suite itself, and a problem found there."""

_NUMBERS = {"number", "integer"}
_SCHEMA_TYPES: dict[type, set[str]] = {str: {"string"}, bool: {"boolean"}, int: _NUMBERS, float: _NUMBERS}


def lint(suite: Suite) -> Iterator[CaseProblem]:
    """Yield warnings about things that are valid but probably not what the author meant."""
    yield from _duplicates(suite)
    yield from _agent_in_digests(suite)
    said = set()
    for case in suite.cases:
        for problem in case_warnings(case, suite):
            if problem.message not in said:  # A suite-wide expectation is in every case.
                said.add(problem.message)
                yield case.id, problem


def case_warnings(case: Case, suite: Suite) -> Iterator[FieldError]:
    yield from _call_errors(case, suite)
    for place, expect in expectations_by_place(case):
        yield from _ineffective_checks(expect, place)


def _duplicates(suite: Suite) -> Iterator[CaseProblem]:
    firsts: dict[tuple[str, str], str] = {}
    for info in describe_cases(suite, suite.cases):
        if (first := firsts.setdefault((info.digest, info.rubric), info.id)) != info.id:
            message = f"Case {info.id!r} is a duplicate of {first!r}. Remove it, or use `repeats`."
            yield info.id, FieldError((), message)


def _agent_in_digests(suite: Suite) -> Iterator[CaseProblem]:
    """Warn of scorers and tool functions that are defined in the agent's own file."""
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


def _ineffective_checks(expect: Expect, place: Place) -> Iterator[FieldError]:
    """Yield checks that have no effect or that contradict each other."""
    if expect.call_order and expect.calls is None:
        yield FieldError(
            (*place, "call_order"), "There are no `calls` to put in order. List them, or remove this."
        )
    for check, banned in expect.forbidden_phrases():
        for wanted in expect.contains:
            if Reading([wanted]).may_say(banned, bool(expect.whole_words)):
                message = f"No answer can contain {wanted!r} and not contain {banned!r}. Change one."
                yield FieldError((*place, check), message)


def _call_errors(case: Case, suite: Suite) -> Iterator[FieldError]:
    """Yield expected calls whose tool or arguments match no mock tool."""
    tools = suite.tools_of(case)
    # With no mocks the agent has tools of its own, and an interface adds tools that are not listed.
    if not tools or case.harbor or any(world and world.interface for world in (suite.world, case.world)):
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


def setup_problems(suite: Suite) -> list[FieldError]:
    """Return the errors in a suite's agent, routes, replaced functions and providers."""
    return [
        *_agent_errors(suite),
        *_route_errors(suite),
        *_replacement_errors(suite),
        *_provider_errors(suite),
        *_embedding_errors(suite),
    ]


def _embedding_errors(suite: Suite) -> Iterator[FieldError]:
    if any(case.expect.similar_to for case in suite.cases) and (why := why_no_embeddings(suite)):
        yield FieldError(("embeddings",), why)


def _is_host_file(reference: str, suite: Suite) -> bool:
    """Return whether the host has the file. Modules and an image's files may exist only in the sandbox."""
    return ".py:" in reference and not (suite.agent and suite.agent.image)


def _agent_errors(suite: Suite) -> Iterator[FieldError]:
    if not suite.agent:
        return
    folder = Path(suite.source.folder)
    if suite.agent.python and _is_host_file(suite.agent.python, suite):
        try:
            require_file(code_file(suite.agent.python, folder, None))
        except InputError as error:
            yield FieldError(("agent",), str(error))
    if suite.agent.node:
        try:
            require_file(folder / suite.agent.program[1])
        except InputError as error:
            yield FieldError(("agent",), str(error))
    try:
        kind_of(suite.agent).with_files_read(folder)
    except InputError as error:
        yield FieldError(("agent", "system_file"), str(error))


def _replacement_errors(suite: Suite) -> Iterator[FieldError]:
    folder, firsts = Path(suite.source.folder), dict[str, str]()
    for name, tool in suite.tools.items():
        if not tool.replaces or tool.replaces.startswith(STDIO):
            continue
        place = ("tools", name, "replaces")
        if (first := firsts.setdefault(tool.replaces, name)) != name:
            yield FieldError(place, f"The tool {first!r} replaces {tool.replaces} too. Remove one.")
        elif is_script(tool.replaces):
            file, _, function = tool.replaces.rpartition(":")
            try:
                replace_export(folder / file, function, name)
            except InputError as error:
                yield FieldError(place, str(error))
        elif _is_host_file(tool.replaces, suite):
            try:
                _require_function(code_file(tool.replaces, folder, None), tool.replaces.rpartition(":")[2])
            except InputError as error:
                yield FieldError(place, str(error))


def _provider_errors(suite: Suite) -> Iterator[FieldError]:
    for name, settings in suite.providers.items():
        try:
            if settings.api and ":" in settings.api:
                require_file(code_file(settings.api, Path(suite.source.folder), None))
        except InputError as error:
            yield FieldError(("providers", name, "api"), str(error))


def _route_errors(suite: Suite) -> Iterator[FieldError]:
    try:
        # As plain mocks, since the keys of an approved endpoint need not be at hand for a check.
        Services({name: Tool(route=tool.route) for name, tool in suite.tools.items()}, {})
    except InputError as error:
        yield FieldError(("tools",), str(error))


def _require_function(file: Path, name: str) -> None:
    require_file(file)
    try:
        tree = parse(str(file))
    except (SyntaxError, ValueError, OSError) as error:
        raise InputError(f"{file.name} cannot be read: {error}") from None
    imports = (node for node in within(tree) if isinstance(node, ast.ImportFrom))
    imported = {alias.asname or alias.name for node in imports for alias in node.names}
    if not definitions(tree, name) and name.partition(".")[0] not in imported:
        known = [node.name for node in ast.walk(tree) if isinstance(node, Definition)]
        advice = " Name a method as Class.name, and an inner function as outer.name."
        raise InputError(
            f"{file.name} has no `def {name}`.{advice if name in known else did_you_mean(name, known)}"
        )
