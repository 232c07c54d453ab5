"""Run an agent in the sandbox, and fill in its suite from what each try shows to be missing."""

import copy
import os
import re
from collections.abc import Iterator
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import msgspec

from seatrial.authoring.init.entry import Description
from seatrial.authoring.init.functions import ANY_RESULT, Sources, example_for
from seatrial.authoring.profile import AgentProfile, profile_of
from seatrial.authoring.tryout import open_tryout, try_case
from seatrial.core.base import Json
from seatrial.core.errors import InputError
from seatrial.core.matching.names import hands_off
from seatrial.core.ports import ToolSchema
from seatrial.core.trace import Trace
from seatrial.sandbox.forking import CannotConfine
from seatrial.store.store import Store
from seatrial.suites.load import parse_suite

PLACEHOLDER = "placeholder"
_MOST_IMPORTS = 20
_MOST_ROUNDS = 8
_MOST_STEPS = 40
_DESCRIBER = "seatrial.sandbox.guest.describing:describe"
_MISSING_KEY = re.compile(r"KeyError: '([\w-]+)'")
_VARIABLE = re.compile(r"[A-Z][A-Z0-9_]+")
_NOT_REPLACED = re.compile(r"The tool '([^']+)' cannot replace (.*)", re.DOTALL)
_JSON_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}


def _is_described_as_handoff(tool: ToolSchema | None) -> bool:
    return bool(tool and tool.description.startswith(("Handoff to the ", "Ask agent '")))


