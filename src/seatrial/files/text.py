"""Find users' files and read them as text, within size limits."""

import gzip
import io
import json
import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TypeVar

from seatrial.core.errors import InputError, Problem, did_you_mean

T = TypeVar("T")
U = TypeVar("U")

MAX_FILE_BYTES = 256 * 2**20
MAX_DEPTH = 100
MAX_PROBLEMS = 20
TOO_DEEP = f"Values are nested more than {MAX_DEPTH} levels deep. Flatten them."
Place = tuple[str | int, ...]
"""The keys and list positions that lead to a value."""


def input_error(path: Path | None, line: int | None, message: str) -> InputError:
    return InputError(Problem(message, str(path) if path else None, line))


def capped(problems: list[Problem]) -> InputError:
    """Combine problems into one error, keeping only the first `MAX_PROBLEMS`."""
    if len(problems) > MAX_PROBLEMS:
        return InputError(*problems[:MAX_PROBLEMS], f"Only the first {MAX_PROBLEMS} problems are shown.")
    return InputError(*problems)


def map_collecting_errors(make: Callable[[T], U], items: Iterable[T]) -> list[U]:
    """Apply `make` to each item. Continue after an `InputError`, and raise all the problems together."""
    made: list[U] = []
    problems: list[Problem] = []
    for item in items:
        try:
            made.append(make(item))
        except InputError as error:
            problems += error.problems
            if len(problems) > MAX_PROBLEMS:
                break
    if problems:
        raise capped(problems)
    return made


def check_size(path: Path, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise input_error(path, None, f"The file holds over {MAX_FILE_BYTES // 2**20} MB. Split it.")


def nearest_file(missing: Path) -> str:
    """Return a "Did you mean" hint for a missing file."""
    return did_you_mean(missing.name, os.listdir(missing.parent) if os.path.isdir(missing.parent) else ())


def read_bytes(path: Path) -> bytes:
    with _opened(path) as file:
        # A pipe, a device or a compressed file has no size to ask for.
        content = file.read() if path.is_file() and path.suffix != ".gz" else file.read(MAX_FILE_BYTES + 1)
    check_size(path, len(content))
    return content


def read_text(path: Path) -> str:
    """Return the text of a Unicode file, with line endings converted to line feeds."""
    content = read_bytes(path)
    try:
        return content.decode(json.detect_encoding(content)).replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        raise _not_unicode(path, error) from None


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Stream the lines that are not blank, each with its number."""
    with _opened(path) as file, io.TextIOWrapper(file, json.detect_encoding(file.peek(4)[:4])) as text:
        number = size = 0
        try:
            while line := text.readline(MAX_FILE_BYTES + 1):
                number, size = number + 1, size + len(line)
                check_size(path, size)
                if not line.isspace():
                    yield number, line
        except UnicodeDecodeError as error:
            raise _not_unicode(path, error, lines_before=number) from None


@contextmanager
def _opened(path: Path) -> Iterator[io.BufferedReader]:
    try:
        check_size(path, path.stat().st_size)
        with path.open("rb") as file:
            yield io.BufferedReader(gzip.GzipFile(fileobj=file)) if path.suffix == ".gz" else file
    except FileNotFoundError:
        raise input_error(path, None, f"There is no such file.{nearest_file(path)}") from None
    except (OSError, ValueError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise input_error(path, None, f"The file cannot be read: {reason}.") from None


def _not_unicode(path: Path, error: UnicodeDecodeError, lines_before: int = 0) -> InputError:
    line = lines_before + error.object.count(b"\n", 0, error.start) + 1
    return input_error(
        path, line, 'This is not UTF-8 text. Save the file as UTF-8 (in Excel, as "CSV UTF-8").'
    )


def find_files(pattern: str, folder: Path) -> list[Path]:
    """Return the sorted paths that match a glob such as `cases/**/*.yaml`."""
    try:
        return sorted(_matches(Path(pattern), folder), key=str) if Path(pattern).name else []
    except OSError:  # Such as a name too long for any file.
        return []


def _matches(pattern: Path, folder: Path) -> Iterator[Path]:
    """Match as a shell would: `**` follows no link, which could loop, and wildcards skip hidden names."""
    start = folder / pattern.anchor
    parts = [
        part if part == "**" else re.sub(r"\*+", "*", part)
        for part in pattern.relative_to(pattern.anchor).parts
    ]
    dotted = [part for part in parts if part.startswith(".")]
    for path in start.glob("/".join(parts + ["*"] * (parts[-1] == "**"))):
        hidden = (name for name in path.relative_to(start).parts if name.startswith("."))
        if all(any(fnmatchcase(name, part) for part in dotted) for name in hidden):
            yield path
