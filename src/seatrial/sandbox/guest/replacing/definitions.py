"""Finds where a function is defined by reading source, so that none of it has to run first."""

import ast
import os
import sys
from collections.abc import Iterator
from difflib import get_close_matches
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec

from seatrial.sandbox.guest.plan import Failed

Definition = ast.FunctionDef | ast.AsyncFunctionDef
Scope = Definition | ast.ClassDef | ast.Module
_MOST_REEXPORTS = 20


def locate(reference: str) -> tuple[str, str]:
    """The file that holds the `def`, and its dotted name there. Follows `from x import f`."""
    module, _, name = reference.rpartition(":")
    file = file_of(module)
    if file is None:
        raise Failed(f"there is no Python source for {module}, or it is hidden from the agent")
    for _ in range(_MOST_REEXPORTS):
        if definitions(_parsed(file), name):
            return file, name
        if not (origin := _origin(file, name)):
            break
        file, name = origin
    known = [node.name for node in ast.walk(_parsed(file)) if isinstance(node, Definition)]
    near = get_close_matches(name.rpartition(".")[2], known, n=1)
    advice = (
        f"Did you mean {near[0]!r}?"
        if near and near[0] != name
        else (
            "Name the function where it is defined; a method as Class.name, an inner function as outer.name."
        )
    )
    raise Failed(f"{os.path.relpath(file)} has no `def {name}`. {advice}")


def file_of(module: str) -> str | None:
    """The source of `file.py` or `package.module`, found without importing its packages."""
    if module.endswith(".py"):
        return _existing(module)
    top, *inner = module.split(".")
    try:
        spec = find_spec(top)
    except (ImportError, ValueError):
        return None
    for part in inner:
        spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or ()))
    return _existing(spec.origin) if spec and spec.origin and spec.origin.endswith(".py") else None


def parse(file: str) -> ast.Module:
    with open(file, "rb") as source:
        return ast.parse(source.read(), file)


def definitions(tree: ast.Module, name: str) -> list[Definition]:
    """Every `def` of that dotted name, as there may be one in each branch of an `if`."""
    scopes: list[Scope] = [tree]
    for part in name.split("."):
        scopes = [
            node
            for scope in scopes
            for node in within(scope)
            if isinstance(node, Definition | ast.ClassDef) and node.name == part
        ]
    return [scope for scope in scopes if isinstance(scope, Definition)]


def within(scope: ast.AST) -> Iterator[ast.AST]:
    """The nodes of one scope, without those of the functions and classes in it."""
    for node in ast.iter_child_nodes(scope):
        yield node
        if not isinstance(node, Definition | ast.ClassDef | ast.Lambda):
            yield from within(node)


def leads_to(entry: str, target: str) -> bool:
    """Whether a chain of import statements, even inside functions, leads from one file to the other."""
    waiting, seen = [entry], {entry}
    while waiting and target not in seen:
        file = waiting.pop()
        try:
            imported = set(imported_by(file))
        except SyntaxError:
            continue
        for found in imported - seen:
            seen.add(found)
            if _package_of(found) in (None, _package_of(entry), _package_of(target)):
                waiting.append(found)
    return target in seen


_parsed = cache(parse)


def _package_of(file: str) -> str | None:
    """The installed package that holds `file`; None for a project's own."""
    for marker in ("-packages/", f"{os.path.dirname(os.path.realpath(os.__file__))}/"):
        if marker in file:
            return file.rpartition(marker)[2].partition("/")[0]
    return None


def imported_by(file: str) -> Iterator[str]:
    for node in ast.walk(_parsed(file)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            start = node.module.split(".") if isinstance(node, ast.ImportFrom) and node.module else []
            for alias in node.names:
                parts = [*start, *alias.name.split(".")]
                for length in range(len(parts) + 1):
                    if found := _resolve(file, getattr(node, "level", 0), parts[:length]):
                        yield found


def _origin(file: str, name: str) -> tuple[str, str] | None:
    first, dot, rest = name.partition(".")
    for node in within(_parsed(file)):
        if isinstance(node, ast.ImportFrom):
            for alias in node.names:
                if first == (alias.asname or alias.name):
                    source = _resolve(file, node.level, node.module.split(".") if node.module else [])
                    return (source, alias.name + dot + rest) if source else None
    return None


def _resolve(importer: str, level: int, parts: list[str]) -> str | None:
    if not level:
        return file_of(".".join(parts)) if parts and parts[0] not in sys.builtin_module_names else None
    path = os.path.normpath(os.path.join(importer, *[".."] * level, *parts))
    return _existing(f"{path}/__init__.py") or _existing(f"{path}.py")


def _existing(path: str) -> str | None:
    return os.path.realpath(path) if os.path.isfile(path) and os.access(path, os.R_OK) else None
