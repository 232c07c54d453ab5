"""The one way to get a sandbox."""

from seatrial.sandbox.config import SandboxConfig
from seatrial.sandbox.forking import ForkingSandbox


def create_sandbox(config: SandboxConfig) -> ForkingSandbox:
    return ForkingSandbox(config)
