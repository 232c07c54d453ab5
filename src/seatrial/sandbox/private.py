"""Folders of the host that only one slot's trials can read and write."""

import os
from contextlib import suppress
from pathlib import Path

from seatrial.core.base import Record
from seatrial.sandbox.guest.protocol import INSIDE as INSIDE
from seatrial.sandbox.guest.protocol import OVERLAY_PROBE, WORKSPACE

OPAQUE = "user.overlay.opaque"
"""The attribute of a folder in an overlay that replaces the one below it."""


class PrivateFolders(Record, frozen=True):
    """The harness fills a slot's folders before a trial, and reads them once its processes have ended."""

    root: Path
    """Holds a folder for each slot."""
    bases: Path
    """Holds the trees over which a workspace may be laid."""
    names: tuple[str, ...] = ()
    """The folders of each slot. The agent finds them under `$SEATRIAL_PRIVATE`."""
    links: dict[str, str] = {}
    """In the `namespace` and `container` sandboxes, the paths that lead to a file such as `database/shop.db`."""

    def new_slot(self) -> Path:
        """Make one slot's empty folders, and return the folder that holds them."""
        folder = self.root / os.urandom(4).hex()
        for name in self.names:
            (folder / name).mkdir(parents=True)
        return folder

    def ask_for_overlays(self) -> None:
        """Have the next `namespace` sandbox that starts try an overlay, by replacing a folder in one."""
        if WORKSPACE in self.names:
            (self.bases / OVERLAY_PROBE / OVERLAY_PROBE).mkdir(parents=True, exist_ok=True)
            (self.root / OVERLAY_PROBE / WORKSPACE).mkdir(parents=True, exist_ok=True)

    def overlays_work(self) -> bool:
        """Whether that left the mark by which changes are read. Not every file system can hold it."""
        with suppress(OSError):
            return os.getxattr(self.root / OVERLAY_PROBE / WORKSPACE / OVERLAY_PROBE, OPAQUE) == b"y"
        return False
