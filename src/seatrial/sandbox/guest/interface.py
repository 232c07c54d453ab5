"""Load the data interface, and build the proxy that is `task.data`."""

import functools
import importlib
import os
import sys
from typing import Any


def stand_in(reference: str | None, tools: Any, refusal: type[Exception]) -> Any:
    """An instance of the interface that answers through `tools`, which raise `refusal` for an error."""
    if reference is None:
        raise RuntimeError("task.data needs a data interface: give the suite's `world` an `interface`.")
    return load_interface(reference).stand_in(tools, refusal)


@functools.cache
def load_interface(reference: str) -> Any:
    """Return the same class that the agent imports, so that its `isinstance` checks hold."""
    where, _, name = reference.rpartition(":")
    module = _module_at(where) if where.endswith(".py") else importlib.import_module(where)
    interface = functools.reduce(getattr, name.split("."), module)
    interface.stand_in(None, Exception)  # the first one is slow, so pay for it before trials are forked
    return interface


def _module_at(path: str) -> Any:
    folder, file = os.path.split(os.path.realpath(path))
    stem = file.removesuffix(".py")
    for name, module in list(sys.modules.items()):
        loaded_from = name.rpartition(".")[2] == stem and getattr(module, "__file__", None)
        if loaded_from and os.path.realpath(loaded_from) == os.path.join(folder, file):
            return module
    if folder not in sys.path:
        sys.path.append(folder)
    return importlib.import_module(stem)
