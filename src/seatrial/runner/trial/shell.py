"""Give a `model` agent a tool with which to work in its workspace."""

import asyncio
from collections.abc import Sequence

from seatrial.core.base import Json
from seatrial.core.errors import PlatformError
from seatrial.core.ports import Toolbox, ToolReply, ToolSchema
from seatrial.runner.trial.commands import CommandSlot

SHELL = "bash"
_SECONDS = 30
_MOST_OUTPUT = 20_000
_LONGEST_COMMAND = 120_000
"""Bytes. Linux refuses a longer argument."""

_SCHEMA = ToolSchema(
    SHELL,
    "Run a bash command in the working directory, and return its exit code and output. "
    "Each call starts a new shell. There is no network.",
    {
        "type": "object",
        "properties": {
            "command": {"type": "string"},
            "timeout": {"type": "number", "description": f"Seconds. The default is {_SECONDS}."},
        },
        "required": ["command"],
    },
)


class ShellToolbox:
    """One trial's mock tools, and the shell."""

    def __init__(self, mocks: Toolbox, slot: CommandSlot) -> None:
        self._mocks, self._slot = mocks, slot
        self._busy = asyncio.Lock()

    @property
    def schemas(self) -> Sequence[ToolSchema]:
        return [*self._mocks.schemas, _SCHEMA]

    async def call(self, name: str, args: Json) -> ToolReply:
        if name != SHELL:
            return await self._mocks.call(name, args)
        command, seconds = args.get("command"), args.get("timeout") or _SECONDS
        if not isinstance(command, str) or "\0" in command or len(command.encode()) > _LONGEST_COMMAND:
            return ToolReply(
                error=f"`command` must be text of up to {_LONGEST_COMMAND:,} bytes.", rejected=True
            )
        if not isinstance(seconds, int | float) or not 0 < seconds < 1e6:
            return ToolReply(error="`timeout` must be a number of seconds.", rejected=True)
        async with self._busy:
            result = await self._slot.run((SHELL, "-c", command), seconds)
        if result.ending == "platform":
            raise PlatformError(f"The workspace's shell failed: {result.detail}")
        output = shortened(result.log, _MOST_OUTPUT)
        if result.exit_code is None:
            return ToolReply(error=f"The command was stopped. {result.detail}\n{output}".rstrip())
        return ToolReply({"exit_code": result.exit_code, "output": output})


def shortened(output: str, most: int) -> str:
    """Keep the start and the end."""
    if len(output) <= most:
        return output
    return (
        f"{output[: most // 4]}\n[{len(output) - most:,} characters left out]\n{output[most // 4 - most :]}"
    )
