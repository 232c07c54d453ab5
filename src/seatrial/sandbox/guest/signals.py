"""Turn a child's exit into a readable descriptor, for `select`."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:
    import _signal as signal  # The same functions, without importing `enum`.

__all__ = ["signal", "watch_children"]


def watch_children() -> tuple[int, int]:
    """The two ends of a pipe, of which the first becomes readable when a child ends."""
    readable, writable = os.pipe()
    os.set_blocking(writable, False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(writable, warn_on_full_buffer=False)
    return readable, writable
