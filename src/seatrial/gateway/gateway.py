"""The one way out of the sandbox: mock tools and model providers, with every call recorded."""

from collections.abc import Iterable, Mapping

from seatrial.core.errors import PlatformError
from seatrial.core.ports import Slot
from seatrial.core.suite import Suite
from seatrial.gateway.door import Door, Epilogue, Route
from seatrial.gateway.relay import BASE_PATHS, Relay, live
from seatrial.gateway.replay import Player, Recorder
from seatrial.gateway.tools import serve_tools
from seatrial.wire.client import Client
from seatrial.wire.endpoint import BASE_URL_VARIABLES
from seatrial.wire.recording import Recording
from seatrial.wire.upstream import Upstream

PLACEHOLDER_KEY = "seatrial-placeholder-key"


class Gateway:
    """Shared by all the trials of a run. `environ` holds the user's real variables."""

    def __init__(
        self,
        suite: Suite,
        environ: Mapping[str, str],
        secrets: Iterable[str] = (),
        recording: Recording | None = None,
    ) -> None:
        self.variables = {"SEATRIAL_GATEWAY": ""} | {
            variable: BASE_PATHS[name]
            for name, variables in BASE_URL_VARIABLES.items()
            for variable in variables
        }
        """The agent's variables that name the gateway, each with its path there."""
        self.environment = {
            "OPENAI_API_KEY": PLACEHOLDER_KEY,
            "ANTHROPIC_API_KEY": PLACEHOLDER_KEY,
            # Left alone, these libraries call fixed addresses that the sandbox cannot reach.
            "OPENAI_AGENTS_DISABLE_TRACING": "1",
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            "LANGSMITH_TRACING": "false",
            "LANGCHAIN_TRACING_V2": "false",
        }
        """The agent's variables that have fixed values."""
        self.upstream = Upstream(environ, suite.providers, suite.prices, secrets)
        self.client = Client(self.upstream, recording)
        """For Seatrial's own calls, which share the agent's rate limits."""
        deck = recording and (Player(recording, suite.timeout) if recording.replay else Recorder(recording))
        self._epilogues: list[Epilogue] = [deck.end] if deck else []
        self.routes: dict[str, Route] = {"tools": serve_tools} | {
            name: Relay(name, provider, deck.answer if deck else live)
            for name, provider in self.upstream.providers.items()
        }
        """By the first segment of the path."""
        self._doors: list[Door] = []

    @property
    def fatal(self) -> PlatformError | None:
        """A missing or bad key, or a spent quota. No later trial can succeed, so the run should stop."""
        return self.upstream.fatal

    def open_door(self, slot: Slot) -> Door:
        door = Door(slot, self.routes, self.upstream, self._epilogues)
        self._doors.append(door)
        return door

    async def close(self) -> None:
        for door in self._doors:
            await door.close()
        await self.upstream.close()
