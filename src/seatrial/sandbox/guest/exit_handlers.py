"""Run the agent's own `atexit` handlers when its trial ends, since one may flush an outbox.

A library's are left out. They clear up what dies with the process anyway, or wait on a network that is not there.
"""

from __future__ import annotations

import atexit
import sys

from seatrial.sandbox.guest.modules import is_library

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


class ExitHandlers:
    """Records handlers as they are registered, since Python does not list them. Create it before the import."""

    def __init__(self) -> None:
        self._waiting: list[tuple[Callable[..., object], tuple[Any, ...], dict[str, Any]]] = []
        vars(atexit).update(register=self._register, unregister=self._unregister)

    @property
    def any(self) -> bool:
        return bool(self._waiting)

    def run(self) -> None:
        while self._waiting:
            handler, args, options = self._waiting.pop()
            try:
                handler(*args, **options)
            except BaseException as error:
                sys.__excepthook__(type(error), error, error.__traceback__)

    def _register(self, handler: Callable[..., object], /, *args: Any, **options: Any) -> object:
        if not is_library(sys._getframe(1).f_code.co_filename):
            self._waiting.append((handler, args, options))
        return handler

    def _unregister(self, handler: object, /) -> None:
        self._waiting = [each for each in self._waiting if each[0] != handler]
