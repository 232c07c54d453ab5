"""The public names for writing a sandbox, which a suite then names as `sandbox: package.module:Class`."""

from seatrial.core.agent import Agent, Limits
from seatrial.core.errors import InputError, PlatformError
from seatrial.core.ports import AgentResult, Sandbox, Slot, TaskInput
from seatrial.core.trace import Ending, Event, Gap
from seatrial.sandbox.config import SandboxConfig
from seatrial.sandbox.create import create_sandbox
from seatrial.sandbox.pipes import command_input

__all__ = [
    "Agent",
    "AgentResult",
    "Ending",
    "Event",
    "Gap",
    "InputError",
    "Limits",
    "PlatformError",
    "Sandbox",
    "SandboxConfig",
    "Slot",
    "TaskInput",
    "command_input",
    "create_sandbox",
]
