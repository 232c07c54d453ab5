"""A program that reads the task as JSON on standard input and prints its answer."""

import os
import shlex
from collections.abc import Callable
from contextlib import suppress
from typing import ClassVar

from msgspec.structs import replace

from seatrial.core.agent import Agent
from seatrial.core.errors import InputError
from seatrial.core.ports import Sandbox
from seatrial.runner.agents.base import AgentKind, Language, SubmissionChecks, SubmittedFiles
from seatrial.sandbox.config import SandboxConfig
from seatrial.sandbox.create import create_sandbox


class Kind(AgentKind):
    uses_lock = True
    languages: ClassVar[tuple[Language, ...]] = ("python", "node")
    needs_project_on_path = True

    def entry(self) -> str:
        return shlex.join(filter(None, self.agent.command))

    def host(self, config: SandboxConfig) -> Sandbox:
        if config.replaced:
            raise InputError(
                f"The tool {min(config.replaced)!r} `replaces` a function, which needs a Python agent such as "
                "`agent.py:run`. Serve the tools of any other over MCP or HTTP."
            )
        sandbox = create_sandbox(config)
        if config.reuse:
            sandbox.notes.append(
                "Only a Python agent can be reused. This one gets a new process for each trial."
            )
        return sandbox

    def with_paths(self, move: Callable[[str], str]) -> Agent:
        words = (move(word) if "." in word or "/" in word else word for word in self.agent.command)
        return replace(super().with_paths(move), command=tuple(words))

    def submission_checks(self, files: SubmittedFiles) -> SubmissionChecks:
        def send_named_files() -> None:
            # No word is refused: the sandbox shows the command nothing outside the project.
            for word in self.agent.command:
                with suppress(ValueError):
                    if os.path.isfile(files.inside(word)):
                        files.need(word)

        return {"command": send_named_files, "lock": lambda: files.need(self.agent.lock or "")}
