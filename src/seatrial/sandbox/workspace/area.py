"""Keep one slot's workspace: make it equal to a base, and find how a trial left it different."""

import os
import stat
from bisect import bisect_left
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from seatrial.sandbox.guest.protocol import BASE, WORKSPACE
from seatrial.sandbox.private import OPAQUE
from seatrial.sandbox.workspace.folder import MAX_DEPTH, Folder

_ENTRIES_A_MEGABYTE = 256
_CHUNK = 1 << 16


class Base:
    """The files that trials start from. Nothing writes to them."""

    def __init__(self, path: Path) -> None:
        self.folder = Folder(path)
        self.entries = dict(self.folder.walk())
        self.size = sum(each.st_size for each in self.entries.values())
        self._sorted = sorted(self.entries)
        self._links: dict[str, list[str]] = {}
        """By target, the links that lead to something in the base."""
        top = os.path.realpath(path)
        for name, status in self.entries.items():
            if stat.S_ISLNK(status.st_mode):
                self._links.setdefault(os.path.relpath(os.path.realpath(path / name), top), []).append(name)

    def aliases(self, name: str) -> list[str]:
        """List the paths that lead to `name` through one link."""
        found, above = list[str](), name
        while above and self._links:
            found += (link + name.removeprefix(above) for link in self._links.get(above, ()))
            above = os.path.dirname(above)
        return found

    def under(self, folder: str) -> list[str]:
        """List all that a folder holds, at any depth."""
        start, end = (bisect_left(self._sorted, folder + each) for each in "/0")  # "0" follows "/".
        return self._sorted[start:end]


class Changes(NamedTuple):
    """How a workspace differs from its base."""

    written: dict[str, os.stat_result]
    """The entries that are new or different, each folder before its content."""
    removed: set[str]
    excess: str = ""
    """The limit that the agent passed."""
    is_whole: bool = True


class Area:
    """With `overlays`, its folder holds only what was changed. Otherwise it is a whole copy."""

    def __init__(self, private: Path, overlays: bool) -> None:
        self.folder = Folder(private / WORKSPACE)
        self.base: Base | None = None
        self._link = private / BASE if overlays else None
        self._stamps: dict[str, tuple[int, ...]] = {}
        self._dirty: list[str] | None = None
        """What to restore in a copy, or None if that is not known."""

    @property
    def size_at_start(self) -> int:
        return self.base.size if self.base and not self._link else 0

    def reset(self, base: Base) -> None:
        """Undo the last trial. This takes time for what it changed, and not for what the base holds."""
        dirty, self._dirty = self._dirty if base is self.base else None, None
        if self._link or dirty is None:
            self.folder.empty()
            self._stamps = {}
        if not self._link:
            self._restore(base, list(base.entries) if dirty is None else dirty)
        elif base is not self.base:
            self._link.unlink(missing_ok=True)
            self._link.symlink_to(base.folder.path.name)
        self.folder.path.chmod(0o755)
        self.base = base

    def _restore(self, base: Base, names: list[str]) -> None:
        for name in sorted(names):
            if name not in base.entries:
                self.folder.remove(name)
                continue
            self.folder.copy(name, base.folder, name)
            if stat.S_ISDIR(base.entries[name].st_mode):
                with self.folder.parent_of(f"{name}/") as (folder, _):
                    os.fchmod(folder, 0o755)
            self._stamps[name] = _stamp(self.folder.status(name))

    def remove(self, name: str) -> None:
        """Remove an entry before a trial, with all that it holds."""
        self.folder.remove(name)
        if self._link:
            with self.folder.parent_of(name, make=True) as (parent, last):
                os.mknod(last, stat.S_IFCHR, 0, dir_fd=parent)  # An overlay's mark of a deleted entry.

    def changes(self, most_mb: int) -> Changes:
        """Compare with the base. Call it only when no process of the trial is left."""
        assert self.base
        found, excess = dict[str, os.stat_result](), ""
        most = most_mb * _ENTRIES_A_MEGABYTE
        try:
            for name, status in self.folder.walk():
                found[name] = status
                if len(found) > most + len(self._stamps):
                    excess = f"made more than {most:,} files in its workspace (limits.scratch_mb)"
                    break
        except RecursionError:
            excess = f"nested folders more than {MAX_DEPTH} deep in its workspace"
        is_whole = not excess
        if self._link:
            touched = {name: status for name, status in found.items() if not stat.S_ISCHR(status.st_mode)}
            removed = self._covered(self.base, found) - touched.keys()
        else:
            touched = {name: each for name, each in found.items() if _stamp(each) != self._stamps.get(name)}
            removed = self.base.entries.keys() - found.keys() if is_whole else set()
            self._dirty = [*touched, *removed] if is_whole else None
        written = {name: status for name, status in touched.items() if self._differs(self.base, name, status)}
        if sum(each.st_size for each in written.values() if stat.S_ISREG(each.st_mode)) > most_mb << 20:
            excess = too_much(most_mb)
        return Changes(written, removed, excess, is_whole)

    def _covered(self, base: Base, found: dict[str, os.stat_result]) -> set[str]:
        """List the entries of the base that the overlay no longer shows."""
        covered = set[str]()
        for name in found.keys() & base.entries.keys():
            if not stat.S_ISDIR(found[name].st_mode) or self._replaces_folder(name):
                covered.update([name, *base.under(name)])
        return covered

    def _replaces_folder(self, name: str) -> bool:
        with self.folder.parent_of(f"{name}/") as (folder, _):
            return OPAQUE in os.listxattr(folder) and os.getxattr(folder, OPAQUE) == b"y"

    def _differs(self, base: Base, name: str, now: os.stat_result) -> bool:
        before = base.entries.get(name)
        if before is None or stat.S_IFMT(before.st_mode) != stat.S_IFMT(now.st_mode):
            return True
        if stat.S_ISLNK(now.st_mode):
            return base.folder.link_target(name) != self.folder.link_target(name)
        if stat.S_ISDIR(now.st_mode):
            return False
        if before.st_size != now.st_size or (before.st_mode ^ now.st_mode) & stat.S_IXUSR:
            return True
        with base.folder.open(name) as old, self.folder.open(name) as new:
            while chunk := old.read(_CHUNK):
                if chunk != new.read(_CHUNK):
                    return True
        return False

    def size_now(self) -> int:
        """Estimate the space in use while a trial runs. Unlike `changes`, this alters no permissions."""
        size = 0
        with suppress(OSError, RecursionError):
            for _, _, names, folder in os.fwalk(self.folder.path):
                for name in names:
                    with suppress(OSError):
                        size += os.stat(name, dir_fd=folder, follow_symlinks=False).st_size
        return size


def too_much(most_mb: int) -> str:
    return f"wrote more than {most_mb} MB to its workspace (limits.scratch_mb)"


def _stamp(status: os.stat_result | None) -> tuple[int, ...]:
    """A copy keeps its original's time, so a write changes the stamp however coarse the clock is."""
    if status is None or stat.S_ISDIR(status.st_mode):
        return (status.st_mode if status else 0,)
    return status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
