"""Import users' functions and classes, named as `file.py:name` or `package.module:name`."""

import importlib
import importlib.util
import os
import site
import sys
import time
from contextlib import suppress
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from seatrial.core.base import digest
from seatrial.core.errors import InputError, did_you_mean
from seatrial.files.functions import is_object, object_at
from seatrial.files.interpreter import Interpreter, own_interpreter, project_interpreter
from seatrial.files.project import import_folders, import_top, require_local

_admitted: set[Path] = set()
_INSTALLED = ("/site-packages/", "/dist-packages/")


class _ProjectModules:
    """Tracks the modules of users' projects in `sys.modules`, so that a later run does not get old code."""

    def __init__(self) -> None:
        self.added_paths: set[str] = set()
        self.foreign_paths: list[str] = []
        """Those that were added for other projects. They come last in `sys.path`."""
        self._tops: set[str] = set()
        self._checked_at = 0
        self._callers_own: set[str] = set()
        """Modules that were imported before the first run."""
        self._fresh_at: dict[str, int] = {}
        """For each module, a time that is no later than its import."""

    def refresh(self, folder: Path) -> None:
        now, top = time.time_ns(), f"{import_top(folder)}/"
        if not self._checked_at:
            self._callers_own, self._checked_at = set(sys.modules), now
        self._tops.add(top)
        files = self._files()
        self._fresh_at = {name: self._fresh_at.get(name, self._checked_at) for name in files}
        self._checked_at = now
        edited = {name for name, file in files.items() if _changed_since(file, self._fresh_at[name])}
        ours = files.keys() - self._callers_own
        # A module may hold names from an edited one, so all of them go. Another project's could shadow this one's.
        dropped = edited | ours if edited else {name for name in ours if self._is_foreign(files[name], top)}
        for name in dropped:
            del sys.modules[name], self._fresh_at[name]
        self._callers_own -= dropped
        for name in edited:  # Python would trust it after an edit of the same size, in the same second.
            with suppress(OSError):
                os.remove(importlib.util.cache_from_source(files[name]))
        self.foreign_paths = foreign = [
            path for path in sys.path if path in self.added_paths and not f"{path}/".startswith(top)
        ]
        sys.path[:] = [path for path in sys.path if path not in foreign] + foreign
        importlib.invalidate_caches()

    def _is_foreign(self, file: str, top: str) -> bool:
        return not file.startswith(top) and file.startswith(tuple(f"{path}/" for path in self.added_paths))

    def _files(self) -> dict[str, str]:
        tops, python = (*self._tops, *(f"{path}/" for path in self.added_paths)), f"{sys.base_prefix}/lib"
        found = {}
        for name, module in list(sys.modules.items()):
            # `getattr` would load a lazy module.
            file = (
                object.__getattribute__(module, "__dict__").get("__file__")
                if issubclass(type(module), ModuleType)
                else None
            )
            if (
                isinstance(file, str)
                and file.endswith(".py")
                and file.startswith(tops)
                and not (file.startswith(python) or any(part in file for part in _INSTALLED))
                and name.partition(".")[0] not in ("__main__", "seatrial")
            ):
                found[name] = file
        return found


_modules = _ProjectModules()


def forget_old_modules(folder: Path) -> None:
    """Have the next imports read today's files of the project that holds `folder`. Call it before a run."""
    _modules.refresh(folder)


def _changed_since(file: str, moment_ns: int) -> bool:
    try:
        return os.stat(file).st_ctime_ns > moment_ns
    except OSError:
        return False


def split_reference(reference: str) -> tuple[str, str]:
    module, _, name = reference.rpartition(":")
    if not module or not name:
        raise InputError(f"{reference!r} names no function. Write file.py:name or package.module:name.")
    return module, name


def admit_submitted_code(folder: Path, root: Path) -> None:
    """Let `load_object` import from a submitted project. Only a sandboxed process may call this."""
    _admitted.add(folder)
    for each in import_folders(folder, root):
        _make_importable(each)


def load_object(reference: str, folder: Path) -> Any:
    """Import `reference` into this process. Never use it for an agent."""
    if folder not in _admitted:
        require_local(folder)
    if is_object(reference):
        return object_at(reference)
    module_name, name = split_reference(reference)
    interpreter = own_interpreter() if folder in _admitted else project_interpreter(folder)
    if not interpreter.is_ours:
        for library in interpreter.libraries:
            if library not in sys.path:
                site.addsitedir(library)  # After Seatrial's own packages, which it needs in its own versions.
    try:
        module = _import(module_name, folder)
    except (Exception, SystemExit) as error:
        advice = _version_advice(interpreter) if isinstance(error, ImportError) else ""
        raise InputError(f"Could not import {reference}: {type(error).__name__}: {error}{advice}") from error
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        raise InputError(f"{module_name} has no {name!r}.{did_you_mean(name, vars(module))}") from None


def _version_advice(interpreter: Interpreter) -> str:
    if interpreter.abi == own_interpreter().abi:
        return ""
    return (
        f"\nThis code runs in Seatrial's own Python, which cannot load compiled packages of {interpreter.name}. "
        f"Install Seatrial again with `--python {interpreter.executable}`."
    )


def _import(module_name: str, folder: Path) -> ModuleType:
    if not module_name.endswith(".py"):
        _make_importable(folder)
        return importlib.import_module(module_name)
    path = (folder / module_name).resolve()
    # Two suites may each have a scorers.py, and a file may be edited between two runs of one process.
    unique_name = f"{path.stem}_{digest([str(path), path.read_bytes()])}"
    if unique_name not in sys.modules:
        _make_importable(path.parent)
        spec = importlib.util.spec_from_file_location(unique_name, path)
        assert spec and spec.loader
        sys.modules[unique_name] = module = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[unique_name]
            raise
    return sys.modules[unique_name]


def _make_importable(folder: Path) -> None:
    if str(folder) not in sys.path:
        earlier = (at for at, path in enumerate(sys.path) if path in _modules.foreign_paths)
        sys.path.insert(next(earlier, len(sys.path)), str(folder))
        _modules.added_paths.add(str(folder))
