"""The one way to get a sandbox."""

from typing import Protocol

from seatrial.core.errors import InputError
from seatrial.core.ports import Sandbox
from seatrial.core.tools import Signature
from seatrial.sandbox.config import SandboxConfig
from seatrial.sandbox.forking import ForkingSandbox


class DescribedSandbox(Sandbox, Protocol):
    notes: list[str]
    """What the user should be told about how the agent is run."""
    signatures: dict[str, Signature]
    """Of the replaced functions, once `start` has returned."""

    @property
    def kind(self) -> str:
        """What really runs, once `start` has returned."""


def create_sandbox(config: SandboxConfig) -> DescribedSandbox:
    if config.replaced and not config.agent.python:
        raise InputError(
            f"The tool {min(config.replaced)!r} `replaces` a function, which needs a Python agent such as "
            "`agent.py:run`. Serve the tools of any other over MCP or HTTP."
        )
    sandbox = _of_kind(config)
    if config.reuse and (config.agent.command or config.agent.image):
        sandbox.notes.append("Only a Python agent can be reused. This one gets a new process for each trial.")
    return sandbox


def _of_kind(config: SandboxConfig) -> DescribedSandbox:
    if not config.agent.image:
        if config.kind == "container":
            raise InputError("The `container` sandbox needs an image. Write `agent: {image: NAME}`.")
        return ForkingSandbox(config)
    if config.kind not in (None, "container"):
        raise InputError(f"An `image` agent runs in a container, not in the {config.kind!r} sandbox.")
    from seatrial.sandbox.containers.sandbox import ContainerSandbox

    return ContainerSandbox(config)
