"""Tell the agent's own modules from libraries."""

from __future__ import annotations

import os
import sys

_OURS = os.path.dirname(os.path.dirname(__file__))


def module_files() -> dict[str, str]:
    """By name, the file of each loaded module that has one."""
    # Not by `getattr`, which makes a lazy module load.
    modules = ((name, each) for name, each in list(sys.modules.items()) if type(each) is type(sys))
    return {name: file for name, each in modules if (file := vars(each).get("__file__"))}


def own_files() -> dict[str, str]:
    return {name: file for name, file in module_files().items() if not is_library(file)}


def is_ours(file: str) -> bool:
    return file.startswith(_OURS)


def is_library(file: str) -> bool:
    """Whether `file` is installed, or is Python's or Seatrial's. Code with no file, as `<frozen os>`, is too."""
    return "-packages/" in file or file.startswith(("<", os.path.dirname(os.__file__), _OURS))


def run_script(path: str) -> None:
    """Run a script as `python` does, but through the import system's loader, which Seatrial's hooks are in."""
    from importlib.machinery import SourceFileLoader

    loader = SourceFileLoader("__main__", path)
    module = sys.modules["__main__"] = type(sys)("__main__")
    vars(module).update(__file__=path, __loader__=loader)
    sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    loader.exec_module(module)
