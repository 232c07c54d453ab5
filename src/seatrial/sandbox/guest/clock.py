"""Freeze the agent's clock."""

import functools
import importlib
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
