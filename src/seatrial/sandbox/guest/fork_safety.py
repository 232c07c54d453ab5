"""Detect state left by an import that forks would lose, or would share with each other."""

from __future__ import annotations

import _thread
import gc
import os
import stat
import sys

from seatrial.sandbox.guest.confining.base import Confinement
from seatrial.sandbox.guest.modules import is_library, module_files, own_files
from seatrial.sandbox.guest.processes import has_children

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType, ModuleType

_SEARCH_DEPTH = 5
_GENERATORS = ("random.Random", "numpy.random._generator.Generator", "numpy.random.mtrand.RandomState")


class ForkHazards:
    """Create it before the import, and call `found` after it."""

    def __init__(self, confinement: Confinement) -> None:
        self._confinement = confinement
        self._open_before = _open_files()
        self._scratch_before = os.listdir(confinement.scratch)
        self._has_hook = False
        self._watch(os, "register_at_fork")
        self._watch(sys, "addaudithook")
        self._asked_for_folder = False
        if confinement.plan.has_workspaces:
            self._watch_working_directory()

    def _watch_working_directory(self) -> None:
        """Note `ROOT = Path.cwd()` and its like. Only a trial's own process starts in the workspace."""
        getcwd = os.getcwd

        def noting() -> str:
            frame = sys._getframe(1)
            # A library may keep the path for the agent, as `Files(root=".")` does, but hardly while it is imported.
            while frame.f_back and is_library(frame.f_code.co_filename) and not _is_importing(frame):
                frame = frame.f_back
            self._asked_for_folder |= not (is_library(frame.f_code.co_filename) or _is_importing(frame))
            return getcwd()

        os.getcwd = noting

    def _watch(self, module: ModuleType, name: str) -> None:
        """Note when the agent's own code calls this function. Python lists neither kind of hook."""
        register = getattr(module, name)

        def noting(*args: object, **options: object) -> None:
            self._has_hook |= not is_library(sys._getframe(1).f_code.co_filename)
            register(*args, **options)

        setattr(module, name, noting)

    def found(self) -> str | None:
        if _thread._count():
            return "a running thread"
        # These would run in the slot and in a worker's set-up, where a failure counts as Seatrial's.
        if self._has_hook or any(map(_is_own, (sys.gettrace(), sys.getprofile(), *gc.callbacks))):
            return "a fork, audit, trace or garbage collection hook"
        if self._asked_for_folder:
            return "the path of its working directory"
        if _has_generator():
            return "a random number generator"
        if has_children():
            return "a running process"
        if set(os.listdir(self._confinement.scratch)) != set(self._scratch_before):
            return "files in its scratch space"
        if _open_files() - self._open_before:
            gc.unfreeze()
            gc.collect()
            gc.freeze()
            if _open_files() - self._open_before:
                return "an open file or socket"
        if self._confinement.plan.scratch and _is_remembered(os.path.basename(self._confinement.scratch)):
            return "the path of its scratch space in a variable"
        if self._confinement.plan.linux:
            with open("/proc/self/maps", "rb") as maps:
                if b" rw-s " in maps.read():
                    return "shared memory"
        return None


def _is_importing(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith(("importlib", "_frozen_importlib"))


def _is_own(callback: object) -> bool:
    function = getattr(callback, "func", callback)  # Through `functools.partial`.
    code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    return code is not None and not is_library(code.co_filename)


def _has_generator() -> bool:
    """Whether a global of the user's own is one, from which every fork would draw the same numbers."""
    kinds = [type(each) for module in own_files() for each in list(vars(sys.modules[module]).values())]
    return any(f"{kind.__module__}.{kind.__name__}" in _GENERATORS for kind in kinds)


def _is_remembered(name: str) -> bool:
    """Whether the user's own modules hold `name`, as after `CACHE = Path.home() / "cache"`."""
    level: list[object] = [vars(sys.modules[module]) for module in own_files()]
    seen = {id(vars(sys.modules[module])) for module in (*module_files(), "sys", "builtins")}
    for _ in range(_SEARCH_DEPTH):
        level = list({id(each): each for each in gc.get_referents(*level) if id(each) not in seen}.values())
        if any(type(each) is str and name in each for each in level):
            return True
        seen.update(map(id, level))
    return False


def _open_files() -> set[int]:
    return {fd for fd in map(int, os.listdir("/dev/fd")) if _holds_state(fd)}


def _holds_state(fd: int) -> bool:
    try:
        return not stat.S_ISCHR(os.fstat(fd).st_mode)
    except OSError:
        return False
