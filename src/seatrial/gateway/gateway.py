"""The one way out of the sandbox: mock tools and model providers, with every call recorded."""

from collections.abc import Iterable, Mapping

from seatrial.core.errors import PlatformError
from seatrial.core.ports import Slot
from seatrial.core.suite import Suite
from seatrial.gateway.door import Door, Epilogue, Route
from seatrial.gateway.tools import serve_tools
from seatrial.wire.secrets import Scrubber

PLACEHOLDER_KEY = "seatrial-placeholder-key"


class Gateway:
    """Shared by all the trials of a run. `environ` holds the user's real variables."""

    def __init__(self, suite: Suite, environ: Mapping[str, str], secrets: Iterable[str] = ()) -> None:
        self.variables = {
            "SEATRIAL_GATEWAY": "",
            "OPENAI_BASE_URL": "/openai/v1",
            "OPENAI_API_BASE": "/openai/v1",
            "ANTHROPIC_BASE_URL": "/anthropic",
            "ANTHROPIC_API_URL": "/anthropic",
            "ANTHROPIC_API_BASE": "/anthropic",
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
        self.routes: dict[str, Route] = {"tools": serve_tools}
        """By the first segment of the path."""
        self.fatal: PlatformError | None = None
        self._epilogues: list[Epilogue] = []
        self._scrubber = Scrubber(secrets)
        self._doors: list[Door] = []

    def open_door(self, slot: Slot) -> Door:
        door = Door(slot, self.routes, self._scrubber, self._epilogues)
        self._doors.append(door)
        return door

    async def close(self) -> None:
        for door in self._doors:
            await door.close()
