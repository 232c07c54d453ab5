"""Check out another commit's agent to run on today's suite, following a suite file that has moved."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from seatrial.core.agent import Agent
from seatrial.core.base import Record
from seatrial.core.errors import InputError
from seatrial.core.matching.json_schema import without_descriptions
from seatrial.core.suite import Suite
from seatrial.core.tools import Tool
from seatrial.files.documents import read_document
from seatrial.files.project import lies_in
from seatrial.files.text import read_bytes
from seatrial.runner.agents.base import kind_of
from seatrial.runner.git.repository import git
from seatrial.runner.project import LocalProject, ProjectSource
from seatrial.suites.private import documents_in

if TYPE_CHECKING:
    from seatrial.store.store import Store


class Checkout(Record, frozen=True):
    """A copy of a repository's files at one commit."""

    commit: str
    repository: Path
    copy: Path
    """The repository's files at `commit`."""
    project: ProjectSource
    """Of the copy."""

    def copy_of(self, path: Path) -> Path:
        return self.copy / path.relative_to(self.repository) if path.is_relative_to(self.repository) else path

    def version_of(self, file: Path) -> Path:
        """Return where the commit has `file`. A link that has since taken its place is not followed."""
        copied = self.copy_of(file.parent.resolve() / file.name)
        if not copied.is_relative_to(self.copy):
            raise InputError(
                f"{file} is outside the repository, so no commit holds it. Name a committed file."
            )
        return copied

    def suite_file(self, today: Suite) -> Path | None:
        """Return the commit's file at the same path, or else its one suite with the same `name`."""
        if (path := self.version_of(Path(today.source.path))).is_file():
            return path
        named = [path for path, name in suites_in(self.copy) if name == today.name and today.source.path]
        named = list(filter(self._is_gone, named)) or named
        return named[0] if len(named) == 1 else None

    def suites_replaced_by(self, today: Suite) -> tuple[str, ...]:
        """List the files that `today` may have come from, for when `suite_file` finds none."""
        return tuple(
            path.relative_to(self.copy).as_posix()
            for path, name in suites_in(self.copy)
            if self._is_gone(path) or (name == today.name and today.source.path)
        )

    def _is_gone(self, suite_file: Path) -> bool:
        return suite_name(self.repository / suite_file.relative_to(self.copy)) is None

    def suite(self, today: Suite, store: "Store | Path | str | None" = None) -> Suite | None:
        """Load the commit's version of `today`, or return None if it has none."""
        path = self.suite_file(today)
        try:
            return self.project.load_suite(path, store) if path else None
        except InputError as error:
            problems = (str(each).replace(f"{self.copy}/", "") for each in error.problems)
            raise InputError(
                f"The suite does not load as commit {self.commit[:10]} has it:", *problems
            ) from None

    def import_paths(self, folder: Path, project: Path) -> tuple[Path, ...]:
        """Return the folders of the commit's packages, which must come before an installed copy of today's."""
        installed = (Path(entry).resolve() for entry in sys.path if entry)
        copies = map(self.copy_of, (folder, project, project / "src", *installed))
        return tuple(
            dict.fromkeys(path for path in copies if path.is_relative_to(self.copy) and path.is_dir())
        )


@contextmanager
def check_out(suite: Suite, commit: str) -> Iterator[Checkout]:
    """Copy a commit's files aside. The user's repository is not written to."""
    repository = Path((git(Path(suite.source.folder), "rev-parse", "--show-toplevel") or "").rstrip("\n"))
    with tempfile.TemporaryDirectory(prefix="seatrial-baseline-") as scratch:
        copy = Path(scratch).resolve() / "project"
        index = {"GIT_INDEX_FILE": f"{scratch}/index"}
        for step in (["read-tree", commit], ["checkout-index", "--all", f"--prefix={copy}/"]):
            if git(repository, *step, variables=index) is None:
                raise InputError(
                    f"git could not check out commit {commit} of {repository}. Fetch it in full."
                )
        (copy / ".git").mkdir(parents=True)  # Marks the top, up to which scorers' imports are looked for.
        yield Checkout(commit, repository.resolve(), copy, LocalProject(copy))


def suite_with_agent_of(checkout: Checkout, suite: Suite, store: "Store | Path | str | None" = None) -> Suite:
    """Return today's cases and mocks with the commit's agent: its entry, variables and tool descriptions."""
    if (then := checkout.suite(suite, store)) is None:
        return suite
    cases_then = {case.id: case.tools for case in then.cases}
    cases = tuple(
        replace(case, tools=_described_as(cases_then.get(case.id, {}), case.tools)) if case.tools else case
        for case in suite.cases
    )
    tools = _described_as(then.tools, suite.tools)
    folder = checkout.copy_of(Path(suite.source.folder))
    agent = then.agent and agent_seen_from(folder, then.agent, Path(then.source.folder))
    return replace(suite, agent=agent or suite.agent, env=then.env, tools=tools, cases=cases)


def require_agent_in(checkout: Checkout, suite: Suite, agent: Agent, folder: Path, project: Path) -> None:
    """Refuse an agent that the commit lacks, since today's would be compared with itself."""
    kind, commit = kind_of(agent), checkout.commit[:10]
    if kind.defined_by_suite and checkout.suite_file(suite) is None:
        raise InputError(f"Commit {commit} does not hold the suite's agent. Use --baseline.")
    paths = kind.code_locations(folder, checkout.import_paths(folder, project))
    copies = [path if path.is_relative_to(checkout.copy) else checkout.copy_of(path) for path in paths]
    if copies and not any(copied.is_relative_to(checkout.copy) and copied.exists() for copied in copies):
        raise InputError(f"Commit {commit} does not hold the agent {kind.entry()}. Use --baseline.")


def _described_as(then: dict[str, Tool], now: dict[str, Tool]) -> dict[str, Tool]:
    return {
        name: _with_descriptions(tool, then[name]) if name in then else tool for name, tool in now.items()
    }


def _with_descriptions(tool: Tool, then: Tool) -> Tool:
    same_parameters = without_descriptions(tool.parameters) == without_descriptions(then.parameters)
    return replace(
        tool, description=then.description, parameters=then.parameters if same_parameters else tool.parameters
    )


def suites_in(root: Path) -> Iterator[tuple[Path, str]]:
    """Yield each file that looks like a suite, with the suite's name."""
    for path in sorted(documents_in(root)):
        if lies_in(root, path) and (name := suite_name(path)):
            yield path, name


def suite_name(path: Path) -> str | None:
    """Return the name of the suite at `path`, or None if there is none."""
    with suppress(InputError, OSError):
        data = read_document(path).data if path.is_file() and b"cases" in read_bytes(path) else None
        if isinstance(data, dict) and "name" in data and "cases" in data:
            return str(data["name"])
    return None


def agent_seen_from(folder: Path, agent: Agent, written_in: Path) -> Agent:
    """Return the agent with its paths made relative to `folder`."""
    if folder == written_in:
        return agent

    def moved(name: str) -> str:
        is_path = name and not os.path.isabs(name) and os.path.exists(written_in / name)
        return os.path.join(os.path.relpath(written_in, folder), name) if is_path else name

    return kind_of(agent).with_paths(moved)
