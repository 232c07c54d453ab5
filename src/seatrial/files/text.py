"""Turning a user's file into text, within the stated limits."""

import json
import os
from pathlib import Path

from seatrial.core.errors import InputError, Problem, did_you_mean

MAX_FILE_BYTES = 256 * 2**20
MAX_DEPTH = 100
MAX_PROBLEMS = 20
TOO_DEEP = f"Values are nested more than {MAX_DEPTH} levels deep. Flatten them."


def refusal(path: Path | None, line: int | None, message: str) -> InputError:
    return InputError(Problem(message, str(path) if path else None, line))


def capped(problems: list[Problem]) -> InputError:
    """One error for all the problems, or for the first ones where there are too many to read."""
    if len(problems) > MAX_PROBLEMS:
        return InputError(*problems[:MAX_PROBLEMS], f"Only the first {MAX_PROBLEMS} problems are shown.")
    return InputError(*problems)


def check_size(path: Path, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise refusal(path, None, f"The file holds over {MAX_FILE_BYTES // 2**20} MB. Split it.")


def nearest_file(missing: Path) -> str:
    return did_you_mean(missing.name, os.listdir(missing.parent) if os.path.isdir(missing.parent) else ())


def read_bytes(path: Path) -> bytes:
    try:
        check_size(path, path.stat().st_size)
        with path.open("rb") as file:
            # A pipe or a device has no size to ask for.
            content = file.read() if path.is_file() else file.read(MAX_FILE_BYTES + 1)
    except FileNotFoundError:
        raise refusal(path, None, f"There is no such file.{nearest_file(path)}") from None
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise refusal(path, None, f"The file cannot be read: {reason}.") from None
    check_size(path, len(content))
    return content


def read_text(path: Path) -> str:
    """The text of a Unicode file, with every line ending as a line feed."""
    content = read_bytes(path)
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        message = 'This is not UTF-8 text. Save the file as UTF-8 (in Excel, as "CSV UTF-8").'
        raise refusal(path, line, message) from None
    return text.replace("\r\n", "\n").replace("\r", "\n")
