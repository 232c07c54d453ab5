"""Notice that a file has changed since a suite was read from it."""

import os
from collections.abc import Mapping
from pathlib import Path

from seatrial.authoring.editor.rewriting import Stamp, stamp_of
from seatrial.core.base import digest_bytes
from seatrial.files.text import read_bytes
from seatrial.suites.case_files import Reading, matching_files


class WatchedReading(Reading):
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
