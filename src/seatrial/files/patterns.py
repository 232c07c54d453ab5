"""The files that a pattern such as `cases/**/*.yaml` names."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path


def find_files(pattern: str, folder: Path) -> list[Path]:
    try:
        return sorted(_matches(Path(pattern), folder), key=str) if Path(pattern).name else []
    except OSError:  # Such as a name too long for any file.
        return []


def _matches(pattern: Path, folder: Path) -> Iterator[Path]:
    """As a shell would: `**` follows no link, which could loop, and a wildcard matches no hidden name."""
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
