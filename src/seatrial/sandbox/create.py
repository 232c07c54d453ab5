"""Create the sandbox that a configuration names."""

from importlib import import_module

from seatrial.core.ports import Sandbox
from seatrial.sandbox.config import SandboxConfig

_FORKING = "seatrial.sandbox.forking:ForkingSandbox"
_THIRD_PARTY = "seatrial.sandbox.third_party:ThirdPartySandbox"
_BUILT_IN = {
    None: _FORKING,
    "namespace": _FORKING,
    "landlock": _FORKING,
    "process": _FORKING,
    "container": "seatrial.sandbox.containers.sandbox:ContainerSandbox",
}


def create_sandbox(config: SandboxConfig) -> Sandbox:
    """Create, without starting it, the built-in or third-party sandbox that `config.kind` names."""
    module, _, name = _BUILT_IN.get(config.kind, _THIRD_PARTY).partition(":")
    sandbox: Sandbox = getattr(import_module(module), name)(config)
    return sandbox
