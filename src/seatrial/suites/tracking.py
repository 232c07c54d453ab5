"""Detect changes to the files that a suite was loaded from."""

import copy
import hashlib
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from seatrial.core.base import digest_bytes
from seatrial.files.text import MAX_FILE_BYTES
from seatrial.suites.case_files import Reading, matching_files

Stamp = tuple[int, int, int] | None
"""A file's inode, modification time and size, or None if it is missing."""


def stamp_of(file: Path | int) -> Stamp:
    try:
        found = os.stat(file)
    except OSError:
        return None
    return found.st_ino, found.st_mtime_ns, found.st_size


class TrackedReading(Reading):
    """Record the state of each file that a suite is loaded from. `drafts` maps files to replacements to read."""

    def __init__(self, folder: Path, drafts: Mapping[Path, Path] = {}) -> None:
        super().__init__(folder)
        self.stamps: dict[Path, Stamp] = {}
        self._drafts = drafts
        self.digests: dict[Path, str | None] = {}
        self.matches: dict[str, list[Path]] = {}

    def note(self, path: Path) -> Path:
        source = self._drafts.get(super().note(path), path)
        self.stamps[path], self.digests[path] = stamp_of(path), _digest_of(source)
        return source

    def with_content(self, path: Path, content: bytes) -> "TrackedReading":
        """Return a copy that expects a file to hold `content`."""
        other = copy.copy(self)
        other.stamps, other.digests = dict(self.stamps), self.digests | {path: digest_bytes(content)}
        return other

    def matching(self, pattern: str) -> list[Path]:
        return self.matches.setdefault(pattern, super().matching(pattern))

    def seems_current(self) -> bool:
        """Return whether the files' times and sizes are unchanged. This is quick, but can miss a change."""
        return all(stamp_of(path) == stamp for path, stamp in self.stamps.items()) and all(
            matching_files(pattern, self.folder, self.boundary) == paths
            for pattern, paths in self.matches.items()
        )

    def is_current(self) -> bool:
        """Return whether the files' contents are unchanged."""
        return self.seems_current() and all(_digest_of(path) == was for path, was in self.digests.items())


def _digest_of(path: Path) -> str | None:
    """Like `digest_bytes`, without holding the file in memory. Reading it for its cases will report any problem."""
    with suppress(OSError, ValueError):
        if path.is_file() and path.stat().st_size <= MAX_FILE_BYTES:
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()[:24]
    return None
