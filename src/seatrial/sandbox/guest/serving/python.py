"""Run a Python server with the hooks that a `python` agent has, and watch for its work after a reply."""

from __future__ import annotations

import asyncio
import gc
import os
import re
import runpy
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress

from seatrial.sandbox.guest import load, tool_client
from seatrial.sandbox.guest.background import awaited_by, is_own_callback, is_under_way
from seatrial.sandbox.guest.modules import run_script
from seatrial.sandbox.guest.start_method import after_import
from seatrial.sandbox.guest.warming.ahead import try_import

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import CodeType, FrameType
    from typing import Any, NoReturn

    from seatrial.sandbox.guest.exit_handlers import ExitHandlers
    from seatrial.sandbox.guest.plan import Plan

SEEN, FORKED, ELSEWHERE = b"s", b"f", b"e"
"""A hook's reply: all its work is seen, it has children whose work is not, or it is not the server."""

_LOADED_BY = {
    "uvicorn": (
        "uvicorn.lifespan.on",
        "uvicorn.protocols.http.auto",
        "uvicorn.protocols.websockets.auto",
        "uvicorn.loops.uvloop",
    ),
    "starlette": ("anyio._backends._asyncio",),
}
_SAFE_AHEAD = (
    "aiohttp",
    "anthropic",
    "fastapi",
    "flask",
    "httpx",
    "openai",
    "pydantic",
    "starlette",
    "uvicorn",
)
_RUNS_A_SERVER = re.compile(
    r"serve|serve_forever|main_loop|run_simple|run_app|run_forever|run_until_complete"
)
_PAUSE = 0.002


def load_ahead(plan: Plan) -> None:
    """Import what all trials can share: the application if it is a module, or else well-known libraries."""
    assert plan.service
    program, _, entry, module = plan.service["python"]
    source = os.path.basename(program)
    if module:
        load.load_module(module, plan)
    elif entry.endswith(".py"):
        with suppress(OSError), open(entry, errors="replace") as file:
            source += " " + " ".join(re.findall(r"(?m)^\s*(?:from|import) (\w+)", file.read()))
    named = set(source.split())
    # These must patch a library before it is imported.
    if not re.search("gevent|eventlet", " ".join([source, *plan.command])):
        for name in named.intersection(_SAFE_AHEAD):
            try_import(name)
        for name in (
            each for library in _LOADED_BY if library in sys.modules for each in _LOADED_BY[library]
        ):
            try_import(name)


def run(program: str, arguments: list[str], plan: Plan, at_exit: ExitHandlers) -> NoReturn:
    """Do what `python` does with a script's path or a module's name."""
    if reseed_numpy := getattr(sys.modules.get("numpy.random"), "seed", None):
        reseed_numpy()
    _keep_to_one_process()
    if plan.kind != "namespace":
        # On the host's network, a trial's connections are led to its gateway by a hook that uvloop would bypass.
        after_import("uvloop", lambda uvloop: setattr(uvloop, "Loop", asyncio.SelectorEventLoop))
    _Watch(plan, at_exit, "" if program.endswith(".py") else program).start()
    sys.argv = [program, *arguments]
    sys.orig_argv = [sys.executable, *([] if os.path.isabs(program) else ["-m"]), *sys.argv]
    try:
        if os.path.isabs(program):
            run_script(program)
        else:
            runpy.run_module(program, run_name="__main__", alter_sys=True)
    except SystemExit as ending:
        if not isinstance(ending.code, int | None):
            print(ending.code, file=sys.stderr)
        if ending.code:
            os._exit(ending.code if isinstance(ending.code, int) else 1)
    for thread in threading.enumerate():  # One of them may be the server.
        if not thread.daemon and thread is not threading.current_thread():
            thread.join()
    os._exit(0)


def _keep_to_one_process() -> None:
    """Turn off the reloaders and workers that would serve from a new interpreter. A trial needs neither."""

    def change_uvicorn(module: Any) -> None:
        configure = module.Config.__init__

        def configure_alone(self: Any, *args: Any, **options: Any) -> None:
            configure(self, *args, **options)
            self.reload, self.workers = False, 1

        module.Config.__init__ = configure_alone

    def change_werkzeug(module: Any) -> None:
        module.run_with_reloader = lambda serve, *_, **__: serve()

    after_import("uvicorn.config", change_uvicorn)
    after_import("werkzeug._reloader", change_werkzeug)


