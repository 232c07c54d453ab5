"""Give the children of `multiprocessing` the agent's replaced tools, watched functions and frozen clock.

A forked child has them already, so `fork` stays the default on Linux, as it was before Python 3.14. A child of
`spawn` or `forkserver` imports the agent afresh, and sets them up before it does.
"""

from __future__ import annotations

import os
import sys

from seatrial.sandbox.guest.plan import Plan

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from typing import Any

_IN_CHILD = """
import sys
sys.path[:] = [home]
sys.path += paths
from seatrial.sandbox.guest import load, plan
del sys.path[0]
load.prepare_child(plan.Plan(**settings))
"""


def default_to_fork() -> None:
    after_import("multiprocessing.context", _set_default)


def prepare_spawned_children(plan: Plan, moment: Callable[[], str | None]) -> None:
    class SetUp:
        """Runs in the child as it is unpickled, which is the first thing that the child does."""

        def __reduce__(self) -> tuple[Any, ...]:
            home = os.path.dirname(sys.modules["seatrial"].__path__[0])
            settings = vars(plan) | {"now": moment()}
            return exec, (_IN_CHILD, {"home": home, "paths": sys.path, "settings": settings})

    def add_set_up(spawn: Any) -> None:
        prepare = spawn.get_preparation_data
        spawn.get_preparation_data = lambda name: prepare(name) | {"seatrial": SetUp()}

    after_import("multiprocessing.spawn", add_set_up)


def after_import(name: str, change: Callable[[Any], None]) -> None:
    """Call `change` with the module, now or once it is imported."""
    if module := sys.modules.get(name):
        change(module)
    else:
        sys.meta_path.insert(0, _Finder(name, change))


class _Finder:
    """Changes a module when it is first imported, which most agents never do."""

    def __init__(self, name: str, change: Callable[[Any], None]) -> None:
        self._name, self._change = name, change

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != self._name:
            return None
        from importlib.machinery import PathFinder

        spec: Any = PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def execute_and_change(module: Any) -> None:
            execute(module)
            self._change(module)

        spec.loader.exec_module = execute_and_change
        found: ModuleSpec = spec
        return found


def _set_default(module: Any) -> None:
    # Not `set_start_method`, after which the agent's own call of it would raise.
    module._default_context._default_context = module._default_context.get_context("fork")
