"""Open a bundle as an untrusted project. None of its code runs in this process, and git never reads it."""

import os
from collections.abc import Mapping
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import asdict, replace

from seatrial.core.errors import InputError, Problem
from seatrial.core.suite import Suite
from seatrial.files.cache import cache_folder
from seatrial.runner.git.checkout import Checkout, with_agent_of
from seatrial.runner.options import RunOptions
from seatrial.runner.project import InProcessWorld, TrialWorld
from seatrial.runner.trial.environment import Environment
from seatrial.runner.trial.runner import HostContext
from seatrial.sandbox.config import SandboxConfig
from seatrial.scoring.custom import PythonScorers
from seatrial.store.store import Store
from seatrial.team.bundles.allowlist import Allowlist, require_confinement, require_image
from seatrial.team.bundles.loader import load_submitted
from seatrial.team.bundles.manifest import malformed
from seatrial.team.bundles.quotas import apply_quotas
from seatrial.team.bundles.unpacking import manifest_at, unpack
from seatrial.team.isolated.pool import confine_scorers
from seatrial.team.isolated.world import ConfinedWorld, has_code


class SubmittedProject:
    """A `ProjectSource` for the bundle that is unpacked at `root`."""

    def __init__(self, root: Path) -> None:
        self.root = root

    @property
    def boundary(self) -> Path:
        return self.root

    def main_suite(self, store: Store) -> Suite:
        """Load the suite that the manifest names."""
        if (file := manifest_at(self.root).suite) is None:
            raise malformed("it holds no suite")
        try:
            return self.load_suite(self.root / file, store)
        except InputError as error:
            raise InputError(*(_named_as_sent(each, self.root) for each in error.problems)) from None

    def load_suite(
        self, path: Path | str, store: Store | Path | str | None, *, earlier: bool = False
    ) -> Suite:
        return load_submitted(self.root, Path(path), store, earlier=earlier)

    def read_environment(self, suite: Suite, variables: Mapping[str, str]) -> Environment:
        # The gateway gets none of the suite's: a sender's base URL or proxy would receive this machine's keys.
        return Environment(dict(suite.env), dict(variables), frozenset())

    def build_world(self, suite: Suite) -> TrialWorld:
        return ConfinedWorld(suite, self.root) if has_code(suite) else InProcessWorld(suite)

    async def build_scorers(self, stack: AsyncExitStack, suite: Suite) -> PythonScorers:
        return await confine_scorers(stack, suite, self.root)

    def admit_agent(self, config: SandboxConfig) -> SandboxConfig:
        require_confinement(config.kind)
        Allowlist(config.folder, self.root, submitted=True).require(config.agent)
        if config.agent.image:
            require_image(config.agent.image)
            return config
        # The cache holds every team's bundles, and may be in a folder that all agents are shown.
        return replace(config, boundary=self.root, hidden=(*config.hidden, cache_folder()))

    def head_commit(self, folder: Path) -> tuple[str | None, bool]:
        manifest = manifest_at(self.root)
        return manifest.commit, bool(manifest.commit and manifest.dirty)

    def checkout(self, commit: str, copy: Path) -> Checkout:
        """Treat the bundle unpacked at `copy` as this project's files at `commit`."""
        then, now = (manifest_at(each).missing_submodules for each in (copy, self.root))
        missing = tuple(sorted({name for name, _ in then.items() ^ now.items()}))
        return Checkout(commit, self.root, copy, SubmittedProject(copy), missing_submodules=missing)


class Opened(NamedTuple):
    """The arguments of one `Session`."""

    suite: Suite
    options: RunOptions
    host: HostContext


def open_bundle(
    store: Store, digest: str, options: RunOptions, variables: Mapping[str, str] = os.environ
) -> list[Opened]:
    """Return the candidate, then any baseline that runs alongside. `store` is the sender's team's."""
    root = unpack(store, digest)
    project, manifest = SubmittedProject(root), manifest_at(root)
    suite = apply_quotas(project.main_suite(store), variables)
    Allowlist(Path(suite.source.folder), root, submitted=True).require(options)
    checkout = _checkout(project, unpack(store, manifest.baseline)) if manifest.baseline else None
    carried = _attached(unpack(store, manifest.attachments)) if manifest.attachments else {}
    settings: dict[str, Any] = asdict(options) | carried
    settings["baseline_ref"] = checkout.commit if checkout else None
    try:
        options = RunOptions(**settings)
    except ValueError as error:
        raise InputError(str(error)) from None
    host = HostContext(project, store.paths, variables)
    opened = [Opened(suite, options, host)]
    if options.baseline_agent:
        opened.append(Opened(suite, options.for_baseline(), host))
    elif checkout:
        then, replaced = with_agent_of(checkout, suite, store)
        host = replace(host, checkout=checkout, replaced=replaced)
        opened.append(Opened(then, options.for_baseline(), host))
    return opened


def _checkout(today: SubmittedProject, then: Path) -> Checkout:
    if (commit := manifest_at(then).commit) is None:
        raise malformed("its baseline names no commit")
    return today.checkout(commit, then)


def _attached(root: Path) -> dict[str, str]:
    files = {file.path.partition("/")[0]: str(root / file.path) for file in manifest_at(root).files}
    return {option: files[option] for option in ("policy", "baseline") if option in files}


def _named_as_sent(problem: Problem, root: Path) -> Problem:
    """Name files by their path in the project, which the sender knows, and not in a worker's cache."""
    prefix = f"{root}/"
    file = problem.file and problem.file.removeprefix(prefix)
    return Problem(problem.message.replace(prefix, ""), file, problem.line)
