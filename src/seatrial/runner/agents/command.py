"""A program that reads the task as JSON on standard input and prints its answer."""

import os
import shlex
from collections.abc import Callable
from contextlib import suppress
from typing import ClassVar

from msgspec.structs import replace

from seatrial.core.agent import BUILT_IN_SANDBOXES, Agent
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
        if config.replaced and self.agent.image:
            raise InputError(
                f"The tool {min(config.replaced)!r} `replaces` a function, which cannot be done in an image. "
                "Serve its tools over MCP or HTTP."
            )
        sandbox = create_sandbox(config)
        if config.reuse:
            sandbox.notes.append(
                "Only a Python agent can be reused. This one gets a new process for each trial."
            )
        return sandbox

    def with_paths(self, move: Callable[[str], str]) -> Agent:
        return replace(super().with_paths(move), command=moved_words(self.agent.command, move))

    def submission_checks(self, files: SubmittedFiles) -> SubmissionChecks:
        def send_named_files() -> None:
            # No word is refused: the sandbox shows the command nothing outside the project.
            for word in self.agent.program:
                with suppress(ValueError):
                    if os.path.isfile(files.inside(word)):
                        files.need(word)

        key = "serve" if self.agent.serve else "command"
        return {key: send_named_files, "lock": lambda: files.need(self.agent.lock or "")}


def moved_words(words: tuple[str, ...], move: Callable[[str], str]) -> tuple[str, ...]:
    return tuple(move(word) if "." in word or "/" in word else word for word in words)


def require_built_in_sandbox(config: SandboxConfig) -> SandboxConfig:
    """Refuse a sandbox of the user's own, which cannot know how to start this kind of agent."""
    if config.kind and config.kind not in BUILT_IN_SANDBOXES:
        raise InputError(f"A `{config.agent.kind}` agent needs a built-in sandbox, and not {config.kind}.")
    return config
