"""Run git in a local project."""

import os
import subprocess
from pathlib import Path

from seatrial.files.project import require_local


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
