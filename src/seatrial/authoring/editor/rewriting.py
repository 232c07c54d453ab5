"""Replace a user's file at once, in its own encoding, unless it has changed since it was read."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from seatrial.files.output import replacing
from seatrial.files.text import input_error, read_bytes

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
