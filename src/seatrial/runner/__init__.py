"""Run a suite's trials and store them. Start reading at `run.py`."""

from collections.abc import Coroutine
from typing import Any, TypeVar

from seatrial.core.errors import InputError

T = TypeVar("T")


def block_on(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine from synchronous code.

    Ctrl-C cancels it, lets it save what it has, and raises `KeyboardInterrupt`.
    """
    import asyncio

    import uvloop

    if asyncio._get_running_loop():
        work.close()
        raise InputError("An event loop is running here, as in a notebook. Use `await seatrial.arun(...)`.")
    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        return runner.run(work)
