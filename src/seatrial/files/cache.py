"""Cache files and folders on disk. Each is created once, atomically, and removed after long disuse."""

import os
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

UNUSED_DAYS = 14


def cache_folder() -> Path:
    """Return the folder where bundles are unpacked and environments are built."""
    shared = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.environ.get("SEATRIAL_CACHE") or f"{shared}/seatrial").expanduser().resolve()


def make_once(path: Path, make: Callable[[Path], object]) -> Path:
    """Return `path`, calling `make` with a temporary path if it is missing. Safe across processes."""
    with suppress(FileNotFoundError):
        os.utime(path)
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    sweep(path.parent)
    with tempfile.TemporaryDirectory(prefix="unfinished-", dir=path.parent) as scratch:
        make(new := Path(scratch, path.name))
        try:
            new.rename(path)
        except OSError:
            if not path.exists():
                raise
    return path


def sweep(folder: Path) -> None:
    """Remove what has long gone unused. One process does so once a day."""
    _sweep(folder, day=int(time.time() // 86400))


@cache
def _sweep(folder: Path, day: int) -> None:
    for path in list(folder.iterdir()):
        with suppress(OSError):
            if path.stat().st_mtime < (day - UNUSED_DAYS) * 86400:
                # Moved aside first, so that nobody finds half of it.
                path.rename(Path(aside := tempfile.mkdtemp(prefix="unfinished-", dir=folder), path.name))
                shutil.rmtree(aside)
