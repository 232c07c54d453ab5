"""Detect changes to a suite's files, and replace a file atomically unless it has changed since it was read."""

import copy
import fcntl
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from seatrial.core.base import digest_bytes
from seatrial.files.output import replacing
from seatrial.files.text import input_error, read_bytes
from seatrial.suites.case_files import Reading, matching_files

Stamp = tuple[int, int, int] | None
"""A file's inode, modification time and size, or None if it is missing."""


class ChangedMeanwhile(Exception):
    """Raised, with nothing written, when someone else changed a file first."""


class CannotWrite(Exception):
    """Raised when an edit cannot be made safely. The message says why."""


def stamp_of(file: Path | int) -> Stamp:
    try:
        found = os.stat(file)
    except OSError:
        return None
    return found.st_ino, found.st_mtime_ns, found.st_size


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold an exclusive lock on a folder, against other threads and processes."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


class SourceFile:
    """A file's content and encoding, as read before an edit."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._content = read_bytes(path)
        self.encoding = json.detect_encoding(self._content)
        self.text = self._content.decode(self.encoding, errors="replace")
        """The decoded content, with its line endings unchanged."""

    def replace_with(self, content: bytes) -> Stamp:
        """Replace the file atomically, and return its new stamp. Raises `ChangedMeanwhile`."""
        target = self.path.resolve()
        if not os.access(target, os.W_OK):
            raise input_error(self.path, None, "The file is read-only. Make it writable.")
        with replacing(target) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())  # Sync first, so that nothing slow follows the check below.
            if target.read_bytes() != self._content:
                raise ChangedMeanwhile
            return stamp_of(file.fileno())


class TrackedReading(Reading):
    """Record the state of each file that a suite is loaded from. `drafts` maps files to replacements to read."""

    def __init__(self, folder: Path, drafts: Mapping[Path, Path]) -> None:
        super().__init__(folder)
        self.stamps: dict[Path, Stamp] = {}
        self._drafts = drafts
        self._digests: dict[Path, str | None] = {}
        self._matches: dict[str, list[Path]] = {}

    def note(self, path: Path) -> Path:
        source = self._drafts.get(super().note(path), path)
        self.stamps[path], self._digests[path] = stamp_of(path), _digest_of(source)
        return source

    def with_content(self, path: Path, content: bytes) -> "TrackedReading":
        """Return a copy that expects a file to hold `content`."""
        other = copy.copy(self)
        other.stamps, other._digests = dict(self.stamps), self._digests | {path: digest_bytes(content)}
        return other

    def matching(self, pattern: str) -> list[Path]:
        return self._matches.setdefault(pattern, super().matching(pattern))

    def seems_current(self) -> bool:
        """Return whether the files' times and sizes are unchanged. This is quick, but can miss a change."""
        return all(stamp_of(path) == stamp for path, stamp in self.stamps.items()) and all(
            matching_files(pattern, self.folder, self.boundary) == paths
            for pattern, paths in self._matches.items()
        )

    def is_current(self) -> bool:
        """Return whether the files' contents are unchanged."""
        return self.seems_current() and all(_digest_of(path) == was for path, was in self._digests.items())


def _digest_of(path: Path) -> str | None:
    return digest_bytes(read_bytes(path)) if os.path.isfile(path) else None