class Learner:
    """Holds a suite's settings as plain data, with paths from `folder`."""

    def __init__(self, store: Store, folder: Path, project: Path, settings: dict[str, Json]) -> None:
        self._store, self._folder, self._project = store, folder, project
        self.settings = settings
        self.env: dict[str, str] = {}
        self.tools: dict[str, dict[str, Json]] = {}
        self.unmocked: dict[str, str] = {}
        """Each tool that has no mock, and why."""
        self.handoffs: set[str] = set()
        """The framework's own tools, which switch to another agent and need no mock."""
        self.profile = AgentProfile()
        self._seen: list[Trace] = []
        self._known: set[str] = set()
        """The tools that the suite or its world gave the last try."""
        if any(name.endswith("_API_KEY") for name in self._only_in_env_file()):
            self._use_env_file()

    def suite(self) -> dict[str, Json]:
        return self.settings | {
            key: value for key, value in (("env", self.env), ("tools", self.tools)) if value
        }

    async def describe(self, typed: str) -> Description:
        """Import the Python agent in the sandbox, giving it each variable that it turns out to need.

        Errors name it as the user `typed` it, and not by its path from the suite's folder.
        """
        reference = self.settings["agent"]
        for _ in range(_MOST_IMPORTS):
            [trace] = await self._try([reference], agent=_DESCRIBER, timeout=300)
            found = msgspec.convert(trace.output or {"error": trace.detail}, Description)
            if not self._add_variable(found.error):
                break
        if " has no '" in found.error.partition("Error")[0]:
            raise InputError(found.error.replace(reference.rpartition(":")[0], typed.rpartition(":")[0], 1))
        if found.error:
            raise InputError(
                f"Could not import {typed} in the sandbox: {found.error}\nWhile it loads, an agent can call "
                "models, but cannot reach other hosts, read credentials or write files. Move such work into a "
                "function, and install its packages in the project's environment."
            )
        return found

    async def learn(self, inputs: list[str], sources: Sources) -> list[Trace]:
        """Run the inputs until nothing new shows, and return the traces of the last try."""
        self.tools |= {name: {"returns": dict(ANY_RESULT)} for name in sources.mocks_called()}
        if sources.mention(r"\btask\.data\b"):
            self.settings["world"] = self._world()
        for _ in range(_MOST_ROUNDS):
            before = copy.deepcopy(self.suite())
            traces = await self._try_replacing(inputs)
            self._seen += traces
            self.profile = profile_of(self._seen)
            for trace in traces:
                self._add_undeclared(trace)
            self._add_functions(sources)
            # What a real tool lacked no longer matters once it is mocked.
            for trace in traces if self.suite() == before else ():
                self._add_missing_key(trace)
            if self.suite() == before:
                return traces
        return await self._try_replacing(inputs)

    async def _try(self, inputs: list[str], **changes: Json) -> list[Trace]:
        cases = [
            {"id": str(at), "input": each, "expect": {"must_complete": True}}
            for at, each in enumerate(inputs)
        ]
        data = copy.deepcopy(self.suite()) | {"cases": cases, "limits": {"steps": _MOST_STEPS}} | changes
        suite = parse_suite(data, self._folder)
        try:
            async with AsyncExitStack() as stack:
                runner = await open_tryout(stack, suite, self._store)
                self._known = set(await runner.tools_of(suite.cases[0]))
                return [(await try_case(runner, case)).trace for case in suite.cases]
        except CannotConfine as error:
            why = "; ".join(f"{kind}: {reason}" for kind, reason in error.reasons.items())
            raise InputError(
                f"This host cannot confine the agent ({why}), and its real tools could act while Seatrial learns "
                "them. Use a Linux host, or run `seatrial init` alone and edit the suite that it writes."
            ) from None

    async def _try_replacing(self, inputs: list[str]) -> list[Trace]:
        """Leave out each function that turns out not to be replaceable."""
        while True:
            try:
                return await self._try(inputs)
            except InputError as error:
                found = _NOT_REPLACED.search(str(error))
                if not (found and self.tools.pop(found[1], None)):
                    raise
                self.unmocked[found[1]] = f"it cannot replace {found[2].rstrip('.')}"

    def _add_variable(self, error: str) -> bool:
        """Give the agent the variable for want of which it failed. Returns whether there was one."""
        found = _MISSING_KEY.search(error)
        if not found or not _VARIABLE.fullmatch(name := found[1]) or name in self.env:
            return False
        if "MCP" in name and "URL" in name:
            self.env[name] = "$SEATRIAL_MCP_URL"
        elif name in self._only_in_env_file() and "env_file" not in self.settings:
            self._use_env_file()
        elif re.search("URL|URI|ENDPOINT", name):
            self.env[name] = f"http://{PLACEHOLDER}.invalid"
        else:
            self.env[name] = f"${name}" if name in os.environ else PLACEHOLDER
        return True

    def _only_in_env_file(self) -> set[str]:
        from dotenv import dotenv_values

        with (
            suppress(OSError, UnicodeDecodeError),
            (self._project / ".env").open(encoding="utf-8-sig") as file,
        ):
            return dotenv_values(stream=file).keys() - os.environ.keys()
        return set()

    def _use_env_file(self) -> None:
        self.settings["env_file"] = os.path.relpath(self._project / ".env", self._folder)

    def _add_missing_key(self, trace: Trace) -> None:
        """An agent that crashed on a key wanted a variable, or a field in the last result that it got."""
        found = _MISSING_KEY.search(trace.detail)
        if not found or self._add_variable(trace.detail):
            return
        for call in trace.tool_calls[-1:]:
            mock = self.tools.get(call.name, {})
            if call.served and call.error is None and isinstance(mock.get("returns"), dict):
                mock["returns"] = {found[1]: example_for(found[1])} | mock["returns"]

    def _add_undeclared(self, trace: Trace) -> None:
        """Declare each tool that the agent asked the gateway for, with the arguments that it was given."""
        for call in (each for each in trace.tool_calls if each.served and each.name not in self._known):
            self.tools.setdefault(call.name, {"returns": dict(ANY_RESULT)})
        for call in (each for each in trace.tool_calls if each.served and isinstance(each.args, dict)):
            mock = self.tools.get(call.name)
            if mock is None or "replaces" in mock or "parameters" in mock:
                continue
            types = {name: _JSON_TYPES.get(type(value)) for name, value in call.args.items()}
            properties = {name: {"type": kind} if kind else {} for name, kind in types.items()}
            offered = self.profile.tools.get(call.name)
            if offered and offered.parameters.get("properties"):
                mock["parameters"] = offered.parameters
            elif properties:
                mock["parameters"] = {"type": "object", "properties": properties}

    def _add_functions(self, sources: Sources) -> None:
        # An agent behind a handoff or a branch has tools that these inputs did not show.
        seen = {each.name for name in self.profile.tools for each in sources.functions_of(name)}
        unseen = [
            name
            for name in sources.decorated_tools()
            if seen.isdisjoint(each.name for each in sources.functions_of(name))
        ]
        for name in (*self.profile.tools, *unseen):
            if name in (*self.tools, *self._known, *self.unmocked):
                continue
            found = sources.functions_of(name)
            references = [f"{os.path.relpath(each.file, self._folder)}:{each.name}" for each in found]
            if len(found) == 1:
                self.tools[name] = {"replaces": references[0], "returns": found[0].returns}
            elif found:
                self.unmocked[name] = f"it may be {' or '.join(references)}"
            elif hands_off(name) or _is_described_as_handoff(self.profile.tools.get(name)):
                self.handoffs.add(name)
            else:
                self.unmocked[name] = "the agent's source has no function of that name"
        for name in self.tools:
            self.unmocked.pop(name, None)

    def _world(self) -> dict[str, str]:
        """Find the snapshot, and its interface, for an agent that reads `task.data`."""
        found = list(self._snapshots())
        if len(found) != 1 or found[0][1] != "SellerData":
            raise InputError(
                "The agent reads `task.data`, so it needs a `world`. `seatrial snapshot capture` writes one. For "
                "the built-in SellerData, put one snapshot in the project's top folder. For your own interface, "
                "run `seatrial init` alone and add `world: {snapshot: FILE, interface: file.py:Class}`."
            )
        return {
            "snapshot": os.path.relpath(found[0][0], self._folder),
            "interface": "seatrial.graph:SnapshotSellerData",
        }

    def _snapshots(self) -> Iterator[tuple[Path, str]]:
        for path in sorted({*self._project.glob("*.json"), *self._folder.glob("*.json")}):
            with suppress(OSError), path.open("rb") as file:
                if found := re.match(rb'\{\s*"format": \d+,\s*"interface": "(\w+)"', file.read(500)):
                    yield path, found[1].decode()
