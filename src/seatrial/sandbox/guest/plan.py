"""The settings that the guest starts with, and its start-up errors."""

from __future__ import annotations

import os

from seatrial.sandbox.guest.protocol import WORKSPACE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Plan:
    """The guest's copy of `SandboxConfig`, as plain values."""

    kind: str
    python: str | None
    packed: dict[str, Any] | None = None
    """The copy of an agent that is a Python object."""
    command: list[str]
    folder: str
    project: str
    first_paths: list[str]
    boundary: str | None
    shown: list[str]
    redirected: list[str] | None = None
    search_path: str
    """The harness's own PATH."""
    environment: str | None
    """The virtual environment of the agent's lock file."""
    support: str | None = None
    """A folder with what Seatrial itself imports, for an agent whose Python lacks it."""
    editable: tuple[str, ...] = ()
    """Editable packages that are not found through `sys.path`."""
    harness_python: tuple[str, ...] = ()
    """The harness's executable, which serves MCP over stdio, and the folders that it is installed in."""
    hidden: list[str]
    exposed: tuple[str, ...] = ()
    shared_folders: list[str]
    """Folders such as the user's home, which are never shown whole."""
    env: dict[str, str]
    gateway_variables: dict[str, str]
    addresses: list[tuple[str, int]] | None = None
    """Where a slot with its own network listens for the hosts that the gateway serves."""
    bundle: str = ""
    """Where to write `certificates` for the agent's clients, if anywhere."""
    certificates: str = ""
    keeps_roots: bool = False
    """Whether the bundle also gets the certificates that the agent would trust without it."""
    mocked_hosts: str = ""
    """On the host's network: a regular expression for each `host:port` to be reached through the proxy."""
    replaced: dict[str, str]
    watched: list[str]
    wired: list[str]
    watches_calls: bool
    """Whether slots pass their system calls to the harness."""
    background_seconds: float
    gateway: tuple[str, int]
    """The address that the agent sees while it is imported."""
    prefix: str
    scratch: str
    """Where scratch folders go, for the kinds that cannot mount their own."""
    memory_mb: int
    processes: int
    scratch_mb: int
    reuse: bool
    many_forks: bool = False
    settles: bool
    uses_tools: bool
    now: str | None
    interface: str | None
    linux: bool
    serves_import: bool = False
    """Whether the gateway relays model calls while the agent is imported."""
    libraries: list[str] | None
    """None to load the agent once. Otherwise only these are loaded ahead, and each trial loads the agent."""
    private_root: str | None = None
    private_bases: str
    private_names: list[str]
    private_links: dict[str, str]
    database: bool = False
    runs_commands: bool = False
    node_function: str
    """The function that a Node agent exports, or nothing."""
    service: dict[str, Any] | None = None
    """For a `serve` agent: how to start it, and how to ask it."""
    edits: dict[str, list[tuple[int, int, str]]] = {}
    """By file, the edits that replace a Node module's functions."""
    servers: dict[str, list[str]] = {}
    """By a word of its command, the tools of each MCP server that is replaced."""

    def __init__(self, **fields: object) -> None:
        vars(self).update(fields)

    @property
    def has_workspaces(self) -> bool:
        return bool(self.private_root) and WORKSPACE in self.private_names

    @property
    def python_paths(self) -> list[str]:
        named = self.env.get("PYTHONPATH", "").split(os.pathsep)
        return [os.path.normpath(os.path.join(self.folder, path)) for path in named if path]


class Refused(Exception):
    """This host does not allow this kind of confinement."""


class Failed(Exception):
    """The agent cannot be started, for a reason that its user can fix."""


def gateway_env(
    variables: dict[str, str], address: tuple[str, int], prefix: str, scratch: str = "/tmp"
) -> dict[str, str]:
    url = f"http://{address[0]}:{address[1]}{prefix}"
    proxy = f"http://{f'agent:{prefix[1:]}@' if prefix else ''}{address[0]}:{address[1]}"
    fields = {"url": url, "tls": url.replace("http", "https", 1), "proxy": proxy, "scratch": scratch}
    fields |= {"host": address[0], "port": str(address[1]), "secret": prefix[1:]}

    def fill(text: str) -> str:
        for field, value in fields.items():
            text = text.replace(f"{{{field}}}", value)
        return text

    filled = {name: fill(text) if "{" in text else url + text for name, text in variables.items()}
    return {"SEATRIAL_GATEWAY": url} | filled
