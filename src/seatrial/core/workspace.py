"""Workspaces: the files that a trial may edit, the checks of them, and what the trace keeps of them."""

import re
from functools import lru_cache
from typing import ClassVar, Literal

from msgspec.structs import replace

from seatrial.core.base import Name, Positive, Record, Spec, digest
from seatrial.core.matching.text import compile_regex
from seatrial.core.text import counted

_CACHES = frozenset(
    ["__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".coverage"]
)
NO_ROOM = "no room for its diff"
_STATE_OF_GIT = ("HEAD", "config", "hooks", "packed-refs", "refs")


class Workspace(Spec, frozen=True):
    """Files of which each trial gets a private, writable copy as its working directory."""

    shorthand: ClassVar[str] = "path"

    path: Name = "."
    """A folder, relative to the suite file."""
    ref: Name | None = None
    """A git commit, tag or branch. The folder is taken as it is there, and is made a repository of one commit."""

    @property
    def key(self) -> str:
        """The name of its content's digest in `Source.digests`."""
        return f"workspace {self.path}" + (f" at {self.ref}" if self.ref else "")


class FileCheck(Spec, frozen=True):
    """What one file of the workspace must hold when the agent ends. Empty, the file must exist."""

    contains: tuple[Name, ...] = ()
    """Text that must be in the file, exactly as written."""
    excludes: tuple[Name, ...] = ()
    """Text that must not be in the file."""
    regex: tuple[Name, ...] = ()
    """Regular expressions that must each match somewhere in the file."""
    equals: str | None = None
    """The whole text, apart from white space at its end."""
    absent: bool = False
    """True if there must be no such file or folder."""

    def __post_init__(self) -> None:
        for pattern in self.regex:
            compile_regex(pattern)
        if self.absent and self.reads_text:
            raise ValueError("a file that is `absent` has no text to check. Remove one or the other")

    @property
    def reads_text(self) -> bool:
        return bool(self.contains or self.excludes or self.regex or self.equals is not None)


class Verify(Spec, frozen=True):
    """A command that is run in the workspace, confined, after the agent has ended. It must exit with 0."""

    shorthand: ClassVar[str] = "command"

    command: tuple[str, ...]
    """The program and its arguments, such as `[pytest, -q]`."""
    add: Name | None = None
    """A folder of hidden tests, relative to the suite file. Its files are laid over the workspace first."""
    timeout: Positive | None = None
    """The seconds after which the command is stopped and the check fails. Unset, the trial's timeout."""
    keep: tuple[Name, ...] = ()
    """Globs of tests and test settings whose changes by the agent are kept. All others are undone first."""
    env: dict[str, str] = {}
    """Environment variables for the command. It does not get the agent's."""

    def __post_init__(self) -> None:
        if not (self.command and self.command[0]):
            raise ValueError("give the `command` to run, such as [pytest, -q]")
        if len(self.command) == 1 and re.match(r"[^/\s]+\s|\S+\s+-", self.command[0]):
            raise ValueError(f"write the command as a list of words: [{', '.join(self.command[0].split())}]")
        for pattern in self.keep:
            validate_glob(pattern)

    @property
    def key(self) -> str:
        """The name of the digest of `add` in `Source.digests`."""
        return f"hidden tests {self.add}"

    def digest(self, digests: dict[str, str]) -> str:
        """Cover the command and the content of the hidden tests, given `Source.digests`."""
        return digest(replace(self, add=self.add and digests[self.key]))


class FileChange(Record, frozen=True):
    """A file that the agent added, modified or deleted."""

    path: str
    kind: Literal["added", "modified", "deleted"]
    diff: str = ""
    """The hunks of a unified diff."""
    note: str = ""
    """What the diff does not show, such as `binary`."""
    aliases: tuple[str, ...] = ()
    """The paths that lead to it through one of the workspace's symbolic links."""

    def is_under(self, glob: str) -> bool:
        return any(matches(glob, each) for each in (self.path, *self.aliases))

    @property
    def summary(self) -> str:
        return f"{self.kind} {self.path}" + (f" ({self.note})" if self.note else "")


class FileState(Record, frozen=True):
    """What was at one path when the agent ended."""

    kind: Literal["text", "binary", "large", "link", "folder", "special", "absent"]
    text: str = ""
    """A file's text, or a link's target. It is empty for a path that leads through a link."""


class WorkspaceRecord(Record, frozen=True):
    """What the agent did to its workspace, read from outside the sandbox."""

    changes: tuple[FileChange, ...] = ()
    omitted: int = 0
    """How many further changes there were."""
    searched: tuple[str, ...] = ()
    """If changes were omitted, the globs for which at least one change is listed, if there was any."""
    files: dict[str, FileState] = {}
    """The files that the case's `files` named, and as many of the changed ones as fit."""
    doubt: str = ""
    """Why the workspace could not be read in full."""

    @property
    def unshown(self) -> str:
        """Say what is missing from `changes`, if anything is."""
        if self.doubt:
            return f"the changes are not all known: {self.doubt}"
        count = self.omitted + sum(each.note == NO_ROOM for each in self.changes)
        return f"the trace had no room for {counted(count, 'diff')}" if count else ""


class Verification(Record, frozen=True):
    """The result of a case's `verify`."""

    status: Literal["passed", "failed", "errored"]
    reason: str = ""
    exit_code: int | None = None
    output: str = ""
    """The start and the end of what the command printed."""
    duration_ms: float = 0
    undone: tuple[str, ...] = ()
    """The agent's changes that were undone before the command ran."""
    rewards: dict[str, float] = {}
    """Named numbers that the verifier reported."""
    digest: str = ""
    """Covers the command and the hidden tests. Once they change, this result is no evidence."""

    @property
    def report(self) -> str:
        """What was undone, then what the command printed."""
        undone = f"Undone first: {', '.join(self.undone)}\n" if self.undone else ""
        return (undone + self.output).rstrip() or self.reason


def validate_path(path: str) -> None:
    """Raise `ValueError` unless `path` can name one thing inside a workspace."""
    if "*" in path or "?" in path:
        raise ValueError(
            f"`files` takes paths, and {path!r} is a glob. To forbid such files, write `unchanged: ['+{path}']`"
        )
    _require_relative(path, path)


def validate_glob(glob: str) -> None:
    if glob.startswith("!"):
        raise ValueError(f"{glob!r} would not make an exception. Remove it, and list what the rest covers")
    _require_relative(bare(glob), glob)


def _require_relative(path: str, written: str) -> None:
    parts = path.removesuffix("/").split("/")
    if "\\" in path or "\0" in path or not {"", ".", ".."}.isdisjoint(parts):
        raise ValueError(
            f"{written!r} can never match. Write a path from the top of the workspace, with forward slashes and "
            "no `.` or `..`, such as tests/test_tax.py"
        )


def bare(glob: str) -> str:
    """Drop the marks at its start: `+` for files that do not exist yet, and `/` for the top of the workspace."""
    return glob.removeprefix("+").removeprefix("/")


def is_incidental(path: str) -> bool:
    """Whether tools write `path` merely by being run: a cache, or git's index and objects."""
    parts = path.split("/")
    if ".git" in parts[:-1] and parts[parts.index(".git") + 1] not in _STATE_OF_GIT:
        return True
    return not _CACHES.isdisjoint(parts)


def matches(glob: str, path: str) -> bool:
    """Whether `glob` names `path` or a folder that holds it.

    `*` and `?` stay in one name, and `**` spans folders. A lone name with a wildcard matches at any depth.
    """
    return _compiled(glob).match(f"{path}/") is not None


@lru_cache(maxsize=1024)
def _compiled(glob: str) -> re.Pattern[str]:
    names = bare(glob).removesuffix("/").split("/")
    if re.fullmatch(r"[^/]*[*?][^/]*/?", glob):
        names.insert(0, "**")
    parts = ["(?:[^/]+/)*" if name == "**" else f"{_name_pattern(name)}/" for name in names]
    if names[-1] == "**":
        parts[-1] = "[^/]+/"
    return re.compile("".join(parts))


def _name_pattern(name: str) -> str:
    wildcards = {"*": "[^/]*", "?": "[^/]"}
    return "".join(wildcards.get(each) or re.escape(each) for each in re.sub(r"\*+", "*", name))
