"""Writing a file whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from seatrial.files.text import refusal


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """The file takes its place when the block ends. Missing folders are made."""
    draft = path.parent / f".{path.name}.{secrets.token_hex(4)}.part"
    try:
        if path.exists() and not path.is_file():
            raise refusal(path, None, "This is not a regular file. Name a file.")
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                yield file
            with draft.open("ab") as written:  # A text wrapper may have closed the first handle.
                os.fsync(written.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise refusal(path, None, f"The file cannot be written: {error.strerror}.") from None
