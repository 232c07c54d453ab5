"""The one way to get a sandbox."""

from seatrial.core.ports import Sandbox
from seatrial.sandbox.config import SandboxConfig


def create_sandbox(config: SandboxConfig) -> Sandbox:
    raise NotImplementedError
