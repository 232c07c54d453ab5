"""How a mock tool refuses a call."""


class ToolError(Exception):
    """Raise this in a tool function to tell the agent an error in place of a result."""


class ArgumentError(ToolError):
    """The agent's arguments do not fit the tool's parameters."""
