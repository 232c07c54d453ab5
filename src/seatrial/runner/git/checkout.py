"""Check out another commit's agent to run on today's suite, following a suite file that has moved."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from seatrial.core.agent import SCRIPT_SUFFIXES, Agent
from seatrial.core.base import Record
from seatrial.core.errors import InputError
from seatrial.core.matching.json_schema import without_descriptions
from seatrial.core.suite import Suite
from seatrial.core.tools import Tool
from seatrial.files.documents import read_document
from seatrial.files.git import COPY_OF
from seatrial.files.project import find_project, lies_in
from seatrial.files.text import read_bytes
from seatrial.runner.agents.base import kind_of
from seatrial.runner.git.repository import changed_since, git, holds_commit, submodules_in
from seatrial.runner.git.untracked import Lender, ignored_in, named_in, untracked_data_in
from seatrial.runner.project import LocalProject, ProjectSource
from seatrial.suites.private import documents_in

if TYPE_CHECKING:
    from seatrial.store.store import Store

_CODE_FILES = (".py", *SCRIPT_SUFFIXES)


class Checkout(Record, frozen=True):
    """A copy of a repository's files at one commit."""

    commit: str
    repository: Path
    copy: Path
    """The repository's files at `commit`."""
    project: ProjectSource
    """Of the copy."""
    changed: tuple[Path, ...] = ()
    """The working copy's files that differ from the commit's. The next three are its paths too."""
    lent: tuple[Path, ...] = ()
    """What no commit holds, and the copy was given."""
    linked: tuple[Path, ...] = ()
    """The parts of that which were too large to copy."""
    untracked: tuple[Path, ...] = ()
    """The parts that git does not ignore, and so may belong to the change."""
    missing_submodules: tuple[str, ...] = ()
    """Those that may have changed, and could not be checked out."""

    def holds(self, copied: Path) -> bool:
        """Return whether a path in the copy is the commit's own."""
        if not (copied.is_relative_to(self.copy) and copied.exists()):
            return False
        original = self.repository / copied.relative_to(self.copy)
        return {original, *original.parents}.isdisjoint(self.lent)

    def _suites(self) -> Iterator[tuple[Path, str]]:
        return ((path, name) for path, name in suites_in(self.copy) if self.holds(path))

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
        if (path := self.version_of(Path(today.source.path))).is_file() and self.holds(path):
            return path
        named = [path for path, name in self._suites() if name == today.name and today.source.path]
        named = list(filter(self._is_gone, named)) or named
        return named[0] if len(named) == 1 else None

    def suites_replaced_by(self, today: Suite) -> tuple[str, ...]:
        """List the files that `today` may have come from, for when `suite_file` finds none."""
        return tuple(
            path.relative_to(self.copy).as_posix()
            for path, name in self._suites()
            if self._is_gone(path) or (name == today.name and today.source.path)
        )

    def _is_gone(self, suite_file: Path) -> bool:
        return suite_name(self.repository / suite_file.relative_to(self.copy)) is None

    def suite(self, today: Suite, store: "Store | Path | str | None" = None) -> Suite | None:
        """Load the commit's version of `today`, or return None if it has none."""
        path = self.suite_file(today)
        try:
            return self.project.load_suite(path, store, earlier=True) if path else None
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
    """Copy a commit's files aside, and add those that git ignores. The user's repository is not written to."""
    repository = Path((git(Path(suite.source.folder), "rev-parse", "--show-toplevel") or "").rstrip("\n"))
    with tempfile.TemporaryDirectory(prefix="seatrial-baseline-") as scratch:
        copy = Path(scratch).resolve() / "project"
        repository, folder = repository.resolve(), Path(suite.source.folder).resolve()
        project = (folder / suite.project).resolve() if suite.project else find_project(folder)
        trees = dict(_write_tree(repository, commit, copy, Path(scratch, "index")))
        (copy / ".git").mkdir(parents=True)  # Marks the top, up to which scorers' imports are looked for.
        (copy / COPY_OF).write_bytes(os.fsencode(repository))
        present = {tree: pinned for tree, pinned in trees.items() if pinned}
        missing = sorted(trees.keys() - present.keys())
        code = project if project.is_relative_to(repository) else repository
        untracked = named_in(commit, code, untracked_data_in(code))
        ignored = [path for tree in present for path in ignored_in(tree)]
        lender = Lender(repository, copy)
        # The project's own come first, as only so much is copied.
        for path in sorted(
            [*ignored, *untracked, *missing], key=lambda each: not each.is_relative_to(project)
        ):
            lender.lend(path)
        yield Checkout(
            commit,
            repository,
            copy,
            LocalProject(copy),
            changed=tuple(
                path for tree, at in present.items() for path in changed_since(tree, at, Path(scratch))
            ),
            lent=tuple(lender.lent),
            linked=tuple(lender.linked),
            untracked=tuple(path for path in untracked if path in lender.lent),
            missing_submodules=tuple(
                os.path.relpath(path, repository)
                for path in missing
                if path.is_relative_to(project) or project.is_relative_to(path)
            ),
        )


