"""A container image, which is run like a command."""

import shlex
from collections.abc import Callable

from msgspec.structs import replace

from seatrial.core.agent import Agent
from seatrial.core.ports import Sandbox
from seatrial.runner.agents import command
from seatrial.runner.agents.base import SubmissionChecks, SubmittedFiles
from seatrial.sandbox.config import SandboxConfig


class Kind(command.Kind):
    uses_lock = False
    languages = ()
    needs_project_on_path = False

    def entry(self) -> str:
        return shlex.join(filter(None, [self.agent.image, *self.agent.command]))

    def host(self, config: SandboxConfig) -> Sandbox:
        return super().host(replace(config, kind=config.kind or "container"))

    def with_paths(self, move: Callable[[str], str]) -> Agent:
        mounts = {target: move(source) for target, source in self.agent.mounts.items()}
        return replace(super().with_paths(move), mounts=mounts)

    def submission_checks(self, files: SubmittedFiles) -> SubmissionChecks:
        def send_mounts() -> None:
            for source in self.agent.mounts.values():
                if source.startswith("~"):
                    raise files.outside(source)
                files.need(source)

        # Each worker checks the image against its own list when it starts the run.
        return {**super().submission_checks(files), "image": None, "mounts": send_mounts}
