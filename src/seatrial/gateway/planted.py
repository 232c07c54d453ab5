"""The points at which `mutate` alters one trial."""

from collections.abc import Sequence
from typing import Protocol

from seatrial.core.base import Json
from seatrial.core.ports import Toolbox, ToolReply
from seatrial.core.trace import Step, Trace
from seatrial.providers.base import Request


class PlantedFault(Protocol):
    def request(self, request: Request, steps: Sequence[Step]) -> Request:
        """Return what the provider gets. The trace keeps the agent's own request, which a judge may read."""

    async def call(self, toolbox: Toolbox, name: str, args: Json) -> ToolReply:
        """Run a call of a mock tool."""

    def trace(self, trace: Trace) -> Trace:
        """Return the trace to score."""
