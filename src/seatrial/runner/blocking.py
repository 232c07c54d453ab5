"""The one way from ordinary code into the async implementation."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

import uvloop

from seatrial.core.errors import InputError

T = TypeVar("T")


def block_on(work: Coroutine[Any, Any, T]) -> T:
    """Run to the end. Ctrl-C cancels the work, lets it save what it has, and raises `KeyboardInterrupt`."""
    if asyncio._get_running_loop():
        work.close()
        raise InputError("An event loop is running here, as in a notebook. Use `await seatrial.arun(...)`.")
    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        return runner.run(work)
