"""Copy and fingerprint a user's SQLite file, which another program may have open, without writing beside it."""

import hashlib
import os
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from seatrial.files.text import input_error, nearest_file

SIDE_FILES = ("-wal", "-shm", "-journal")
SIGNATURE = b"SQLite format 3\0"
_HEADER_SIZE = 100
_ATTEMPTS = 5


def copy_database(source: Path, target: Path) -> None:
    """Write the committed content of `source` to one new file. Raises `InputError`."""
    source = source.resolve()
    _check(source)
    try:
        for _ in range(_ATTEMPTS):
            if _copy_once(source, target):
                return
    except (OSError, sqlite3.Error) as error:
        raise input_error(source, None, f"This database cannot be copied: {error}.") from None
    raise input_error(source, None, "This database keeps changing. Stop the program that writes to it.")


def database_digest(source: Path) -> str:
    """Fingerprint a database, with the commits that are still in its write-ahead log."""
    source = source.resolve()
    _check(source)
    if not any(_size(f"{source}{suffix}") for suffix in ("-wal", "-journal")):
        return file_digest(source)
    with tempfile.TemporaryDirectory(prefix="seatrial-") as folder:
        copy_database(source, copy := Path(folder, "copy.db"))
        return file_digest(copy)


def file_digest(path: Path) -> str:
    """Leave out the header's counters and SQLite's version, which change though the data does not."""
    with path.open("rb") as file:
        header = file.read(_HEADER_SIZE)
        return hashlib.file_digest(file, lambda: hashlib.sha256(header[52:72])).hexdigest()[:24]


def marks(source: Path) -> list[tuple[int, int] | None]:
    """Return what changes when the database is written to."""
    paths = (f"{source}{suffix}" for suffix in ("", "-wal", "-journal"))
    return [(_size(path), os.stat(path).st_mtime_ns) if _size(path) else None for path in paths]


def _copy_once(source: Path, target: Path) -> bool:
    for suffix in ("", *SIDE_FILES):
        Path(f"{target}{suffix}").unlink(missing_ok=True)
    if os.path.exists(f"{source}-shm") or _size(f"{source}-journal"):  # In use, so SQLite's locks are needed.
        with (
            closing(sqlite3.connect(f"{source.as_uri()}?mode=ro", uri=True, timeout=30)) as original,
            closing(sqlite3.connect(target)) as copy,
        ):
            original.executescript(
                "BEGIN; SELECT count(*) FROM sqlite_master"
            )  # `backup` would wait forever.
            original.backup(copy)
        return True
    # Opening a database in WAL mode, even to read it, would leave two files beside it.
    before = marks(source)
    shutil.copyfile(source, target)
    if before[1]:
        shutil.copyfile(f"{source}-wal", f"{target}-wal")
        with closing(sqlite3.connect(target)) as copy:
            copy.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return marks(source) == before and not before[2]


def _check(path: Path) -> None:
    if not path.is_file():
        raise input_error(None, None, f"There is no file {str(path)!r}.{nearest_file(path)}")
    with path.open("rb") as file:
        start = file.read(_HEADER_SIZE)
    if not start.startswith(SIGNATURE):
        fix = "Name a SQLite file, a PostgreSQL dump that ends in .sql, or a $VARIABLE with a PostgreSQL URL."
        if start.startswith(b"version https://git-lfs"):
            fix = "Run `git lfs pull`."
        raise input_error(
            path, None, f"This is not a SQLite database{'' if start else ': it is empty'}. {fix}"
        )


def _size(path: str) -> int:
    try:
        return os.stat(path).st_size
    except FileNotFoundError:
        return 0
