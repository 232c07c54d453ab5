"""Carry the replacements into the programs that an agent starts, and swap a replaced MCP server for the mocks.

They travel in variables, which are added to each new program's own: an MCP client passes on very few.
`node/hooks.mjs` does the same for a Node process.
"""

from __future__ import annotations

import json
import os
import shlex
import sys
from contextlib import suppress

from seatrial.core.tool_error import ToolError
from seatrial.sandbox.guest import tool_client
from seatrial.sandbox.guest.start_method import after_import

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

    from seatrial.sandbox.guest.plan import Plan

    Settings = dict[str, Any]

SETTINGS = "SEATRIAL_REPLACED"
_GUEST = os.path.dirname(os.path.dirname(__file__))


def settings_for(plan: Plan, python: Mapping[str, str]) -> Settings:
    """`python` has the functions to replace in other Python processes, by their absolute paths."""
    from urllib.parse import quote

    added = {"NODE_OPTIONS": (f"--import=file://{quote(_GUEST)}/node/hooks.mjs", " ")}
    if python:
        added["PYTHONPATH"] = (f"{_GUEST}/replacing/site", os.pathsep)
    home = os.path.dirname(sys.modules["seatrial"].__path__[0])
    paths = {"home": home, "support": plan.support}
    return {"python": dict(python), "edits": plan.edits, "servers": plan.servers, "added": added} | paths


def with_hooks(variables: Mapping[str, str], settings: Settings) -> dict[str, str]:
    """Return the variables of a program that is to make the replacements."""
    hooked = {**variables, SETTINGS: json.dumps(settings)}
    hooked |= {name: os.environ.get(name, "") for name in ("SEATRIAL_GATEWAY", "SEATRIAL_MCP_COMMAND")}
    for name, (first, separator) in settings["added"].items():
        if first not in (value := hooked.get(name, "")):
            hooked[name] = separator.join(filter(None, [first, value]))
    if settings["edits"]:
        hooked["TS_NODE_TRANSPILE_ONLY"] = "true"  # An edited file has no types for the mock.
    return hooked


def confirm(tools: Sequence[str]) -> None:
    """Tell the gateway that these tools are replaced in this trial."""
    with suppress(OSError, ToolError):  # There is no trial while the agent is imported.
        tool_client.report({"type": "watching", "functions": {tool: ["**"] for tool in tools}})


def intercept_programs(settings: Settings) -> None:
    def changed(
        words: Sequence[Any], variables: Mapping[str, str] | None
    ) -> tuple[list[Any], dict[str, str]]:
        hooked = with_hooks(os.environ if variables is None else variables, settings)
        if not (tools := _server_tools(settings["servers"], list(map(os.fsdecode, words)))):
            return list(words), hooked
        confirm(tools)
        return shlex.split(
            f"{os.environ['SEATRIAL_MCP_COMMAND']}?tools={','.join(map(_quoted, tools))}"
        ), hooked

    def patch_popen(subprocess: Any) -> None:
        start = subprocess.Popen.__init__

        def start_changed(self: Any, args: Any, *positional: Any, **options: Any) -> None:
            if len(positional) < 10:  # Else `env` is among them.
                is_list = isinstance(args, list | tuple)
                words, options["env"] = changed(args if is_list else (), options.get("env"))
                args = words if is_list else args
            start(self, args, *positional, **options)

        subprocess.Popen.__init__ = start_changed

    def patch_asyncio(asyncio: Any) -> None:
        """uvloop starts programs without `Popen`."""
        start = asyncio.create_subprocess_exec

        async def start_changed(*args: Any, **options: Any) -> Any:
            words, options["env"] = changed(args, options.get("env"))
            return await start(*words, **options)

        asyncio.create_subprocess_exec = start_changed

    after_import("subprocess", patch_popen)
    after_import("asyncio", patch_asyncio)


def _server_tools(servers: Mapping[str, list[str]], words: list[str]) -> list[str]:
    """Return the tools of the server that a command starts. A folder or a version may go with its word."""
    if any(word.endswith("/mcp_stdio.py") for word in words):
        return []
    names = [f"/{word}" for word in words]
    names += [name.partition("==")[0] for name in names] + [name.rpartition("@")[0] for name in names]
    named = (word for word in servers if any(name.endswith(f"/{word.removeprefix('./')}") for name in names))
    return [tool for word in named for tool in servers[word]]


def _quoted(tool: str) -> str:
    return "".join(f"%{byte:02X}" for byte in tool.encode())
