"""Find the project's own modules that a function's file imports, by parsing source."""

import ast
import os
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

from seatrial.files.project import import_folders, import_top, lies_in
from seatrial.files.text import read_bytes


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

    def reached_from(self, module: str, but: Iterable[Path] = ()) -> list[Path]:
        """Return the module's files and all that they import, however indirectly, except through `but`."""
        seen, reached = set(but), []
        queue = self.files_of(module)
        roots = [queue[0].parent, *self._roots] if module.endswith(".py") else self._roots
        for file in queue:
            if file not in seen:
                seen.add(file)
                reached.append(file)
                for level, name in self._imported_by(file):
                    queue += self._found(name, file.parents[level - 1 : level] if level else roots)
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


def _imports_in(source: bytes) -> Iterator[tuple[int, str]]:
    """Yield the number of leading dots and the name of each import that may be a module."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):  # Importing it will say what is wrong.
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((0, each.name) for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ((node.level, f"{node.module or ''}.{each.name}") for each in node.names)
            if node.level and not node.module:
                yield node.level, "__init__"
