"""All that happened in one trial, as recorded outside the sandbox."""

from typing import Literal

from seatrial.core.base import Json, Record, as_text
from seatrial.core.world import WorldRecord

Ending = Literal["completed", "crashed", "timeout", "limit", "platform"]
"""How a trial ended. `platform` is a fault of Seatrial or a provider; the rest are the agent's doing."""


class Usage(Record, frozen=True, gc=False):
    """Tokens, in buckets that do not overlap."""

    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    reasoning: int = 0

    @property
    def total_input(self) -> int:
        return self.input + self.cache_read + self.cache_write

    @property
    def total_output(self) -> int:
        return self.output + self.reasoning


class RequestedCall(Record, frozen=True):
    """A tool call that a model asked for. Whether it ran is another matter."""

    id: str
    name: str
    args: Json
    """The decoded arguments, or their raw text where that is not JSON."""


class ModelCall(Record, frozen=True, tag="model"):
    turn: int
    at_ms: float = 0
    duration_ms: float = 0
    api: str = ""
    model: str = ""
    request: Json = None
    status: int = 200
    streamed: bool = False
    text: str = ""
    requested: tuple[RequestedCall, ...] = ()
    stop_reason: str | None = None
    usage: Usage | None = None
    """None where the provider did not say: unknown, not zero."""
    raw_usage: Json = None
    cost_usd: float | None = None
    error: str | None = None


class ToolCall(Record, frozen=True, tag="tool"):
    """Calls of one turn were made in parallel: order counts between turns, not inside one."""

    turn: int
    name: str
    args: Json
    at_ms: float = 0
    duration_ms: float = 0
    result: Json = None
    error: str | None = None
    declared: bool = True
    """False if the suite has no such tool."""
    rejected: bool = False
    """True if the arguments broke the tool's schema, so it did not run."""
    fault: str | None = None
    """The fault that the suite injected into this call."""
    served: bool = True
    """False if the model asked for it and it never reached the gateway: the agent's own tool."""


Step = ModelCall | ToolCall


class Trace(Record, frozen=True):
    output: Json = None
    ending: Ending = "completed"
    detail: str = ""
    """Why the trial did not complete."""
    steps: tuple[Step, ...] = ()
    latency_ms: float | None = None
    """The agent's own time, without sandbox start-up or waiting for a rate limit."""
    waited_ms: float = 0
    cost_usd: float | None = None
    input_tokens: int | None = None
    """With cached tokens. For this, the cost and the output tokens, None is unknown."""
    output_tokens: int | None = None
    log: str = ""
    """What the agent printed."""
    world: WorldRecord | None = None

    @property
    def text(self) -> str:
        return as_text(self.output)

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [step for step in self.steps if isinstance(step, ToolCall)]

    @property
    def model_calls(self) -> list[ModelCall]:
        return [step for step in self.steps if isinstance(step, ModelCall)]
