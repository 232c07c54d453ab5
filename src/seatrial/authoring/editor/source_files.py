"""Replace one of a suite's files atomically, unless it has changed since it was read."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from seatrial.files.output import replacing
from seatrial.files.text import input_error, read_bytes
from seatrial.suites.tracking import Stamp, stamp_of


class ChangedMeanwhile(Exception):
    """Raised, with nothing written, when someone else changed a file first."""


class CannotWrite(Exception):
    """Raised when an edit cannot be made safely. The message says why."""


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
        is_utf8 = self.encoding == "utf-8"
        self.utf8 = (
            self._content if is_utf8 else self._content.decode(self.encoding, errors="replace").encode()
        )
        """The content, with its line endings unchanged. As a `str`, it could take four times the memory."""

    def encoded(self, utf8: bytes) -> bytes:
        return utf8 if self.encoding == "utf-8" else utf8.decode().encode(self.encoding)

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
