"""Write users' files atomically, without overwriting work by accident."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from seatrial.files.text import input_error


@contextmanager
def replacing(path: Path, *, synced: bool = True) -> Iterator[BinaryIO]:
    """Write a file atomically, keeping the old one's permissions. Missing folders are created.

    Unless it is `synced`, a power cut may leave it damaged.
    """
    draft = path.parent / f".{path.name}.{secrets.token_hex(4)}.part"
    try:
        if path.exists() and not path.is_file():
            raise input_error(path, None, "This is not a regular file. Name a file.")
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file, open(os.dup(file.fileno()), "wb") as writer:
                if path.exists():
                    shutil.copymode(path, draft)
                yield writer  # A handle of its own, which a text wrapper may close.
                writer.close()
                if synced:
                    os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise input_error(path, None, f"The file cannot be written: {error.strerror}.") from None


def write_new(path: Path, content: bytes) -> None:
    """Write a new file. Raises `InputError` if the path exists, since it may hold somebody's work."""
    require_free(path)
    with replacing(path) as file:
        file.write(content)
        path.touch(exist_ok=False)  # Of two writers at once, one fails here.


def require_free(path: Path) -> None:
    if os.path.lexists(path):
        message = "This file exists and may hold labels or edits, so it is left alone. Choose another name."
        raise input_error(path, None, message)
