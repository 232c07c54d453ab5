"""Run an AI agent in a sandbox, score it, and tell CI to ship, review or block."""

# Every sandbox imports this file, so it imports nothing itself, not even `typing`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from seatrial.api import accept, arun, compare, gate, label, list_labels, run
    from seatrial.core.errors import InputError, PlatformError
    from seatrial.core.trace import Trace
    from seatrial.objects import Case, Evaluation
    from seatrial.runner.project import load_suite
    from seatrial.sandbox.guest.task import Task, ToolError
    from seatrial.store.store import open_store
    from seatrial.world.tables import Tables

__all__ = [
    "Case",
    "Evaluation",
    "InputError",
    "PlatformError",
    "Tables",
    "Task",
    "ToolError",
    "Trace",
    "accept",
    "arun",
    "compare",
    "gate",
    "label",
    "list_labels",
    "load_suite",
    "open_store",
    "run",
]
_MODULES = {
    "Case": "objects",
    "Evaluation": "objects",
    "InputError": "core.errors",
    "PlatformError": "core.errors",
    "Tables": "world.tables",
    "Task": "sandbox.guest.task",
    "ToolError": "sandbox.guest.task",
    "Trace": "core.trace",
    "load_suite": "runner.project",
    "open_store": "store.store",
}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'seatrial' has no attribute {name!r}")
    return getattr(__import__(f"seatrial.{_MODULES.get(name, 'api')}", fromlist=[name]), name)
