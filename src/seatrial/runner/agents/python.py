"""A Python function that takes the task and returns the answer."""

from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from seatrial.core.agent import Agent
from seatrial.core.ports import Sandbox
from seatrial.runner.agents.base import AgentKind, SubmissionChecks, SubmittedFiles
from seatrial.sandbox.config import SandboxConfig
from seatrial.sandbox.create import create_sandbox


class Kind(AgentKind):
    uses_lock = True
    languages = ("python",)

    def __init__(self, agent: Agent) -> None:
        super().__init__(agent)
        self._module, _, self._function = self.entry().rpartition(":")
        self._is_file = self._module.endswith(".py")

    def entry(self) -> str:
        return self.agent.python or ""

    def host(self, config: SandboxConfig) -> Sandbox:
        return create_sandbox(config)

    def files(self) -> list[str]:
        return [self._module, *super().files()]

    def with_paths(self, move: Callable[[str], str]) -> Agent:
        agent = super().with_paths(move)
        return replace(agent, python=f"{move(self._module)}:{self._function}") if self._is_file else agent

    def code_locations(self, folder: Path, import_paths: Sequence[Path]) -> list[Path]:
        if self._is_file:
            return [(folder / self._module).resolve()]
        top = self._module.partition(".")[0]
        return [root / name for root in import_paths for name in (top, f"{top}.py") if top]

    def submission_checks(self, files: SubmittedFiles) -> SubmissionChecks:
        # A module is looked for in the sandbox, and may come from the agent's lock file.
        check = files.need if self._is_file else files.inside
        return {"python": lambda: check(self._module), "lock": lambda: files.need(self.agent.lock or "")}
