"""Run git in a local project."""

import os
import subprocess
from pathlib import Path

from seatrial.files.project import require_local

COPY_OF = ".git/seatrial-copy-of"
"""In a temporary copy of one commit's files, this holds the path of the repository, which has the history."""


def in_repository(path: Path) -> Path:
    """Return the same place in the repository if `path` is in such a copy, and otherwise `path`."""
    for top in (path, *path.parents):
        if os.path.isfile(top / COPY_OF):
            require_local(top)
            return Path(os.fsdecode((top / COPY_OF).read_bytes()), path.relative_to(top))
    return path


def git(folder: Path, *args: str, variables: dict[str, str] | None = None) -> str | None:
    """Return the command's output, or None if it fails, as it does outside a repository or without git."""
    require_local(folder)  # Submitted files could pose as a repository, whose config names programs to run.
    try:
        done = subprocess.run(
            ["git", *args],
            cwd=folder,
            env=os.environ | (variables or {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
    except FileNotFoundError:
        return None
    return os.fsdecode(done.stdout) if done.returncode == 0 else None
