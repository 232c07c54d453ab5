"""Protocols that let the runner, sandbox, gateway and scorers work together without importing each other."""

import socket
from collections.abc import Callable, Sequence
from typing import Protocol

from seatrial.core.base import Json, Record
from seatrial.core.case import Case
from seatrial.core.score import Score
from seatrial.core.tools import Origin, Signature
from seatrial.core.trace import Ending, Event, Gap, Trace


class ToolSchema(Record, frozen=True):
    """All that an agent is told about a tool."""

    name: str
    description: str
    parameters: dict[str, Json]


class ToolReply(Record, frozen=True):
    result: Json = None
    error: str | None = None
    """Told to the agent in place of a result."""
    declared: bool = True
    rejected: bool = False
    """True if the arguments broke the tool's schema, so it did not run."""
    fault: str | None = None
    """The fault that the suite injected into this call."""


class Toolbox(Protocol):
    """One trial's private view of the world."""

    @property
    def schemas(self) -> Sequence[ToolSchema]: ...

    async def call(self, name: str, args: Json) -> ToolReply:
        """Raises `PlatformError` if the mock itself is broken."""


class TaskInput(Record, frozen=True):
    """All that enters the sandbox for one trial."""

    input: str | dict[str, Json]
    messages: Sequence[dict[str, Json]] = ()
    """Empty where the input is text alone."""
    context: dict[str, Json] = {}
    tools: Sequence[ToolSchema] = ()
    now: str | None = None
    """The frozen moment in ISO 8601, or None for the real clock."""
    timeout: float = 120
    interface: str | None = None
    """The data interface that `task.data` stands in for."""
    conversation: bool = False
    """Whether the user may answer the agent's reply."""
    workspace: bool = False
    """Whether the trial starts in the slot's private folder `workspace`."""
    command: tuple[str, ...] = ()
    """What to run, in a sandbox whose config has `runs_commands`."""
    attachments: Sequence[dict[str, Json]] = ()
    """Each has `name`, `media_type`, and `data` in base64. They are in `messages` too."""


class AgentResult(Record, frozen=True):
    """All that leaves the sandbox after one trial, other than through the gateway."""

    ending: Ending
    latency_ms: float
    output: Json = None
    detail: str = ""
    log: str = ""
    exit_code: int | None = None
    """How `TaskInput.command` exited, unless it was stopped. Below 0 for a signal."""


class Network(Record, frozen=True):
    """What a sandbox needs in order to lead the addresses in an agent's code to the gateway."""

    certificate: str
    """That of the run's authority, in PEM."""
    addresses: tuple[tuple[str, int], ...]
    """Where to listen, in a slot that has a network of its own."""
    mocked: tuple[Origin, ...] = ()
    needs_trust: bool = False
    """Whether the agent is known to use TLS with the gateway, so that even an unconfined one needs `certificate`."""
    reaches_servers: bool = False
    """Whether the agent may use TLS with real servers, and so needs the usual root certificates too."""


class GatewaySockets(Protocol):
    """Where an agent's process reaches the gateway. One with a network of its own also has `host_sockets`."""

    @property
    def listener(self) -> socket.socket:
        """The listening socket that this slot's agent reaches as its gateway."""

    @property
    def prefix(self) -> str:
        """The secret that starts each gateway path, as `/secret`; empty if only the agent can connect."""

    def stop(self, ending: Ending, detail: str) -> None:
        """Kill the running trial's whole process tree, so that `run` returns with this ending."""


class Slot(GatewaySockets, Protocol):
    """Runs one trial at a time."""

    on_log: Callable[[bytes], None] | None
    """If set before a trial, it is called with what the agent prints as that arrives."""

    def watch(self, observe: Callable[[Event | Gap], None]) -> None:
        """Report the next trial's events to `observe`, and all that this sandbox cannot see of it."""

    async def run(self, task_input: TaskInput) -> AgentResult:
        """Run one trial. Never raises for what the agent did. The caller calls `stop` at the timeout."""


class Sandbox(Protocol):
    """Hosts one agent for a run, and opens a slot for each trial that runs at once."""

    notes: list[str]
    """What to tell the user about how the agent is run."""
    signatures: dict[str, Signature]
    """By tool, the signature of each replaced function, once `start` has returned."""

    @property
    def kind(self) -> str:
        """The name that the run records, once `start` has returned."""

    async def start(self) -> None:
        """Raises `InputError` if this host cannot confine or the agent cannot be loaded."""

    async def open_slot(self) -> Slot:
        """Raises `PlatformError` if the slot cannot be made."""

    async def close(self) -> None:
        """End every process and close every slot. It is also called after a failed or skipped `start`."""


class Scorer(Protocol):
    async def score(self, case: Case, trace: Trace) -> Sequence[Score]:
        """Never raises for a broken check: that is an `errored` score."""


class ReplyCache(Protocol):
    """The replies of judges and embedding models, by the digest of all that produced them."""

    async def get(self, key: str) -> bytes | None: ...

    async def put(self, key: str, value: bytes) -> None: ...