def _write_tree(tree: Path, commit: str, copy: Path, index: Path) -> Iterator[tuple[Path, str | None]]:
    """Write a commit and its submodules. Yields each repository, with its commit unless that is not at hand."""
    for step in (["read-tree", commit], ["checkout-index", "--all", f"--prefix={copy}/"]):
        if git(tree, *step, variables={"GIT_INDEX_FILE": str(index)}) is None:
            raise InputError(f"git could not check out commit {commit} of {tree}. Fetch it in full.")
    index.unlink(missing_ok=True)
    yield tree, commit
    for name, pinned in submodules_in(tree, commit).items():
        if holds_commit(tree / name, pinned):
            yield from _write_tree(tree / name, pinned, copy / name, index)
        elif not (tree / name).is_dir() or any((tree / name).iterdir()):  # Else neither agent has it.
            yield tree / name, None


def with_agent_of(
    checkout: Checkout, suite: Suite, store: "Store | Path | str | None" = None
) -> tuple[Suite, dict[str, str] | None]:
    """Return today's cases and mocks with the commit's agent: its entry, variables and tool descriptions.

    The functions that its tools replace are returned apart, since the cases must keep today's digests.
    """
    then = checkout.suite(suite, store)
    suite = with_env_file_of(checkout, suite, then)
    if then is None:
        return suite, None
    cases_then = {case.id: case.tools for case in then.cases}
    cases = tuple(
        replace(case, tools=_described_as(cases_then.get(case.id, {}), case.tools)) if case.tools else case
        for case in suite.cases
    )
    tools = _described_as(then.tools, suite.tools)
    folder = checkout.copy_of(Path(suite.source.folder))
    agent = then.agent and agent_seen_from(folder, then.agent, Path(then.source.folder))
    return (
        replace(suite, agent=agent or suite.agent, env=then.env, tools=tools, cases=cases),
        dict(_replaced_functions(checkout, suite, then)),
    )


def _replaced_functions(checkout: Checkout, now: Suite, then: Suite) -> Iterator[tuple[str, str]]:
    """Yield each tool that replaces a function, with the commit's function, unless it has none."""
    folder, written_in = checkout.copy_of(Path(now.source.folder)), Path(then.source.folder)
    for name, tool in now.tools.items():
        if not tool.replaces:
            continue
        if old := name in then.tools and then.tools[name].replaces:
            module, _, function = old.rpartition(":")
            if module.endswith(_CODE_FILES) and folder != written_in:
                module = os.path.relpath(written_in / module, folder)
            yield name, f"{module}:{function}"
        else:
            file = module_file(checkout.repository, Path(now.source.folder), tool.replaces)
            if file is None or _mentions(checkout.copy_of(file), tool.replaces):
                yield name, tool.replaces


def _mentions(file: Path, function: str) -> bool:
    return file.is_file() and function.rpartition(":")[2].rpartition(".")[2].encode() in read_bytes(file)


def module_file(top: Path, folder: Path, function: str) -> Path | None:
    """Return the file under `top` in which a suite in `folder` names a function, if there is one."""
    module = function.rpartition(":")[0]
    stem, project = module.replace(".", "/"), find_project(folder)
    names = [module] if module.endswith(_CODE_FILES) else [f"{stem}.py", f"{stem}/__init__.py"]
    paths = (root / each for root in (folder, project, project / "src") for each in names)
    return next((path.resolve() for path in paths if lies_in(top, path) and path.is_file()), None)


def with_env_file_of(checkout: Checkout, suite: Suite, then: Suite | None) -> Suite:
    """Name the commit's `env_file`, or the working copy's if no commit holds it. Today's stays hidden."""
    if checkout.project.boundary:  # A bundle's variables are already under `env`.
        return suite
    named = then or suite
    path = named.env_file and checkout.copy_of(
        Path(os.path.abspath(Path(named.source.folder, named.env_file)))
    )
    if path and path.is_relative_to(checkout.copy) and not checkout.holds(path):
        path = checkout.repository / path.relative_to(checkout.copy)
    env_file = (str(path) if path.exists() else suite.env_file) if path else None
    return replace(suite, env_file=env_file, hide=(*suite.hide, *filter(None, [suite.env_file])))


def require_agent_in(checkout: Checkout, suite: Suite, agent: Agent, folder: Path, project: Path) -> None:
    """Refuse an agent that the commit lacks, since today's would be compared with itself."""
    kind, commit = kind_of(agent), checkout.commit[:10]
    if kind.runs_elsewhere:
        raise InputError(
            f"A `url` agent cannot be run as commit {commit} has it. Use `serve`, or --baseline."
        )
    if kind.defined_by_suite and checkout.suite_file(suite) is None:
        raise InputError(f"Commit {commit} does not hold the suite's agent. Use --baseline.")
    paths = kind.code_locations(folder, checkout.import_paths(folder, project))
    copies = [path if path.is_relative_to(checkout.copy) else checkout.copy_of(path) for path in paths]
    # A command may run build output, which git ignores.
    built = bool(agent.program) and any(
        each.is_relative_to(checkout.copy) and each.exists() for each in copies
    )
    if copies and not (built or any(map(checkout.holds, copies))):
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
