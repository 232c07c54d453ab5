"""Replace a user's file at once, in its own encoding, unless it has changed since it was read."""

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
"""Differs after a file is written or replaced. None for a missing one."""


class ChangedMeanwhile(Exception):
    """Someone else wrote a file first, and their work stays."""


def stamp_of(file: Path | int) -> Stamp:
    try:
        found = os.stat(file)
    except OSError:
        return None
    return found.st_ino, found.st_mtime_ns, found.st_size


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Holds off other threads and processes that lock this folder."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


class Original:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._content = read_bytes(path)
        self.encoding = json.detect_encoding(self._content)
        self.text = self._content.decode(self.encoding, errors="replace")
        """With its own line ends."""

    def replace_with(self, content: bytes) -> Stamp:
        """Gives the new file's stamp. Raises `ChangedMeanwhile`."""
        target = self.path.resolve()
        if not os.access(target, os.W_OK):
            raise input_error(self.path, None, "The file is read-only. Make it writable.")
        with replacing(target) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())  # Now, so that the look below is the last slow step.
            if target.read_bytes() != self._content:
                raise ChangedMeanwhile
            return stamp_of(file.fileno())


class TrackedReading(Reading):
    """`drafts` are read in place of the files that they stand for."""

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

    def matching(self, pattern: str) -> list[Path]:
        return self._matches.setdefault(pattern, super().matching(pattern))

    def seems_current(self) -> bool:
        """By each file's time and size, which is quick and can miss a change."""
        return all(stamp_of(path) == stamp for path, stamp in self.stamps.items()) and all(
            matching_files(pattern, self.folder, self.boundary) == paths
            for pattern, paths in self._matches.items()
        )

    def is_current(self) -> bool:
        return self.seems_current() and all(_digest_of(path) == was for path, was in self._digests.items())


def _digest_of(path: Path) -> str | None:
    return digest_bytes(read_bytes(path)) if os.path.isfile(path) else None
