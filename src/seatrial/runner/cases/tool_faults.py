"""Mistakes in a suite's routes and replaced functions that show without running its agent."""

import ast
from collections.abc import Iterator
from pathlib import Path

from seatrial.core.errors import InputError, did_you_mean
from seatrial.core.suite import Suite
from seatrial.core.tools import Tool
from seatrial.files.misfits import Fault
from seatrial.gateway.services import Services
from seatrial.sandbox.guest.definitions import Definition, definitions, parse, within
from seatrial.suites.references import code_file, require_file


def tool_faults(suite: Suite) -> Iterator[Fault]:
    yield from _route_faults(suite)
    folder, firsts = Path(suite.source.folder), dict[str, str]()
    for name, tool in suite.tools.items():
        if not tool.replaces:
            continue
        place = ("tools", name, "replaces")
        if (first := firsts.setdefault(tool.replaces, name)) != name:
            yield Fault(place, f"The tool {first!r} replaces {tool.replaces} too. Remove one.")
        # A module may be importable only inside the sandbox, so only a file is looked for.
        elif ".py:" in tool.replaces and not (suite.agent and suite.agent.image):
            try:
                _require_function(code_file(tool.replaces, folder), tool.replaces.rpartition(":")[2])
            except InputError as error:
                yield Fault(place, str(error))


def _route_faults(suite: Suite) -> Iterator[Fault]:
    try:
        # As plain mocks, since the keys of an approved endpoint need not be at hand for a check.
        Services({name: Tool(route=tool.route) for name, tool in suite.tools.items()}, {})
    except InputError as error:
        yield Fault(("tools",), str(error))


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
