"""Inside the sandbox: the frozen clock, and the typed stand-in that is `task.data`."""

import functools
import importlib
import os
import sys
import time
from typing import Any


class _Clock:
    """`datetime.now()` and `date.today()` stand still at the moment, so that prompts repeat exactly.

    `time.time()` starts there and runs on, because code measures durations and deadlines with it.
    """

    def __init__(self) -> None:
        self._time_machine = _import_time_machine()
        self._real_ns = time.time_ns
        self._travel: Any = None
        self._offset_ns: int | None = None
        time.time, time.time_ns = self.time, self.time_ns

    def set(self, moment: str | None) -> None:
        if self._travel:
            self._travel.stop()
        self._travel = self._offset_ns = None
        if moment:
            from datetime import UTC, datetime

            when = datetime.fromisoformat(moment)
            self._travel = self._time_machine.travel(when.replace(tzinfo=when.tzinfo or UTC), tick=False)
            self._offset_ns = self._travel.start().time_ns() - time.monotonic_ns()

    def time_ns(self) -> int:
        return self._real_ns() if self._offset_ns is None else time.monotonic_ns() + self._offset_ns

    def time(self) -> float:
        return self.time_ns() / 1e9


def _import_time_machine() -> Any:
    # It imports these where it finds them, for features that we do not use, and that takes 0.1 s.
    unwanted = [name for name in ("pytest", "dateutil.parser") if name not in sys.modules]
    modules: dict[str, Any] = sys.modules
    modules.update(dict.fromkeys(unwanted))
    try:
        return importlib.import_module("time_machine")
    finally:
        for name in unwanted:
            del modules[name]


_clock = functools.cache(_Clock)


def freeze_clock(moment: str | None) -> None:
    """Set this process's clock, or with None give the real one back. Free if it was never set.

    Call it before importing the agent too, for `TODAY = date.today()` and `from time import time`.
    """
    if moment or _clock.cache_info().currsize:
        _clock().set(moment)


def stand_in(reference: str | None, tools: Any, refusal: type[Exception]) -> Any:
    """An instance of the interface that answers through `tools`, which raise `refusal` for an error."""
    if reference is None:
        raise RuntimeError("task.data needs a data interface: give the suite's `world` an `interface`.")
    return load_interface(reference).stand_in(tools, refusal)


@functools.cache
def load_interface(reference: str) -> Any:
    """The very class that the agent imports, so that its `isinstance` checks hold."""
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
