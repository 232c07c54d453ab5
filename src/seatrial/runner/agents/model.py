"""A model and a system prompt, for which Seatrial runs the tool loop."""

from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from seatrial.core.agent import Agent
from seatrial.core.attachments import content_part
from seatrial.core.case import Case
from seatrial.core.errors import InputError
from seatrial.core.ports import Sandbox
from seatrial.files.text import input_error, read_text
from seatrial.runner.agents.base import AgentKind, SubmissionChecks, SubmittedFiles
from seatrial.sandbox.config import SandboxConfig
from seatrial.suites.references import require_file


class Kind(AgentKind):
    defined_by_suite = True

    def entry(self) -> str:
        return self.agent.model or ""

    def host(self, config: SandboxConfig) -> Sandbox:
        if config.replaced:
            raise InputError(
                "A `model` agent has no Python tools of its own. Remove `replaces` from its tools."
            )
        from seatrial.runner.agents.tool_loop import ModelHost  # It imports aiohttp.

        return ModelHost(config.agent, self.providers[self.entry().partition(":")[0]])

    def check_cases(self, cases: Sequence[Case]) -> None:
        for case in cases:
            for each in case.attachments:
                api = self.providers[self.entry().partition(":")[0]]
                if problem := api.why_not_composed(content_part(f"data:{each.media_type};", "")):
                    raise InputError(f"The suite has attachments, and the provider {api.name} {problem}.")

    def with_paths(self, move: Callable[[str], str]) -> Agent:
        return replace(self.agent, system_file=self.agent.system_file and move(self.agent.system_file))

    def with_files_read(self, folder: Path) -> Agent:
        if self.agent.system_file is None:
            return self.agent
        path = folder / self.agent.system_file
        require_file(path)
        if not (prompt := read_text(path).strip()):
            raise input_error(path, 1, "The system prompt is empty. Write one, or remove `system_file`.")
        return replace(self.agent, system=prompt, system_file=None)

    def submission_checks(self, files: SubmittedFiles) -> SubmissionChecks:
        return {
            **dict.fromkeys(["model", "system", "options"]),
            "system_file": lambda: files.need(self.agent.system_file or ""),
        }
