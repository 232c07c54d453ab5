"""Decide which files an agent sees, and which are hidden from it."""

from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from seatrial.core.agent import Agent
from seatrial.core.suite import Suite
from seatrial.files.project import find_project
from seatrial.runner.agents.base import kind_of
from seatrial.runner.project import ProjectSource
from seatrial.runner.trial.environment import env_file_path
from seatrial.sandbox.config import SandboxConfig
from seatrial.suites.private import private_files

if TYPE_CHECKING:
    from seatrial.runner.git.checkout import Checkout


def visibility_config(
    suite: Suite, agent: Agent, private: tuple[Path, ...], source: ProjectSource, checkout: "Checkout | None"
) -> SandboxConfig:
    """Return a sandbox config that shows the project, and hides `private` and all expectations."""
    if suite.agent and suite.agent.lock and not agent.lock and kind_of(agent).uses_lock:
        agent = replace(agent, lock=suite.agent.lock)
    suite = replace(suite, agent=agent)
    folder = Path(suite.source.folder).resolve()
    project = (folder / suite.project).resolve() if suite.project else find_project(folder)
    named = (*(folder / name for name in suite.hide), *filter(None, [env_file_path(suite)]))
    expectations = private_files(suite, source.boundary, project, source.boundary)
    hidden = tuple(path.resolve() for path in (*expectations, *private, *named))
    config = SandboxConfig(agent=agent, folder=folder, project=project, hidden=hidden)
    if kind_of(agent).needs_project_on_path and any(
        (project / name).exists() for name in ("pyproject.toml", "setup.py")
    ):
        # Else a Python program would import an installed copy of the project, and miss today's edits.
        config = replace(
            config, first_paths=tuple(path for path in (project / "src", project) if path.is_dir())
        )
    return _at_commit(config, suite, source, checkout) if checkout else config


def _at_commit(
    today: SandboxConfig, suite: Suite, source: ProjectSource, checkout: "Checkout"
) -> SandboxConfig:
    from seatrial.runner.git.checkout import require_agent_in

    require_agent_in(checkout, suite, today.agent, today.folder, today.project)
    folder, project = checkout.copy_of(today.folder), checkout.copy_of(today.project)
    folder.mkdir(parents=True, exist_ok=True)
    return replace(
        today,
        folder=folder,
        project=project,
        hidden=(
            *today.hidden,
            *map(checkout.copy_of, today.hidden),
            *private_files(suite, source.boundary, project, checkout.project.boundary),
        ),
        first_paths=checkout.import_paths(today.folder, today.project),
    )
