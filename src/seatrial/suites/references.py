"""The code and data files that a suite names, found and fingerprinted without running them."""

import hashlib
import os
import sys
from collections.abc import Iterator
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, NamedTuple

from seatrial.core.base import digest_bytes
from seatrial.core.case import Case
from seatrial.core.errors import InputError
from seatrial.core.suite import Suite
from seatrial.files.bundled import bundle_root, import_folders
from seatrial.files.code import split_reference
from seatrial.files.documents import Place
from seatrial.files.misfits import Fault
from seatrial.files.text import nearest_file, read_bytes

_TEXT_SUFFIXES = (".py", ".csv", ".tsv", ".json", ".jsonl", ".yaml", ".yml")


class Reference(NamedTuple):
    name: str
    kind: Literal["scorer", "tool", "interface", "data"]
    place: Place

    def path(self, folder: Path) -> Path:
        return folder / self.name if self.kind == "data" else code_file(self.name, folder)


def references_of(owner: Suite | Case) -> Iterator[Reference]:
    for index, scorer in enumerate(owner.expect.scorers):
        yield Reference(scorer.function, "scorer", ("expect", "scorers", index))
    for name, tool in owner.tools.items():
        if tool.function:
            yield Reference(tool.function, "tool", ("tools", name, "function"))
    if owner.world:
        yield from (Reference(name, "data", ("world",)) for name in owner.world.files)
        if owner.world.interface:
            yield Reference(owner.world.interface, "interface", ("world", "interface"))


def code_file(reference: str, folder: Path) -> Path:
    """The file that `file.py:name` or `package.module:name` would be imported from."""
    module, _ = split_reference(reference)
    if module.endswith(".py"):
        return folder / module
    top, *inner = module.split(".")
    if top != "seatrial" and bundle_root(folder):  # Never the worker's own packages.
        spec = top and PathFinder.find_spec(top, list(map(str, import_folders(folder))))
    else:
        spec = top and (PathFinder.find_spec(top, [*sys.path, str(folder.resolve())]) or find_spec(top))
    for part in inner:
        spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or ()))
    if not (spec and spec.origin):
        raise InputError(f"There is no module {module!r}. Install it, or name a file: scorers.py:name.")
    return Path(spec.origin)


class References:
    def __init__(self, folder: Path) -> None:
        self.digests: dict[str, str] = {}
        self.files: list[Path] = []
        self._folder = folder

    def add(self, owner: Suite | Case) -> list[Fault]:
        faults = []
        for reference in references_of(owner):
            if reference.name not in self.digests:
                try:
                    self.files.append(path := reference.path(self._folder))
                    self.digests[reference.name] = _fingerprint(path)
                except (InputError, OSError) as error:
                    faults.append(Fault(reference.place, str(error)))
        return faults


def require_file(path: Path) -> None:
    if not os.path.isfile(path):
        raise InputError(f"There is no file {str(path)!r}.{nearest_file(path)}")


def _fingerprint(path: Path) -> str:
    require_file(path)
    if path.suffix.lower() in _TEXT_SUFFIXES:
        # Git gives a Windows checkout other line endings.
        return digest_bytes(read_bytes(path).replace(b"\r\n", b"\n"))
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:24]
