"""Sort what the suite's tools replace: Python functions, a Node module's exports, and whole MCP servers."""

from collections.abc import Iterator, Mapping

from seatrial.core.agent import is_script
from seatrial.core.errors import InputError
from seatrial.core.tools import STDIO, Signature
from seatrial.core.trace import Gap
from seatrial.files.project import lies_in
from seatrial.sandbox.config import SandboxConfig
from seatrial.sandbox.node_exports import Edit, replace_export


class Replacements:
    """Raises `InputError` for an export that cannot be replaced. The guest checks Python's functions."""

    def __init__(self, config: SandboxConfig) -> None:
        self.python: dict[str, str] = {}
        """By tool, the function."""
        self.edits: dict[str, list[Edit]] = {}
        """By file."""
        self.servers: dict[str, list[str]] = {}
        """By a word of a server's command, its tools."""
        self.signatures: dict[str, Signature] = {}
        self._config = config
        for tool, reference in config.replaced.items():
            if reference.startswith(STDIO):
                self.servers.setdefault(reference.removeprefix(STDIO).strip(), []).append(tool)
                self.signatures[tool] = Signature("", {"type": "object"}, elsewhere=True)
            elif is_script(reference):
                self._add_export(tool, reference)
            else:
                self.python[tool] = reference

    def gaps(self, signatures: Mapping[str, Signature]) -> Iterator[Gap]:
        """Yield a gap for each replacement that a trial has yet to confirm, as another process must make it."""
        for tool in (tool for tool, signature in signatures.items() if signature.elsewhere):
            reference = self._config.replaced.get(tool, tool)
            if reference.startswith(STDIO):
                missed = f"started no command with the word {reference.removeprefix(STDIO)!r}"
            else:
                missed = f"did not load {reference.rpartition(':')[0]}"
            fix = "Set `replaces` to what it uses, and have it load that in every trial"
            yield Gap("functions", f"the agent {missed}, so it may have used a real {tool}. {fix}", (tool,))

    def _add_export(self, tool: str, reference: str) -> None:
        module, _, name = reference.rpartition(":")
        file = (self._config.folder / module).resolve()
        try:
            if self._config.boundary and not lies_in(self._config.boundary, file):
                raise InputError("it lies outside the project")
            if any(other != tool and each == reference for other, each in self._config.replaced.items()):
                raise InputError("another tool replaces it too. Remove one")
            edits, self.signatures[tool] = replace_export(file, name, tool)
        except InputError as error:
            ending = "" if str(error).endswith(("?", ".")) else "."
            raise InputError(f"The tool {tool!r} cannot replace {reference}: {error}{ending}") from None
        # Two members of one object share the edit of its declaration.
        self.edits[str(file)] = sorted({*self.edits.get(str(file), ()), *edits})
