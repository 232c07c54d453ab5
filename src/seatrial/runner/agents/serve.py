"""An HTTP server, which is started in the sandbox for each trial and sent the task."""

import shlex
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from seatrial.core.agent import REQUEST_KEYS, Agent
from seatrial.core.case import Case
from seatrial.core.errors import InputError
from seatrial.core.ports import Sandbox
from seatrial.core.service_requests import variables_in
from seatrial.runner.agents import command
from seatrial.runner.agents.base import SubmissionChecks, SubmittedFiles, require_attachments_sent
from seatrial.sandbox.config import SandboxConfig


class Kind(command.Kind):
    def entry(self) -> str:
        return shlex.join(self.agent.serve).replace("'$PORT'", "$PORT")

    def check_cases(self, cases: Sequence[Case]) -> None:
        require_attachments_sent(self.agent, cases)

    def host(self, config: SandboxConfig) -> Sandbox:
        for name in (name for name in variables_in(self.agent.headers) if name not in config.env):
            raise InputError(
                f"The agent's `headers` name ${name}, which the server is not given. Add it to `env` or `env_file`."
            )
        return super().host(command.require_built_in_sandbox(config))

    def with_paths(self, move: Callable[[str], str]) -> Agent:
        return replace(super().with_paths(move), serve=command.moved_words(self.agent.serve, move))

    def submission_checks(self, files: SubmittedFiles) -> SubmissionChecks:
        # The request is made inside the sandbox, from the variables that the server has too.
        return {**super().submission_checks(files), **dict.fromkeys(["path", *REQUEST_KEYS])}
