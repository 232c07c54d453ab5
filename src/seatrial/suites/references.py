"""Find and fingerprint the code and data files that a suite names, without running them."""

import hashlib
import os
import sys
from collections.abc import Iterable, Iterator
from functools import cached_property
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec.structs import replace

from seatrial.core.base import digest, digest_bytes
from seatrial.core.case import Case
from seatrial.core.errors import InputError
from seatrial.core.harbor import HarborTask
from seatrial.core.suite import Suite
from seatrial.files.code import split_reference
from seatrial.files.functions import is_object, object_at, source_file
from seatrial.files.project import import_folders
from seatrial.files.text import Place, nearest_file, read_bytes
from seatrial.files.validate import FieldError
from seatrial.suites.added_queries import queries_added, without_queries
from seatrial.suites.imports import Imports, definitions_used
from seatrial.suites.workspaces import add_digests

_TEXT_SUFFIXES = (".py", ".csv", ".tsv", ".json", ".jsonl", ".yaml", ".yml", ".sql")

# Fixed, so that upgrading Seatrial does not part a user's cases from their baselines.
# Change one only if the module's answers change.
_BUILT_IN_DIGESTS = {
    "seatrial.graph": "ef676ee9d8a1de0cea4f5c31",
    "seatrial.unconverted": "a3738ffe94578988501c4570",
}


class FileReference(NamedTuple):
    """A function or data file that a suite names, and the place where it is named."""

    name: str
    kind: Literal["scorer", "tool", "interface", "data"]
    place: Place

    def path(self, folder: Path, boundary: Path | None) -> Path:
        return folder / self.name if self.kind == "data" else code_file(self.name, folder, boundary)


def references_of(owner: Suite | Case) -> Iterator[FileReference]:
    for index, scorer in enumerate(owner.expect.scorers):
        yield FileReference(scorer.function, "scorer", ("expect", "scorers", index))
    for at, turn in enumerate(owner.turns if isinstance(owner, Case) else ()):
        for index, scorer in enumerate(turn.expect.scorers):
            yield FileReference(scorer.function, "scorer", ("turns", at, "expect", "scorers", index))
    for name, tool in owner.tools.items():
        if tool.function:
            yield FileReference(tool.function, "tool", ("tools", name, "function"))
    if owner.world:
        yield from (FileReference(name, "data", ("world",)) for name in owner.world.files)
        if owner.world.interface:
            yield FileReference(owner.world.interface, "interface", ("world", "interface"))


def code_file(reference: str, folder: Path, boundary: Path | None) -> Path:
    """Return the file that `file.py:name` or `package.module:name` would be imported from."""
    if is_object(reference) and not boundary:
        return source_file(reference)
    module, _ = split_reference(reference)
    if module.endswith(".py"):
        return folder / module
    top, *inner = module.split(".")
    if top != "seatrial" and boundary:  # Never the worker's own packages.
        spec = top and PathFinder.find_spec(top, list(map(str, import_folders(folder, boundary))))
    else:
        spec = top and (PathFinder.find_spec(top, [*sys.path, str(folder.resolve())]) or find_spec(top))
    for part in inner:
        spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or ()))
    if not (spec and spec.origin):
        raise InputError(f"There is no module {module!r}. Install it, or name a file: scorers.py:name.")
    return Path(spec.origin)


