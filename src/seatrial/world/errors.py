"""How a mock tool refuses a call."""

from seatrial.core.tool_error import ToolError


class ArgumentError(ToolError):
    """The agent's arguments do not fit the tool's parameters."""
