"""A service that is already running, which Seatrial only calls."""

from collections.abc import Mapping, Sequence

from seatrial.core.case import Case
from seatrial.core.errors import InputError
from seatrial.core.ports import Sandbox
from seatrial.core.service_requests import variables_in
from seatrial.runner.agents.base import AgentKind, require_attachments_sent
from seatrial.sandbox.config import SandboxConfig


class Kind(AgentKind):
    runs_elsewhere = True

    def entry(self) -> str:
        return (self.agent.url or "").partition("?")[0]

    def secrets(self, variables: Mapping[str, str]) -> dict[str, str]:
        names = variables_in(self.agent.headers)
        for name in (name for name in names if not variables.get(name)):
            raise InputError(
                f"The agent's `headers` need the variable {name}. Set it, or put it in `env_file`."
            )
        return {name: variables[name] for name in names}

    def check_cases(self, cases: Sequence[Case]) -> None:
        require_attachments_sent(self.agent, cases)

    def host(self, config: SandboxConfig) -> Sandbox:
        if unreachable := (*config.replaced, *config.wired):
            raise InputError(
                f"A `url` agent runs elsewhere, so it would use the real {unreachable[0]!r} and not the mock. "
                "Start the service with `serve`, or remove that tool."
            )
        from seatrial.runner.agents.running_service import ServiceHost  # It imports aiohttp.

        assert self.upstream
        return ServiceHost(config, self.secrets(self.variables), self.variables, self.upstream)
