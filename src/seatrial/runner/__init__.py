"""Run a suite's trials and store them. Start reading at `run.py`."""

from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")


def block_on(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine from synchronous code.

    Ctrl-C cancels it, lets it save what it has, and raises `KeyboardInterrupt`.
    """
    import asyncio

    import uvloop

    if asyncio._get_running_loop():
        return _block_on_thread(work)
    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        return runner.run(work)


def _block_on_thread(work: Coroutine[Any, Any, T]) -> T:
    """Use a loop on another thread, since this thread has one already, as in a notebook."""
    import asyncio
    import contextvars
    import threading
    from concurrent.futures import Future, wait

    import uvloop

    loop, outcome = uvloop.new_event_loop(), Future[T]()
    task = loop.create_task(work)

    def run() -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: loop) as runner:
                result = runner.get_loop().run_until_complete(task)
            outcome.set_result(result)
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True).start()
    try:
        # The signal may be delivered to any thread, and an endless wait would not notice it.
        while not wait([outcome], timeout=0.1).done:
            pass
    except KeyboardInterrupt:
        with suppress(RuntimeError):  # The loop has just closed.
            loop.call_soon_threadsafe(task.cancel)
        wait([outcome])
        raise
    return outcome.result()
