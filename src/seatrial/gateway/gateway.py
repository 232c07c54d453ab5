"""Route an agent's requests to mock tools and model providers, and record every call."""

import socket
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from seatrial.core.errors import InputError, PlatformError, Problem
from seatrial.core.ports import GatewaySockets, Slot
from seatrial.core.suite import Suite
from seatrial.core.tools import Tool, parse_host
from seatrial.gateway.hosts import Hosts
from seatrial.gateway.importing import ImportCalls, hang_up
from seatrial.gateway.listener import ANY_PATH, TUNNEL, Route, SlotListener, TrialEndHook
from seatrial.gateway.mcp import McpServer, mcp_variables
from seatrial.gateway.provider_variables import provider_variables
from seatrial.gateway.relay import Relay, Source, live
from seatrial.gateway.replaced import ReplacedTools
from seatrial.gateway.replay import RecordingSource, ReplaySource
from seatrial.gateway.services import Services
from seatrial.gateway.tools import serve_tools
from seatrial.gateway.tunnels import Tunnels
from seatrial.gateway.watched import serve_reports
from seatrial.providers.client import Client
from seatrial.providers.recording import Recording
from seatrial.providers.upstream import Upstream


class Gateway:
    """Hold the routes that all trials of a run share. `environ` holds the user's real variables.

    `given` holds the variables that the suite gives its agent, if there are more than its `env`.
    `recording` is for the calls of models, and `services` for those of real services.
    """

    def __init__(
        self,
        suite: Suite,
        environ: Mapping[str, str],
        secrets: Iterable[str] = (),
        recording: Recording | None = None,
        given: Mapping[str, str] | None = None,
        services: Recording | None = None,
    ) -> None:
        given = suite.env if given is None else given
        self.upstream = Upstream(environ, suite.providers, suite.prices, secrets, suite.source.folder, given)
        apis = [provider.api for provider in self.upstream.providers.values()]
        if recording:
            recording.keep_in_use(apis, suite.providers)
        addresses, placeholders, withheld = provider_variables(apis, suite.tools, given)
        self.given = {name: value for name, value in given.items() if name not in withheld}
        """The suite's variables that the agent may have."""
        self.variables = {"SEATRIAL_GATEWAY": ""} | addresses
        """The agent's variables that name the gateway, each with its path there."""
        self.environment = {
            **placeholders,
            # Left alone, these libraries call fixed addresses that the sandbox cannot reach.
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            "LANGSMITH_TRACING": "false",
            "LANGCHAIN_TRACING_V2": "false",
        }
        """The agent's variables that have fixed values."""
        self.client = Client(self.upstream, recording)
        """For Seatrial's own calls, which share the agent's rate limits."""
        self._end_hooks: list[TrialEndHook] = []
        source: Source = live
        if recording:
            calls = (
                ReplaySource(recording, suite.timeout)
                if recording.replay
                else RecordingSource(recording, self.upstream.store_scrubber)
            )
            source = calls.answer
            self._end_hooks.append(calls.end)
        self.import_calls = ImportCalls(source, recording)
        self._import_hooks = self._end_hooks[:]
        self._end_hooks.append(self.import_calls.review)
        self._relays = relays = {
            name: Relay(provider, self.import_calls.answer, self.import_calls.earlier_reply)
            for name, provider in self.upstream.providers.items()
        }
        if services:
            self._end_hooks.append(lambda recorder: recorder.services.end() if recorder.services else None)
        self.routes: dict[str, Route] = {"tools": serve_tools, "_report": serve_reports, **relays}
        """By the first segment of the path."""
        self._listeners: list[SlotListener] = []
        self.replaced = ReplacedTools(suite.tools)
        try:
            tools = _needing_no_keys(suite.tools) if services and services.replay else suite.tools
            self._services = Services(tools, environ)
            approved = {
                parse_host(each.connect_to): name for name, each in suite.tools.items() if each.connect_to
            }
            self.hosts = Hosts(self._services, list(zip(apis, relays.values(), strict=True)), list(approved))
            self._add_tool_routes(suite, Tunnels(approved, self.hosts))
        except InputError as error:
            raise InputError(Problem(str(error), suite.source.path or None)) from None

    def _add_tool_routes(self, suite: Suite, tunnels: Tunnels) -> None:
        """Add the routes for agents that reach their tools over MCP, a proxy, HTTP services or their own functions."""
        self.routes["mcp"] = McpServer({name for name, tool in suite.tools.items() if not tool.is_offered})
        self.variables |= mcp_variables() | tunnels.variables
        self.routes[TUNNEL] = tunnels
        self._end_hooks.append(self.hosts.review)
        if taken := self.variables.keys() & self._services.variables.keys():
            raise InputError(f"A route cannot use ${min(taken)}, which Seatrial sets for another purpose.")
        if self._services.variables:
            self.variables |= self._services.variables
            self.routes[ANY_PATH] = self._services
        if any(tool.replaces for tool in suite.tools.values()):
            self._end_hooks.append(self.replaced.review)

    @property
    def fatal(self) -> PlatformError | None:
        """A bad key, a spent quota or a tool that was not replaced. The run should stop."""
        return self.upstream.fatal or self.replaced.fatal

    def open_listener(self, slot: Slot) -> SlotListener:
        listener = SlotListener(slot, self.routes, self.hosts, self.upstream, self._end_hooks)
        self._listeners.append(listener)
        return listener

    def serve_import(self, sockets: Sequence[socket.socket], prefix: str) -> None:
        """Relay model calls, and nothing else, for the process that is about to import the agent."""
        hosts = self.hosts.without_mocks()
        routes: dict[str, Route] = {**self._relays, TUNNEL: Tunnels({}, hosts), ANY_PATH: hang_up}

        def listen(parent: GatewaySockets) -> SlotListener:
            self._listeners.append(SlotListener(parent, routes, hosts, self.upstream, self._import_hooks))
            return self._listeners[-1]

        self.import_calls.begin(sockets, prefix, listen)

    async def close(self) -> None:
        for listener in self._listeners:
            await listener.close()
        await self._services.close()
        await self.upstream.close()


def _needing_no_keys(tools: Mapping[str, Tool]) -> dict[str, Tool]:
    return {
        name: replace(tool, forward_to=replace(tool.forward_to, headers={})) if tool.forward_to else tool
        for name, tool in tools.items()
    }
