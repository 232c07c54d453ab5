"""An exported JavaScript or TypeScript function that takes the task and returns the answer."""

from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from seatrial.core.agent import Agent
from seatrial.core.ports import Sandbox
from seatrial.runner.agents import command
from seatrial.runner.agents.base import SubmissionChecks, SubmittedFiles
from seatrial.sandbox.config import SandboxConfig
from seatrial.suites.references import require_file


class Kind(command.Kind):
    uses_lock = False

    def __init__(self, agent: Agent) -> None:
        super().__init__(agent)
        self._file, _, self._function = self.entry().rpartition(":")

    def entry(self) -> str:
        return self.agent.node or ""

    def host(self, config: SandboxConfig) -> Sandbox:
        require_file(config.folder / self._file)
        return super().host(command.require_built_in_sandbox(config))

    def files(self) -> list[str]:
        return [self._file]

    def with_paths(self, move: Callable[[str], str]) -> Agent:
        return replace(self.agent, node=f"{move(self._file)}:{self._function}")

    def code_locations(self, folder: Path, import_paths: Sequence[Path]) -> list[Path]:
        return [(folder / self._file).resolve()]

    def submission_checks(self, files: SubmittedFiles) -> SubmissionChecks:
        return {"node": lambda: files.need(self._file)}
