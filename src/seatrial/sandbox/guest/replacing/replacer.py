"""Replaces the agent's own tools as their modules are compiled.

A replaced `def` keeps its signature, docstring and decorators, and its body becomes a call to the gateway.
So the real body is never loaded, and it does not matter who holds the function.
"""

import ast
import builtins
import json
import os
import re
from collections.abc import Callable
from functools import cached_property
from importlib.machinery import SourceFileLoader
from types import CodeType
from typing import Any

from seatrial.sandbox.guest.modules import module_files, own_files
from seatrial.sandbox.guest.plan import Failed, Plan
from seatrial.sandbox.guest.replacing import children, definitions
from seatrial.sandbox.guest.replacing.replacement import Replacement, framework_names

_REGISTRY = "__seatrial_replacements__"


class Replacer:
    """Takes effect when it is created. Raises `Failed` if a function cannot be replaced."""

    def __init__(self, plan: Plan, also_rewrite: Callable[[ast.Module], object] | None) -> None:
        self._plan, self._also_rewrite = plan, also_rewrite
        self._replacements: dict[str, Replacement] = {}
        self._places: dict[str, tuple[str, str]] = {}
        self._compiled: set[str] = set()
        loaded = _loaded_files()
        for tool, reference in plan.replaced.items():
            try:
                self._add(tool, reference, loaded)
            except (Failed, SyntaxError) as error:
                raise self._failure(tool, str(error)) from None
        setattr(builtins, _REGISTRY, self._replacements)
        self._intercept({file for file, _ in self._places.values()})

    def confirm(self) -> bytes:
        """Check, once the agent is loaded, that each function was replaced, and return the signatures."""
        loaded = _loaded_files()
        for tool in self._places:
            if reason := self._why_ineffective(tool, loaded):
                raise self._failure(tool, reason)
        names = framework_names(list(self._replacements.values()))
        signatures = {tool: each.signature(names[tool]) for tool, each in self._replacements.items()}
        for tool, (file, _) in self._places.items():
            signatures[tool] |= {"elsewhere": not self._is_imported(file), "over_mcp": _uses_mcp(file)}
        return json.dumps(signatures).encode()

    def for_children(self) -> dict[str, str]:
        """Return the functions that a program which the agent starts may hold, by their absolute paths."""
        places = self._places.items()
        return {
            tool: f"{file}:{name}"
            for tool, (file, name) in places
            if _uses_mcp(file) or not self._is_imported(file)
        }

    def _is_imported(self, file: str) -> bool:
        return file in self._compiled or bool(self._entry and definitions.leads_to(self._entry, file))

    @cached_property
    def _entry(self) -> str:
        """The file of a Python agent, or nothing."""
        return (self._plan.python and definitions.file_of(self._plan.python.rpartition(":")[0])) or ""

    def _add(self, tool: str, reference: str, loaded: set[str]) -> None:
        file, name = place = definitions.locate(reference)
        if file in loaded:
            raise Failed("Python had loaded its module already. Name the agent's function that calls it")
        for other in self._places:
            if self._places[other] == place:
                raise Failed(f"the tool {other!r} replaces it too. Remove one")
        found = definitions.definitions(definitions.parse(file), name)
        for node in (node for each in found for node in definitions.within(each)):
            if isinstance(node, ast.Yield | ast.YieldFrom):
                raise Failed("it is a generator. Name a function that returns its result")
        self._places[tool] = place
        self._replacements[tool] = Replacement(tool, found[-1])

    def _intercept(self, files: set[str]) -> None:
        get_code = SourceFileLoader.get_code
        identities = {_identity(file): file for file in files}

        def get_replaced_code(loader: SourceFileLoader, fullname: str) -> CodeType | None:
            file = identities.get(_identity(loader.path))
            return self._compile(file, loader.path) if file else get_code(loader, fullname)

        SourceFileLoader.get_code = get_replaced_code  # type: ignore[method-assign, assignment]

    def _compile(self, file: str, path: str) -> CodeType:
        tree = definitions.parse(file)
        for tool, (home, name) in self._places.items():
            for definition in definitions.definitions(tree, name) if home == file else ():
                _rewrite(definition, tool)
        if self._also_rewrite:
            self._also_rewrite(tree)
        self._compiled.add(file)
        return compile(tree, path, "exec", dont_inherit=True)

    def _why_ineffective(self, tool: str, loaded: set[str]) -> str | None:
        file, name = self._places[tool]
        shown = os.path.relpath(file)
        if file not in self._compiled:
            if file in loaded:
                return f"{shown} was loaded by an import hook of the agent's own"
            # A program of another language, or an MCP client, may start what imports it.
            sources = (file, self._entry, *own_files().values())
            if not self._plan.python or self._is_imported(file) or any(map(_uses_mcp, sources)):
                return None
            return (
                f"the agent does not import {shown}. Name the copy that it uses, or import it in the agent's "
                "file"
            )
        outer = name.rpartition(".")[0]
        is_inner = bool(outer and definitions.definitions(definitions.parse(file), outer))
        if not is_inner and self._replacements[tool].function is None:
            return f"{shown} skips that `def` or overwrites it. Name the function that the agent uses"
        return None

    def _failure(self, tool: str, reason: str) -> Failed:
        ending = "" if reason.endswith(("?", ".")) else "."
        return Failed(f"The tool {tool!r} cannot replace {self._plan.replaced[tool]}: {reason}{ending}")


class _ChildReplacer(Replacer):
    def _compile(self, file: str, path: str) -> CodeType:
        code = super()._compile(file, path)
        children.confirm([tool for tool, (home, _) in self._places.items() if home == file])
        return code


def replace_in_child(settings: dict[str, Any]) -> None:
    """Make the replacements in a Python that the agent started, and in those that it starts in turn."""
    _ChildReplacer(Plan(replaced=settings["python"]), None)
    children.intercept_programs(settings)


def _uses_mcp(file: str) -> bool:
    try:
        with open(file, "rb") as source:
            return bool(re.search(rb"(?im)^\s*(from|import) .*mcp", source.read()))
    except OSError:
        return False


def _rewrite(definition: definitions.Definition, tool: str) -> None:
    replacement = f"{_REGISTRY}[{tool!r}]"
    names = [node.arg for node in ast.iter_child_nodes(definition.args) if isinstance(node, ast.arg)]
    values = ", ".join(f"{name!r}: {name}" for name in names)
    call = (
        f"await {replacement}.acall"
        if isinstance(definition, ast.AsyncFunctionDef)
        else f"{replacement}.call"
    )
    template = ast.parse(f"@{replacement}.register\nasync def _(): return {call}({{{values}}})").body[0]
    assert isinstance(template, ast.AsyncFunctionDef)
    for node in ast.walk(template):
        ast.copy_location(node, definition)
    docstring = definition.body[:1] if ast.get_docstring(definition) is not None else []
    definition.body = [*docstring, *template.body]
    definition.decorator_list += template.decorator_list


def _identity(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _loaded_files() -> set[str]:
    return set(map(os.path.realpath, module_files().values()))
