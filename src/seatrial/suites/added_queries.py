"""Leave the queries that are newer than a snapshot out of its interface's digest.

A case's digest covers the text of its interface's file. Cutting the new queries out, with the imports, types and
helpers that only they use, gives back the earlier text, so that runs stay comparable. Any other edit still changes it.
"""

import ast
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from seatrial.core.base import Json, Record, digest
from seatrial.files.text import read_bytes
from seatrial.suites.imports import parse_source

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_Part = ast.stmt | ast.alias


class _Captured(Record, frozen=True):
    interface: str = ""
    queries: dict[str, Json] = {}


def queries_added(code: Iterable[Path], snapshots: Iterable[Path]) -> set[str]:
    """Return the queries that these files declare, and that some snapshot of their interface lacks."""
    bodies = (parse_source(read_bytes(file)).body for file in code)
    classes = [each for body in bodies for each in body if isinstance(each, ast.ClassDef)]
    added: set[str] = set()
    for path in snapshots:
        try:
            captured = msgspec.json.decode(read_bytes(path).removeprefix(b"\xef\xbb\xbf"), type=_Captured)
        except (ValueError, RecursionError):
            continue  # Loading it will say what is wrong.
        names = [captured.interface]
        for name in names:
            for found in (each for each in classes if each.name == name):
                names += {_last_name(base) for base in found.bases} - set(names)
                added |= {each.name for each in _methods(found) if _declares(each)} - captured.queries.keys()
    return added


def without_queries(source: bytes, names: set[str], kept: str) -> tuple[bytes, dict[str, str]]:
    """Return `source` without these queries, and a digest of what was cut for each. The class `kept` stays."""
    source = source.replace(b"\r\n", b"\n")
    tree = parse_source(source)
    parts = dict(_parts(tree, names, kept))
    cut = _reached({f".{name}" for name in names}, parts)
    while used := cut & _reached(_uses(tree, cut), parts):
        cut -= used
    digests = {
        name: digest(sorted(map(ast.unparse, _reached({f".{name}"}, parts) & cut))) for name in sorted(names)
    }
    for statement in tree.body:
        if isinstance(statement, ast.Import | ast.ImportFrom) and cut >= set(statement.names):
            cut = cut - set(statement.names) | {statement}
    lines = source.splitlines(keepends=True)
    for part in sorted(cut, key=lambda each: (each.lineno, each.col_offset), reverse=True):
        if isinstance(part, ast.alias):
            _cut_name(lines, part)
        elif _has_own_lines(lines, part):
            _cut_statement(lines, part)
    return b"".join(lines), digests


def _parts(tree: ast.Module, queries: set[str], kept: str) -> Iterator[tuple[_Part, str]]:
    """Yield what could be cut, with the name by which other code uses it. A method's starts with a point."""
    for statement in tree.body:
        match statement:
            case ast.Import() | ast.ImportFrom():
                yield from ((each, each.asname or each.name.partition(".")[0]) for each in statement.names)
            case ast.Assign(targets=[ast.Name(name)]) | ast.AnnAssign(target=ast.Name(name)):
                yield statement, name
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                yield statement, statement.name
            case ast.ClassDef():
                methods = _methods(statement)
                if statement.name == kept or any(each.name in queries for each in methods):
                    helpers = (
                        each for each in methods if each.name in queries or re.match("_[^_]", each.name)
                    )
                    yield from ((each, f".{each.name}") for each in helpers)
                else:
                    yield statement, statement.name


def _reached(names: set[str], parts: dict[_Part, str]) -> set[_Part]:
    found: set[_Part] = set()
    while new := {part for part, name in parts.items() if name in names} - found:
        found |= new
        names = names.union(*(_uses(part, set()) for part in new))
    return found


def _uses(tree: ast.AST, skipped: set[_Part]) -> set[str]:
    names, nodes = set(), [tree]
    for node in nodes:
        if isinstance(node, ast.Name | ast.Attribute):
            names.add(node.id if isinstance(node, ast.Name) else f".{node.attr}")
        nodes += (each for each in ast.iter_child_nodes(node) if each not in skipped)
    return names


def _has_own_lines(lines: list[bytes], statement: ast.stmt) -> bool:
    before = lines[statement.lineno - 1][: statement.col_offset]
    after = lines[(statement.end_lineno or 0) - 1][statement.end_col_offset :]
    return not before.strip() and after.strip()[:1] in (b"", b"#")


def _cut_statement(lines: list[bytes], statement: ast.stmt) -> None:
    """Cut its lines, with the comments above it and the blank lines that came with it."""
    start = min(each.lineno for each in (statement, *getattr(statement, "decorator_list", ()))) - 1
    while start and lines[start - 1].lstrip().startswith(b"#"):
        start -= 1
    above, end = start, statement.end_lineno or 0
    while above and lines[above - 1].isspace():
        above -= 1
    below = next((at for at in range(end, len(lines)) if not lines[at].isspace()), len(lines))
    if not above or lines[above - 1].rstrip().endswith(b":"):
        end = below
    elif below > end or below == len(lines):
        start = above
    del lines[start:end]


def _cut_name(lines: list[bytes], name: ast.alias) -> None:
    line = lines[name.lineno - 1]
    before, after = line[: name.col_offset], line[name.end_col_offset :]
    is_last = not after.startswith(b",")
    line = before.rstrip(b" ").removesuffix(b",") + after if is_last else before + after[1:].lstrip(b" ")
    lines[name.lineno - 1 : name.lineno] = [] if line.isspace() else [line]


def _methods(owner: ast.ClassDef) -> list[_Function]:
    return [each for each in owner.body if isinstance(each, _Function)]


def _declares(method: _Function) -> bool:
    return any(_last_name(each) in ("query", "action") for each in method.decorator_list)


def _last_name(node: ast.expr) -> str:
    return ast.unparse(node).rpartition(".")[2]
