"""Collect the files and links that go into a bundle."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from seatrial.core.errors import InputError
from seatrial.files.credentials import is_credential
from seatrial.runner.git.repository import git
from seatrial.team.bundles.manifest import (
    MAX_FILES,
    MAX_PART,
    File,
    Manifest,
    check_size,
    folders_of,
    is_withheld,
)
from seatrial.team.bundles.packed import ALONE, Companions, Member, Packed

_MOST_HOPS = 40
_CACHES = ("__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache")


class Contents:
    """A bundle's files, named from the project's root. Skips secrets and all under `withheld`."""

    def __init__(self, withheld: Iterable[str] = ()) -> None:
        self.members: dict[str, Member] = {}
        self._withheld = tuple(f"{name}/" for name in withheld)
        self._links: dict[str, str] = {}

    def takes(self, name: str) -> bool:
        return not (is_withheld(name) or f"{name}/".startswith(self._withheld))

    def add_file(self, name: str, size: int, executable: bool, chunks: Callable[[], Iterator[bytes]]) -> None:
        if self.takes(name):
            self.members[_checked(name)] = Member(File(name, size, executable), chunks)
            if len(self.members) > MAX_FILES:
                check_size([each.file for each in self.members.values()])

    def add_link(self, name: str, target: str) -> None:
        if self.takes(name):
            self._links[_checked(name)] = target

    def add_folder(self, root: Path, folder: Path) -> None:
        """Add what git does not ignore. Without git, add all but environments, caches and stores."""
        listing = git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
        for path in _listed(folder, listing.split("\0")) if listing else _walk(folder):
            if os.path.isdir(path) and not os.path.islink(path):  # Another repository, such as a submodule.
                if os.path.lexists(path / ".git"):
                    self.add_folder(root, path)
            elif "__pycache__" not in path.parts:
                self.add_path(root, path)

    def add_path(self, root: Path, path: Path) -> None:
        name = str(path).removeprefix(f"{root}/")
        try:
            status = os.lstat(path)
        except (FileNotFoundError, NotADirectoryError):
            return
        if stat.S_ISLNK(status.st_mode):
            self.add_link(name, os.path.relpath(os.path.realpath(path), root))
        elif stat.S_ISREG(status.st_mode):
            self.add_file(name, status.st_size, bool(status.st_mode & stat.S_IXUSR), partial(_chunks, path))

    def drop_credentials(self, exposed: Iterable[str]) -> None:
        """Leave out the files that hold credentials, except those at or under the `exposed` paths."""
        kept = tuple("" if name == "." else f"{name}/" for name in exposed)
        for name, member in list(self.members.items()):
            if not f"{name}/".startswith(kept) and is_credential(
                name, member.file.size, partial(self.read, name)
            ):
                del self.members[name]

    def read(self, name: str) -> bytes:
        return b"".join(self.members[name].chunks())

    def packed(self, about: Manifest, companions: Companions = ALONE) -> Packed:
        return Packed(replace(about, links=self._held_links()), list(self.members.values()), companions)

    def holds(self, name: str) -> bool:
        return name in self.members or name in self._held_links()

    def _held_links(self) -> dict[str, str]:
        """Return the links that end in the bundle. The others would dangle in a local sandbox too."""
        held = {".", *self.members, *folders_of(self.members)}
        ends = {path: self._end_of(target) for path, target in self._links.items()}
        return {path: end for path, end in ends.items() if end in held and path not in held}

    def _end_of(self, target: str) -> str:
        for _ in range(_MOST_HOPS):
            through = (target[:at] for at, letter in enumerate(f"{target}/") if letter == "/")
            if (link := next((each for each in through if each in self._links), None)) is None:
                break
            target = self._links[link] + target.removeprefix(link)
        return target


def attached(files: dict[str, bytes]) -> Packed | None:
    members = [Member(File(name, len(content)), partial(_pieces, content)) for name, content in files.items()]
    return Packed(Manifest(None), members) if members else None


def _pieces(content: bytes) -> Iterator[bytes]:
    return (content[start : start + MAX_PART] for start in range(0, len(content), MAX_PART))


def _checked(name: str) -> str:
    if name.encode(errors="replace").decode() != name:
        raise InputError(f"The name of the file {name!a} is not UTF-8. Rename it, or have git ignore it.")
    return name


def _listed(folder: Path, names: list[str]) -> Iterator[Path]:
    environments = tuple(name.removesuffix("pyvenv.cfg") for name in names if name.endswith("/pyvenv.cfg"))
    return (folder / name for name in names if name and not name.startswith(environments))


def _walk(top: Path) -> Iterator[Path]:
    for folder, folders, files in os.walk(top):
        if (
            "pyvenv.cfg" in files
            or "conda-meta" in folders
            or ("store.db" in files and "artifacts" in folders)
        ):
            folders.clear()
            continue
        links = [name for name in folders if os.path.islink(os.path.join(folder, name))]
        folders[:] = [name for name in folders if not (is_withheld(name) or name in _CACHES)]
        yield from (Path(folder, name) for name in (*files, *links))


def _chunks(path: Path) -> Iterator[bytes]:
    try:
        with path.open("rb") as file:
            yield from iter(partial(file.read, MAX_PART), b"")
    except OSError as error:
        raise InputError(
            f"{path} cannot be read: {error.strerror}. Fix that, or have git ignore it."
        ) from None
