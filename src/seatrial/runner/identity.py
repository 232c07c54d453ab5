"""Which version of which agent a run tested."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from seatrial.core.base import digest
from seatrial.core.run import AgentInfo
from seatrial.core.suite import Suite
from seatrial.files.project import bundle_root
from seatrial.runner.agents.base import kind_of
from seatrial.runner.git.repository import git
from seatrial.sandbox.config import SandboxConfig

_SOURCE_SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".go", ".j2", ".jinja", ".prompt")


def describe_agent(suite: Suite, place: SandboxConfig, variables: dict[str, str]) -> AgentInfo:
    agent, folder, project, hidden = place.agent, place.folder, place.project, place.hidden
    shown_tools = [suite.tools, *(case.tools for case in suite.cases if case.tools)]
    descriptions = {
        digest([name, tool.description, tool.parameters])
        for tools in shown_tools
        for name, tool in tools.items()
    }
    # The entry may lie outside the project, or be ignored by git.
    kind = kind_of(agent)
    entry_file = "".join(_object_id(folder / name) for name in kind.files())
    return AgentInfo(
        # Not the file's name: `--agent v2.py:run` must find the baseline that v1.py made.
        name=agent.name or suite.name,
        kind=agent.kind,
        version=agent.version,
        entry=kind.entry(),
        digest=digest([agent, _sources(project, hidden), entry_file, variables, sorted(descriptions)]),
    )


def _sources(project: Path, hidden: Sequence[Path]) -> dict[str, str]:
    """The git object id of each tracked file, and of untracked code and prompts.

    Other untracked files are left out, since a run's own redirected output is usually among them.
    """
    if bundle_root(project):  # It has no git, and holds only what the sender's git does not ignore.
        return {ascii(path): _object_id(project / path) for path in walk(project, hidden, ("__pycache__",))}
    staged = git(project, "ls-files", "-z", "--stage") or ""
    entries = (entry.split("\t", 1) for entry in staged.split("\0") if entry)
    ids = {path: facts.split()[1] for facts, path in entries}
    if ids:
        listing = git(project, "ls-files", "-z", "--modified", "--others", "--exclude-standard") or ""
        changed = listing.split("\0")
    else:
        changed = list(walk(project, hidden, skipped=(".", "node_modules", "__pycache__")))
    ids |= {path: _object_id(project / path) for path in changed if path in ids or _is_source(path)}
    private = tuple(f"{os.path.relpath(path, project)}/" for path in hidden)
    return {ascii(path): object_id for path, object_id in ids.items() if not f"{path}/".startswith(private)}


def walk(root: Path, hidden: Sequence[Path], skipped: tuple[str, ...]) -> Iterator[str]:
    """The files under `root`, but for hidden ones, virtual environments, and folders whose names start so."""
    private = set(map(str, hidden))
    for folder, folders, files in os.walk(root):
        if "pyvenv.cfg" in files or folder in private:
            folders.clear()
            continue
        folders[:] = [name for name in folders if not name.startswith(skipped)]
        paths = (os.path.join(folder, name) for name in files)
        yield from (os.path.relpath(path, root) for path in paths if path not in private)


def _is_source(path: str) -> bool:
    return path.endswith(_SOURCE_SUFFIXES) or "prompt" in path.lower()


def _object_id(path: Path) -> str:
    if not (path.is_file() and os.access(path, os.R_OK)):
        return ""
    content = path.read_bytes()
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()
