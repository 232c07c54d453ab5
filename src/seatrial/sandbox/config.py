"""The settings that a sandbox is created with."""

import socket
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import field

from seatrial.core.agent import Agent, Limits, SandboxKind
from seatrial.core.base import Record
from seatrial.core.ports import Network
from seatrial.files.interpreter import Interpreter, own_interpreter
from seatrial.sandbox.guest.plan import gateway_env
from seatrial.sandbox.private import PrivateFolders


class SandboxConfig(Record, frozen=True, kw_only=True):
    """The agent that a sandbox runs, the files and variables that it gets, and its limits."""

    agent: Agent
    folder: Path
    """What the agent's relative paths start from, and its working directory."""
    project: Path
    """The root of the tree that the agent may read."""
    kind: SandboxKind | None = None
    """A built-in sandbox, or `package.module:Class`. None picks the strongest that this host allows."""
    suite_folder: Path | None = None
    """Where a third party's sandbox is imported from, if not `folder`, which may be in an older commit."""
    hidden: tuple[Path, ...] = ()
    """Files and folders that the agent must not read. They need not exist yet."""
    exposed: tuple[Path, ...] = ()
    """Files and folders that it may read although they are named like `.env`."""
    boundary: Path | None = None
    """For submitted code: whatever else its settings name, it is shown no file of the user's outside this."""
    shown: tuple[Path, ...] = ()
    """Further folders that it may read."""
    redirected: tuple[Path, Path] | None = None
    """A folder, and the copy to which paths into it lead wherever the agent is shown nothing else."""
    first_paths: tuple[Path, ...] = ()
    """Folders whose modules win over any installed copy."""
    env: dict[str, str] = {}
    gateway_variables: dict[str, str] = {}
    """By variable, a path to append to the gateway's URL, or text with `{url}`, `{tls}`, `{proxy}` or `{scratch}`."""
    replaced: dict[str, str] = {}
    """For each tool, the agent's function that it replaces."""
    limits: Limits = Limits()
    reuse: bool = False
    trials: int = 0
    """About how many trials it will run."""
    settles: bool = True
    """Whether work that is left running after the answer is waited for."""
    uses_tools: bool = True
    """Whether to load the tool client once, ahead of the trials that would each load it."""
    now: str | None = None
    """The moment at which the clock is frozen while the agent is imported, if any case has one."""
    interface: str | None = None
    """The data interface, so that it too is loaded ahead of the trials."""
    watched: tuple[str, ...] = ()
    """The tools that checks name. Calls of the agent's own functions of these names are recorded."""
    mocked: tuple[str, ...] = ()
    """The names of the suite's tools."""
    wired: tuple[str, ...] = ()
    """Those of them that stand in for a function or a service, and so need no watching."""
    interpreter: Interpreter = field(default_factory=own_interpreter)
    """The Python that runs the agent, or that a command finds as `python`."""
    private: PrivateFolders | None = None
    """The folders that each slot has to itself. A sandbox that offers them sets `private` on its slots."""
    database: bool = False
    """Whether each trial has a database. It then imports the agent anew, which may connect at import."""
    runs_commands: bool = False
    """Whether each trial runs its own `TaskInput.command`, with no input and all its output in the log."""
    network: Network | None = None
    """How to lead the addresses in the agent's code to the gateway."""
    serve_import: Callable[[Sequence[socket.socket], str], None] | None = None
    """Takes the sockets and the prefix by which the agent reaches the gateway while it is first imported."""
    packed: dict[str, object] | None = None
    """The copy of an agent that is a Python object."""

    def environment(self, address: tuple[str, int], prefix: str = "") -> dict[str, str]:
        """Return the variables of an agent that reaches its slot's listener at `address`."""
        return self.env | gateway_env(self.gateway_variables, address, prefix)
