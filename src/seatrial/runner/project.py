"""Define how the engine reads a project's files and runs its code, and do both for the user's own.

A project is trusted or it is not, and the caller says which by passing a `ProjectSource`. `LocalProject`
imports code into this process and runs git. `team.bundles.project.SubmittedProject` does neither.
"""

from collections.abc import Callable, Collection, Mapping
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from seatrial.core.case import Case, Dataset
from seatrial.core.suite import Suite
from seatrial.core.tools import Signature
from seatrial.files.code import forget_old_modules
from seatrial.files.project import require_local
from seatrial.runner.git.repository import head_commit
from seatrial.runner.trial.environment import Environment, read_environment
from seatrial.store.location import index_folder
from seatrial.suites import load
from seatrial.suites.index import load_selected

if TYPE_CHECKING:
    from seatrial.sandbox.config import SandboxConfig
    from seatrial.scoring.custom import PythonScorers
    from seatrial.store.store import Store
    from seatrial.world.view import View

SuiteLike = Suite | Mapping[str, Any] | str | Path
"""A loaded suite, what its YAML would hold (with paths from the current folder), or its file."""


class TrialWorld(Protocol):
    """A suite's mock tools and data, wherever their code runs."""

    async def start(self) -> None:
        """Load the suite's code. Raises `InputError` if a tool cannot work."""

    async def adopt(self, signatures: Mapping[str, Signature]) -> None:
        """Give replaced tools the schemas of the agent's functions that they replace."""

    async def add_slot(self) -> None:
        """Prepare for one more concurrent trial, so that the wait does not count as the agent's latency."""

    async def view(self, case: Case, repeat: int) -> "View":
        """Return one trial's private tools and data."""

    async def close(self) -> None: ...


class ProjectSource(Protocol):
    """Every operation on a project that depends on whether it is trusted."""

    @property
    def boundary(self) -> Path | None:
        """The folder outside which none of the project's paths may lead. None if it is trusted."""

    def load_suite(
        self, path: Path | str, store: "Store | Path | str | None", *, earlier: bool = False
    ) -> Suite:
        """Read and validate one of its suites, with datasets from `store`. This runs none of its code.

        `earlier` says that it is an earlier commit's, which may leave out checks and cases.
        """

    def read_environment(self, suite: Suite, variables: Mapping[str, str]) -> Environment:
        """Return the variables for the agent and for the gateway, given this machine's `variables`."""

    def build_world(self, suite: Suite) -> TrialWorld: ...

    async def build_scorers(self, stack: AsyncExitStack, suite: Suite) -> "PythonScorers":
        """Load the suite's Python scorers. Raises `InputError` if one cannot be loaded."""

    def admit_agent(self, config: "SandboxConfig") -> "SandboxConfig":
        """Return the config to run the agent with. Raises `InputError` if the agent is not allowed."""

    def head_commit(self, folder: Path) -> tuple[str | None, bool]:
        """Return the commit that the files are at, and whether they differ from it."""


ProjectAt = Callable[[str], ProjectSource]
"""Gives the project that holds a path from a stored run, which may have been submitted."""


class LocalProject:
    """The user's own project, which holds `path`. Raises `InputError` if `path` was submitted to a team."""

    boundary = None

    def __init__(self, path: Path | str) -> None:
        require_local(path)

    def load_suite(
        self, path: Path | str, store: "Store | Path | str | None", *, earlier: bool = False
    ) -> Suite:
        require_local(path)
        return load.load_suite(path, datasets=datasets_in(store), earlier=earlier)

    def read_environment(self, suite: Suite, variables: Mapping[str, str]) -> Environment:
        return read_environment(suite, variables)

    def build_world(self, suite: Suite) -> TrialWorld:
        forget_old_modules(Path(suite.source.folder))
        return InProcessWorld(suite)

    async def build_scorers(self, stack: AsyncExitStack, suite: Suite) -> "PythonScorers":
        from seatrial.scoring.custom import CustomScorers

        forget_old_modules(Path(suite.source.folder))
        scorers = (scorer for case in suite.cases for scorer in case.scorers)
        return CustomScorers(scorers, Path(suite.source.folder))

    def admit_agent(self, config: "SandboxConfig") -> "SandboxConfig":
        return config

    def head_commit(self, folder: Path) -> tuple[str | None, bool]:
        return head_commit(folder)


class InProcessWorld:
    """A `TrialWorld` whose tools run in this process."""

    def __init__(self, suite: Suite) -> None:
        from seatrial.world.world import World

        self._world = World(suite)

    async def start(self) -> None:
        pass

    async def adopt(self, signatures: Mapping[str, Signature]) -> None:
        self._world.adopt(signatures)

    async def add_slot(self) -> None:
        pass

    async def view(self, case: Case, repeat: int) -> "View":
        return self._world.view(case, repeat)

    async def close(self) -> None:
        pass


def as_suite(suite: SuiteLike, store: Path | str | None = None) -> Suite:
    if isinstance(suite, Mapping):
        return load.parse_suite(dict(suite), Path.cwd(), datasets=datasets_in(store))
    return suite if isinstance(suite, Suite) else load_suite(suite, store=store)


def load_suite(
    path: Path | str,
    *,
    paraphrases: bool = True,
    store: "Store | Path | str | None" = None,
    team: str | None = None,
) -> Suite:
    """Read and validate a suite file, with its case files and the datasets that it lists."""
    require_local(path)
    return load.load_suite(path, paraphrases=paraphrases, datasets=datasets_in(store, team))


def load_for_run(path: Path, ids: Collection[str], store: Path | str | None) -> Suite:
    """Like `load_suite`, and keep the suite's index. Given `ids`, many of the other cases may be left unread."""
    require_local(path)
    return load_selected(path, ids, index_folder(store), datasets_in(store))


def datasets_in(store: "Store | Path | str | None", team: str | None = None) -> load.Datasets:
    """Return a function that fetches dataset versions. The store opens only when it is called."""

    def fetch(name: str, version: int) -> Dataset:
        from seatrial.store.datasets import dataset_to_run
        from seatrial.store.store import Store, open_store

        if isinstance(store, Store):
            return dataset_to_run(store, name, version)
        with open_store(store, team=team) as opened:
            return dataset_to_run(opened, name, version)

    return fetch
