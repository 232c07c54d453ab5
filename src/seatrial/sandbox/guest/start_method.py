"""Keep `fork` as the default start method of `multiprocessing`, as it was on Linux before Python 3.14.

The children of a fork server import the agent afresh, so they would run the real body of a replaced tool and
read the real clock. The agent can still choose a start method itself.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any

_MODULE = "multiprocessing.context"


def default_to_fork() -> None:
    if module := sys.modules.get(_MODULE):
        _set_default(module)
    else:
        sys.meta_path.insert(0, _Finder())


class _Finder:
    """Sets the default when the module is first imported, which most agents never do."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != _MODULE:
            return None
        from importlib.machinery import PathFinder

        spec: Any = PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def execute_and_set(module: Any) -> None:
            execute(module)
            _set_default(module)

        spec.loader.exec_module = execute_and_set
        found: ModuleSpec = spec
        return found


def _set_default(module: Any) -> None:
    # Not `set_start_method`, after which the agent's own call of it would raise.
    module._default_context._default_context = module._default_context.get_context("fork")
