"""Replace a user's file at once, in its own encoding, unless it has changed since it was read."""

import fcntl
import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from seatrial.files.text import read_bytes, refusal

Stamp = tuple[int, int, int] | None
"""Differs after a file is written or replaced. None for a missing one."""


def stamp_of(path: Path) -> Stamp:
    try:
        found = path.stat()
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
        """Gives the new stamp, or None if someone else wrote the file first, whose work then stays."""
        target = self.path.resolve()
        if not os.access(target, os.W_OK):
            raise refusal(self.path, None, "The file is read-only. Make it writable.")
        try:
            with tempfile.TemporaryDirectory(prefix=".seatrial-", dir=target.parent) as folder:
                draft = Path(folder, "draft")
                with draft.open("wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
                draft.chmod(target.stat().st_mode)
                stamp = stamp_of(draft)
                if target.read_bytes() != self._content:
                    return None
                draft.replace(target)
        except OSError as error:
            raise refusal(self.path, None, f"The file cannot be written: {error.strerror}.") from None
        return stamp
