"""Find the project's own modules that a function's file imports, by parsing source."""

import ast
import os
import re
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

from seatrial.files.project import import_folders, import_top, lies_in
from seatrial.files.text import read_bytes

_BY_NAME = -1


class Imports:
    """Resolves imports without `sys.path`, which would lead from an earlier commit's copy to today's files."""

    def __init__(self, folder: Path, boundary: Path | None) -> None:
        self._folder, self._boundary = folder.resolve(), boundary
        self._roots = import_folders(self._folder, boundary or import_top(folder))
        self._parsed: dict[Path, list[tuple[int, str]]] = {}

    def files_of(self, module: str) -> list[Path]:
        """Return the files that importing `file.py` or `package.module` runs directly. Its own comes last."""
        if module.endswith(".py"):
            return [Path(os.path.realpath(self._folder / module))]
        return list(self._found(module, self._roots))

    def reached_from(self, module: str, but: Iterable[Path] = (), *, by_name: bool = False) -> list[Path]:
        """Return the module's files and all that they import, however indirectly, except through `but`.

        With `by_name`, also follow `importlib` where the name is written out. Case digests do not.
        """
        seen, reached = set(but), []
        queue = self.files_of(module)
        roots = [queue[0].parent, *self._roots] if module.endswith(".py") else self._roots
        for file in queue:
            if file not in seen:
                seen.add(file)
                reached.append(file)
                for level, name in self._imported_by(file):
                    if level != _BY_NAME:
                        queue += self._found(name, file.parents[level - 1 : level] if level else roots)
                    elif by_name:
                        queue += self._found(name, [file.parent, *roots])
        return reached

    def _found(self, module: str, roots: Iterable[Path]) -> Iterator[Path]:
        """Yield the module's files under every root, since which root wins is only known when the code runs."""
        for place in roots:
            for part in filter(None, module.split(".")):
                place /= part
                for file in (f"{place}/__init__.py", f"{place}.py"):
                    if os.path.isfile(file) and (not self._boundary or lies_in(self._boundary, Path(file))):
                        yield Path(file).resolve()

    def _imported_by(self, file: Path) -> list[tuple[int, str]]:
        if file not in self._parsed:
            self._parsed[file] = list(_imports_in(read_bytes(file)))
        return self._parsed[file]


def definitions_used(files: Iterable[Path], users: Iterable[Path]) -> list[bytes]:
    """Return the top-level statements of `files` that bind a name which `users` mention, or which those use."""
    sources = [(source.splitlines(), parse_source(source).body) for source in map(read_bytes, files)]
    statements = [each for _, body in sources for each in body]
    texts = [b"\n".join(lines[each.lineno - 1 : each.end_lineno]) for lines, body in sources for each in body]
    wanted = {name for user in users for name in _names_in(parse_source(read_bytes(user)))}
    used: dict[int, ast.stmt] = {}
    while new := {
        at: each for at, each in enumerate(statements) if at not in used and _bound_by(each) & wanted
    }:
        used |= new
        wanted.update(*map(_names_in, new.values()))
    return [texts[at] for at in sorted(used)]


def _bound_by(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return {statement.name}
    return {
        node.id
        for node in ast.walk(statement)
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    }


def _names_in(tree: ast.AST) -> set[str]:
    fields = {ast.Name: "id", ast.Attribute: "attr", ast.alias: "name"}
    return {getattr(node, fields[type(node)]) for node in ast.walk(tree) if type(node) in fields}


def parse_source(source: bytes) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):  # Importing it will say what is wrong.
        return ast.Module([], [])


def _imports_in(source: bytes) -> Iterator[tuple[int, str]]:
    """Yield the number of leading dots, or `_BY_NAME`, and the name of each import that may be a module."""
    by_name = b"importlib" in source or b"__import__" in source
    for node in ast.walk(parse_source(source)):
        if (
            by_name
            and isinstance(node, ast.Constant)
            and re.fullmatch(r"[\w./]{1,200}", text := str(node.value))
        ):
            yield _BY_NAME, text.removesuffix(".py").replace("/", ".")
        if isinstance(node, ast.Import):
            yield from ((0, each.name) for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ((node.level, f"{node.module or ''}.{each.name}") for each in node.names)
            if node.level and not node.module:
                yield node.level, "__init__"
