"""Import users' functions and classes, named as `file.py:name` or `package.module:name`."""

import importlib
import importlib.util
import sys
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from seatrial.core.base import digest
from seatrial.core.errors import InputError, did_you_mean
from seatrial.files.project import import_folders, require_local

_admitted: set[Path] = set()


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
    module_name, name = split_reference(reference)
    try:
        module = _import(module_name, folder)
    except (Exception, SystemExit) as error:
        raise InputError(f"Could not import {reference}: {type(error).__name__}: {error}") from error
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        raise InputError(f"{module_name} has no {name!r}.{did_you_mean(name, vars(module))}") from None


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
        sys.path.append(str(folder))