class _Watch:
    """Answers the worker, from a thread of the server's process."""

    def __init__(self, plan: Plan, at_exit: ExitHandlers, launcher: str) -> None:
        """`launcher` is the installed script that starts the server, which is not the agent's own code."""
        self._plan, self._at_exit, self._launcher = plan, at_exit, launcher
        self._port = int(os.environ["PORT"])
        self._address = ("127.0.0.1", int(os.environ.pop("SEATRIAL_CONTROL")))
        os.register_at_fork(after_in_parent=self._note_fork, after_in_child=self._follow_fork)

    def start(self) -> None:
        self._control, self._has_forked = socket.create_connection(self._address), False
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self) -> None:
        with suppress(ConnectionError):  # The trial may end while a spare worker is starting.
            while (request := self._control.recv(64)) and request != b"exit\n":
                self._control.sendall(self._settle(float(request)))
            self._at_exit.run()
        os._exit(0)

    def _note_fork(self) -> None:
        self._has_forked |= not self._is_forking_a_worker()

    def _follow_fork(self) -> None:
        self._control.close()
        if self._is_forking_a_worker():
            try:
                self.start()
            except ConnectionError:
                os._exit(0)

    def _is_forking_a_worker(self) -> bool:
        """Whether the server forks, as gunicorn does, and not the application."""
        is_main = threading.current_thread() is threading.main_thread()
        return is_main and bool(self._launcher) and not is_under_way(_stack(sys._getframe(), self._launcher))

    def _settle(self, grace: float) -> bytes:
        objects = gc.get_objects()  # They are few, since all that was imported ahead is frozen.
        loops = [each for each in objects if issubclass(type(each), asyncio.AbstractEventLoop)]
        if not _listens_on(self._port) or _only_supervises(objects, loops):
            return ELSEWHERE
        if self._plan.watched:
            from seatrial.sandbox.guest.watching import report_functions

            report_functions()
        if grace:
            self._wait(grace, loops)
        return FORKED if self._has_forked or _has_workers() else SEEN

    def _wait(self, grace: float, loops: list[Any]) -> None:
        last_chance, quiet = time.monotonic() + grace, 0
        # Thrice, since work passes from a task to a thread through code that is not the agent's.
        while quiet < 3:
            time.sleep(_PAUSE)
            work = next(_work([each for each in loops if each.is_running()], self._launcher), None)
            quiet = 0 if work else quiet + 1
            if work and time.monotonic() > last_chance:
                tool_client.report({"type": "cut_off", "work": work})
                return


def _has_workers() -> bool:
    processes = sys.modules.get("multiprocessing")
    return bool(processes and processes.active_children())


def _only_supervises(objects: list[Any], loops: list[Any]) -> bool:
    """Whether this process has handed its socket to another interpreter, as one that reloads does."""
    frames = (frame for innermost in sys._current_frames().values() for frame in _frames(innermost))
    if any(each.is_running() for each in loops) or any(f.f_code.co_name == "serve_forever" for f in frames):
        return False
    return _has_workers() or any(
        type(each) is subprocess.Popen and each.returncode is None for each in objects
    )


def _work(loops: list[Any], launcher: str) -> Iterator[str]:
    """Name all that is under way, but the server itself and workers that wait on an empty queue."""
    frames, outermost = sys._current_frames(), set()
    for thread in threading.enumerate():
        stack = list(_frames(innermost := frames.get(thread.ident or 0)))
        outermost |= {each.f_locals.get("task") for each in stack if each.f_code.co_qualname == "Runner.run"}
        if thread is not threading.current_thread():
            is_timer = isinstance(thread, threading.Timer) and is_own_callback(thread.function)
            if is_timer or is_under_way(_inside_server(_stack(innermost, launcher), thread)):
                yield f"the thread {thread.name}"
    for queue in list(getattr(sys.modules.get("concurrent.futures.thread"), "_threads_queues", {}).values()):
        if not queue.empty():
            yield "a job in a thread pool"
    for loop in loops:
        for task in asyncio.all_tasks(loop) - outermost:
            codes = awaited_by(task.get_coro())
            names = [code.co_name for code in codes]
            is_request = "run_asgi" in names[:1]
            if is_request or (is_under_way(codes) and not any(map(_RUNS_A_SERVER.fullmatch, names))):
                yield f"the task {next((each for each in reversed(names) if each != 'sleep'), 'of a request')}"
    # uvloop's timers are in no list, but each is an object.
    timers = (each for each in gc.get_objects() if type(each).__name__ == "TimerHandle") if loops else ()
    if any(_is_own_timer(each) for each in timers):
        yield "a scheduled callback"


def _is_own_timer(timer: Any) -> bool:
    if timer.cancelled() or not getattr(timer, "_scheduled", True):
        return False
    functions = (getattr(each, "func", each) for each in gc.get_referents(timer))
    return any(
        is_under_way([each.__code__]) for each in functions if callable(each) and hasattr(each, "__code__")
    )


def _frames(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def _stack(innermost: FrameType | None, launcher: str) -> list[CodeType]:
    return [each.f_code for each in _frames(innermost) if each.f_code.co_filename != launcher]


def _inside_server(stack: list[CodeType], thread: threading.Thread) -> list[CodeType]:
    """Leave out the code that started the server, which never returns. The innermost frame is first."""
    for at, code in enumerate(stack):
        if _RUNS_A_SERVER.fullmatch(code.co_name) or code.co_qualname == "Runner.run":
            # Any other thread that runs a loop is at work, as with `asyncio.run(send())`.
            is_server = thread is threading.main_thread() or any(
                "serve" in each.co_qualname.lower() for each in stack
            )
            return stack[:at] if is_server else stack
    if (
        thread is threading.main_thread()
        and stack
        and stack[0].co_name in ("join", "wait", "_wait_for_tstate_lock")
    ):
        return []
    return stack


def _listens_on(port: int) -> bool:
    for descriptor in map(int, os.listdir("/dev/fd")):
        with suppress(OSError):
            copy = os.dup(descriptor)
            try:
                held = socket.socket(fileno=copy)
            except OSError:
                os.close(copy)
                raise
            with held:
                if held.family != socket.AF_UNIX and held.getsockname()[1] == port:
                    with suppress(OSError):  # macOS does not say which sockets listen.
                        if not held.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
                            continue
                    return True
    return False
