"""Ask git about the commits and files of a local project."""

import os
import shlex
import shutil
from pathlib import Path

from seatrial.core.errors import InputError
from seatrial.files.git import git as git


def require_trusted_owner(folder: Path) -> None:
    """Raise `InputError` if git refuses the repository for belonging to another user, as in a container job."""
    # Trust is lent only to find the folder's name. This command runs nothing that the repository configures.
    if git(folder, "rev-parse", "--show-toplevel") is None and (
        top := git(folder, "-c", "safe.directory=*", "rev-parse", "--show-toplevel")
    ):
        raise InputError(
            f"git refuses the repository at {top.strip()} for its dubious ownership: it belongs to another user. "
            f"If you trust it, first run: git config --global --add safe.directory {shlex.quote(top.strip())}"
        )


def listed(folder: Path, *args: str) -> list[Path]:
    """Return the paths that a command with `-z` lists."""
    return [folder / name for name in (git(folder, *args) or "").split("\0") if name]


def changed_since(top: Path, commit: str, scratch: Path) -> list[Path]:
    """List the tracked files that differ from a commit. `git diff` would refresh the index, so it gets a copy."""
    own, copy = top / (git(top, "rev-parse", "--git-path", "index") or "").rstrip("\n"), scratch / "index"
    copy.unlink(missing_ok=True)
    if own.is_file():
        shutil.copy2(own, copy)
    diff = ("diff", "--name-only", "--no-renames", "--ignore-submodules", "-z", commit, "--")
    names = git(top, *diff, variables={"GIT_INDEX_FILE": str(copy)}) or ""
    return [top / name for name in names.split("\0") if name]


def submodules_in(folder: Path, commit: str) -> dict[str, str]:
    """Return the commit that each submodule under `folder` is pinned to, by its path from there."""
    entries = (each.partition("\t") for each in (git(folder, "ls-tree", "-rz", commit) or "").split("\0"))
    return {name: facts.split()[2] for facts, _, name in entries if facts.startswith("160000 ")}


def holds_commit(submodule: Path, commit: str) -> bool:
    return os.path.lexists(submodule / ".git") and git(submodule, "cat-file", "-e", commit) is not None


def commit_named(folder: Path, reference: str) -> str:
    commit = git(folder, "rev-parse", "--verify", "--end-of-options", f"{reference}^{{commit}}")
    if commit is None:
        require_trusted_owner(folder)
        raise InputError(
            f"{reference!r} names no commit of a git repository at {folder}. "
            "Commit the agent first. In CI, fetch it first: a shallow clone has only the newest commit."
        )
    return commit.strip()


def head_commit(folder: Path) -> tuple[str | None, bool]:
    """Return the commit that is checked out, and whether tracked files differ from it."""
    status = git(
        folder, "--no-optional-locks", "status", "--porcelain=v2", "--branch", "--untracked-files=no"
    )
    lines = (status or "").splitlines()
    commit = lines[0].removeprefix("# branch.oid ") if lines else None
    return None if commit == "(initial)" else commit, any(not line.startswith("#") for line in lines)
