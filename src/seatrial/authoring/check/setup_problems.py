"""Mistakes in a suite's agent, routes and replaced functions that show without running the agent."""

import ast
from collections.abc import Iterator
from pathlib import Path

from seatrial.core.errors import InputError, did_you_mean
from seatrial.core.suite import Suite
from seatrial.core.tools import Tool
from seatrial.files.validate import FieldError
from seatrial.gateway.services import Services
from seatrial.runner.agents.base import kind_of
from seatrial.sandbox.guest.replacing.definitions import Definition, definitions, parse, within
from seatrial.suites.references import code_file, require_file


def setup_problems(suite: Suite) -> list[FieldError]:
    return [
        *_agent_errors(suite),
        *_route_errors(suite),
        *_replacement_errors(suite),
        *_provider_errors(suite),
    ]


def _can_be_looked_for(reference: str, suite: Suite) -> bool:
    """A module may be importable only inside the sandbox, and an image has files of its own."""
    return ".py:" in reference and not (suite.agent and suite.agent.image)


def _agent_errors(suite: Suite) -> Iterator[FieldError]:
    if not suite.agent:
        return
    folder = Path(suite.source.folder)
    if suite.agent.python and _can_be_looked_for(suite.agent.python, suite):
        try:
            require_file(code_file(suite.agent.python, folder, None))
        except InputError as error:
            yield FieldError(("agent",), str(error))
    try:
        kind_of(suite.agent).with_files_read(folder)
    except InputError as error:
        yield FieldError(("agent", "system_file"), str(error))


def _replacement_errors(suite: Suite) -> Iterator[FieldError]:
    folder, firsts = Path(suite.source.folder), dict[str, str]()
    for name, tool in suite.tools.items():
        if not tool.replaces:
            continue
        place = ("tools", name, "replaces")
        if (first := firsts.setdefault(tool.replaces, name)) != name:
            yield FieldError(place, f"The tool {first!r} replaces {tool.replaces} too. Remove one.")
        elif _can_be_looked_for(tool.replaces, suite):
            try:
                _require_function(code_file(tool.replaces, folder, None), tool.replaces.rpartition(":")[2])
            except InputError as error:
                yield FieldError(place, str(error))


def _provider_errors(suite: Suite) -> Iterator[FieldError]:
    for name, settings in suite.providers.items():
        try:
            if settings.api:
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