class References:
    """Collects the digests of the files that a suite and its cases name."""

    def __init__(self, folder: Path, boundary: Path | None) -> None:
        self.digests: dict[str, str] = {}
        self.indirect: dict[str, str] = {}
        self.files: list[Path] = []
        self._folder, self._boundary = folder, boundary
        self._agent = ""
        self._interfaces: set[str] = set()
        self._snapshots: set[str] = set()

    def add(self, owner: Suite | Case) -> list[FieldError]:
        if isinstance(owner, Suite) and owner.agent and owner.agent.python:
            self._agent = owner.agent.python.rpartition(":")[0]
        if world := owner.world:
            self._interfaces.update(filter(None, [world.interface]))
            self._snapshots.update(filter(None, [world.snapshot]))
        errors = list(add_digests(owner, self._folder, self.digests))
        if isinstance(owner, Case) and owner.world and owner.world.database:
            errors.append(FieldError(("world", "database"), "Move `database` to the suite's own `world`."))
        for reference in references_of(owner):
            if reference.name not in self.digests:
                try:
                    self.digests[reference.name] = self.digest_of(reference)
                    if reference.kind in ("scorer", "tool") and (code := self.indirect_code(reference)):
                        self.indirect[reference.name] = code
                except (InputError, OSError) as error:
                    errors.append(FieldError(reference.place, str(error)))
        if isinstance(owner, Case) and owner.harbor and owner.harbor.key not in self.digests:
            errors += self._add_task(owner.harbor)
        return errors

    def _add_task(self, task: HarborTask) -> list[FieldError]:
        from seatrial.files.harbor_task import task_digest

        try:
            self.digests[task.key] = task_digest(self._folder / task.path)
        except (InputError, OSError) as error:
            return [FieldError(("harbor",), str(error))]
        return []

    def set_added_queries_apart(self) -> dict[str, str]:
        """Take the queries that are newer than a snapshot out of `digests`, and return a digest of each."""
        apart: dict[str, str] = {}
        snapshots = [self._folder / name for name in self._snapshots & self.digests.keys()]
        for reference in sorted(self._interfaces & self.digests.keys()):
            module, name = split_reference(reference)
            if module in _BUILT_IN_DIGESTS:
                continue
            path = code_file(reference, self._folder, self._boundary)
            if added := queries_added({path, *self._imports.reached_from(module)}, snapshots):
                earlier, digests = without_queries(read_bytes(path), added, name)
                self.digests[reference] = digest_bytes(earlier)
                apart |= {f"{name}.{query}": each for query, each in digests.items()}
        return apart

    def digest_of(self, reference: FileReference) -> str:
        """Digest a file with its imports. These stop at the agent's file, so that editing the agent changes no case."""
        if is_object(reference.name) and not self._boundary:
            return self._object_digest(reference.name)
        self.files.append(path := reference.path(self._folder, self._boundary))
        if reference.kind != "data" and (fixed := _BUILT_IN_DIGESTS.get(split_reference(reference.name)[0])):
            return fixed
        own = _fingerprint(path)
        if reference.kind not in ("scorer", "tool"):
            return own
        agent = self._imports.files_of(self._agent)[-1:]
        reached = self._imports.reached_from(split_reference(reference.name)[0], but=agent)
        self.files += (file for file in reached if file != path.resolve())
        others = [each for each in map(_fingerprint, reached) if each != own]
        return digest([own, others]) if others else own

    def _object_digest(self, reference: str) -> str:
        from seatrial.suites.function_digests import reach_of

        own, modules, _ = reach_of(object_at(reference))
        agent = self._imports.files_of(self._agent)[-1:]
        files = (
            file for name in modules for file in self._imports.reached_from(name, but=agent, by_name=True)
        )
        return digest([own, sorted(set(map(_fingerprint, files)))])

    def indirect_code(self, reference: FileReference) -> str:
        """Digest what `digest_of` leaves out: modules that `importlib` loads, and what is used of the agent's."""
        module, imports = split_reference(reference.name)[0], self._imports
        agent = imports.files_of(self._agent)[-1:]
        direct = imports.reached_from(module, but=agent)
        own = imports.reached_from(module, but=agent, by_name=True)
        parts: list[object] = [_fingerprint(file) for file in own if file not in direct]
        behind = [file for file in imports.reached_from(module, by_name=True) if file not in own]
        parts += definitions_used(behind, own) if behind else ()
        return digest(parts) if parts else ""

    @cached_property
    def _imports(self) -> Imports:
        return Imports(self._folder, self._boundary)


def with_all_imports(suite: Suite, boundary: Path | None, added_queries: Iterable[str] = ()) -> Suite:
    """Return the suite with digests that follow imports into the agent's file too, and cover these queries."""
    queries = "".join(suite.source.added_queries[name] for name in sorted(added_queries))
    references = References(Path(suite.source.folder), boundary)
    digests = suite.source.digests | {
        name: suite.source.digests[name] + queries
        if each.kind == "interface"
        else references.digest_of(each) + references.indirect_code(each)
        for name, each in _code_named_by(suite).items()
    }
    return replace(suite, source=replace(suite.source, digests=digests))


def code_files(suite: Suite) -> set[Path]:
    """Return the files of the suite's scorers and tool functions, with the project's modules that they import."""
    references = References(Path(suite.source.folder), None)
    for each in _code_named_by(suite).values():
        if each.kind != "interface":
            references.digest_of(each)
    return set(references.files)


def _code_named_by(suite: Suite) -> dict[str, FileReference]:
    owners: list[Suite | Case] = [suite, *suite.cases]
    return {each.name: each for owner in owners for each in references_of(owner) if each.kind != "data"}


def require_file(path: Path) -> None:
    if not os.path.isfile(path):
        raise InputError(f"There is no file {str(path)!r}.{nearest_file(path)}")


def _fingerprint(path: Path) -> str:
    require_file(path)
    if path.suffix.lower() in _TEXT_SUFFIXES:
        # Git gives a Windows checkout other line endings.
        return digest_bytes(read_bytes(path).replace(b"\r\n", b"\n"))
    with path.open("rb") as file:
        if file.peek(16).startswith(b"SQLite format 3\0"):
            from seatrial.files.sqlite import database_digest

            return database_digest(path)
        return hashlib.file_digest(file, "sha256").hexdigest()[:24]
