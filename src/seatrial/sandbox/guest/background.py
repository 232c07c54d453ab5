"""Wait for work that an agent leaves running when it answers, such as sending an email."""

from __future__ import annotations

import sys
import time

from seatrial.sandbox.guest.modules import is_library, is_ours

TYPE_CHECKING = False
if TYPE_CHECKING:
    from asyncio import AbstractEventLoop
    from threading import Thread
    from types import CodeType, FrameType

SETTLED = b"."
"""Follows an answer once no more work is waited for."""
_PAUSE = 0.002
_MODEL_CLIENTS = ("/openai/", "/anthropic/", "/google/genai/", "/litellm/llms/")


class Background:
    """Tracks threads and asyncio tasks. Create it before calling the agent, to skip those already running."""

    def __init__(self, loop: AbstractEventLoop | None, grace_seconds: float) -> None:
        self._grace_seconds = grace_seconds
        self._known: set[object] = {*_threads(), *_tasks(loop)}

    def may_be_busy(self, loop: AbstractEventLoop | None) -> bool:
        return len(_threads()) > 1 or bool(_tasks(loop))

    def wait(self, loop: AbstractEventLoop | None) -> None:
        """Wait for all that Python would at exit. Tasks and daemon threads may never end, so get a grace."""
        if not self.may_be_busy(loop):
            return
        paused, quiet = 0.0, 0
        # Twice, since a pool's thread looks idle for a moment after it takes a job.
        while quiet < 2:
            quiet = 0 if self._is_busy(loop, in_grace=paused < self._grace_seconds) else quiet + 1
            paused += _pause(loop)
        self._known |= {*_threads(), *_tasks(loop)}

    def unfinished(self, loop: AbstractEventLoop | None) -> str | None:
        """Name work that is still under way after `wait`. A worker that waits on an empty queue has none."""
        if not self._grace_seconds:
            return None
        for task in _tasks(loop):
            if not hasattr(task, "get_coro"):
                return "a scheduled callback"
            if is_under_way(awaited_by(task.get_coro())):
                return f"the task {task.get_coro().__qualname__}"
        frames = sys._current_frames()
        for thread in _threads():
            if thread.daemon and thread is not sys.modules["threading"].current_thread():
                stack, frame = [], frames.get(thread.ident or 0)
                while frame:
                    stack.append(frame.f_code)
                    frame = frame.f_back
                is_timer = type(thread).__name__ == "Timer" and is_own_callback(vars(thread).get("function"))
                if is_timer or is_under_way(stack) or _holds_work(frames.get(thread.ident or 0)):
                    return f"the thread {thread.name}"
        return None

    def _is_busy(self, loop: AbstractEventLoop | None, in_grace: bool) -> bool:
        if in_grace and not _tasks(loop) <= self._known:
            return True
        frames = sys._current_frames()
        others = (each for each in _threads() if each is not sys.modules["threading"].current_thread())
        return any(self._is_at_work(each, frames.get(each.ident or 0), in_grace) for each in others)

    def _is_at_work(self, thread: Thread, frame: FrameType | None, in_grace: bool) -> bool:
        # A pool's threads never end by themselves, and may be older than the trial.
        queue = getattr(sys.modules.get("concurrent.futures.thread"), "_threads_queues", {}).get(thread)
        if queue is not None:
            return not queue.empty() or (frame is not None and frame.f_code.co_name != "_worker")
        if hasattr(thread, "pending_work_items"):
            return bool(thread.pending_work_items)
        if not thread.daemon and thread not in self._known:
            return True
        # Libraries keep idle daemon threads, which would cost every trial the whole grace.
        is_timer = type(thread).__name__ == "Timer"
        return in_grace and (is_timer or _in_agents_code(frame) or _holds_work(frame, or_starting=True))


def _threads() -> list[Thread]:
    threading = sys.modules.get("threading")
    return threading.enumerate() if threading else []


def _tasks(loop: AbstractEventLoop | None) -> set[object]:
    """Return the unfinished tasks, and the agent's own scheduled callbacks."""
    if not loop:
        return set()
    callbacks = (timer._callback for timer in list(getattr(loop, "_scheduled", ())))
    codes = (getattr(getattr(each, "func", each), "__code__", None) for each in callbacks)
    own = (code for code in codes if code and not is_library(code.co_filename))
    return {*sys.modules["asyncio"].all_tasks(loop), *own}


def _holds_work(frame: FrameType | None, *, or_starting: bool = False) -> bool:
    """Whether a thread runs a scheduler or an event loop that has work of the agent's own still to do."""
    while frame and frame.f_code.co_qualname not in ("scheduler.run", "BaseEventLoop.run_forever"):
        frame = frame.f_back
    if frame is None:
        return False
    runner = frame.f_locals["self"]
    if frame.f_code.co_name == "run":
        return any(is_own_callback(event.action) for event in runner.queue)
    if or_starting and runner._ready:
        return True
    for task in _tasks(runner):
        if not hasattr(task, "get_coro"):
            return True
        stack = awaited_by(task.get_coro())
        # Such a loop often only holds a client's session open, until an event or a future ends it.
        is_idle = stack and (stack[-1].co_qualname == "Event.wait" or not is_library(stack[-1].co_filename))
        if is_under_way(stack) and not is_idle:
            return True
    return False


def awaited_by(coroutine: object) -> list[CodeType]:
    stack = []
    while code := getattr(coroutine, "cr_code", None):
        stack.append(code)
        coroutine = getattr(coroutine, "cr_await", None)
    return stack


def is_under_way(stack: list[CodeType]) -> bool:
    if any(code.co_qualname == "Queue.get" for code in stack):
        return False
    files = [code.co_filename for code in stack]
    return any(not is_library(file) or any(client in file for client in _MODEL_CLIENTS) for file in files)


def is_own_callback(function: object) -> bool:
    code = getattr(getattr(function, "func", function), "__code__", None)
    return code is None or not is_library(code.co_filename) or is_ours(code.co_filename)


def _pause(loop: AbstractEventLoop | None) -> float:
    started = time.monotonic()
    if loop:
        loop.run_until_complete(sys.modules["asyncio"].sleep(_PAUSE))
    else:
        time.sleep(_PAUSE)
    return time.monotonic() - started


def _in_agents_code(frame: FrameType | None) -> bool:
    while frame and is_library(frame.f_code.co_filename):
        frame = frame.f_back
    return frame is not None
