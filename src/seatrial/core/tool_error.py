"""The one error that both sides of the sandbox know. It imports nothing, as every trial loads it."""


class ToolError(Exception):
    """A tool's error. A tool function raises it to tell the agent, and `task.tools.call` raises it there."""
