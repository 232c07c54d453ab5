"""Recognise a `serve` command that the agent's own Python runs, so that it can run with Seatrial's hooks."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

_PYTHON = re.compile(r"python[\d.]*t?")
_FLAGS_IN_EFFECT = ("-u", "-B")
_APPLICATION = re.compile(r"([A-Za-z_][\w.]*):[A-Za-z_][\w.]*(\(.*\))?")
_FOLDER_OPTIONS = ("--app-dir", "--chdir", "--pythonpath")
_PRECEDES_IMPORT = re.compile(r"--env-file|--env|-e|--config|-c|.*gevent.*|.*eventlet.*")
"""What a server does before it imports the application, which may depend on it."""
_DEFAULT_FILES = ("main.py", "app.py", "api.py", "app/main.py", "app/app.py", "app/api.py", "wsgi.py")
_NEED_NO_NAME = ("fastapi", "flask")


class PythonServer(NamedTuple):
    program: str
    """A module's name, or a script's absolute path."""
    arguments: list[str]
    entry: str
    """The application's own file, or its module."""
    ahead: str | None
    """The application's module, if it can be imported once for all trials."""


def python_server(words: Sequence[str], folder: Path, python: str, search_path: str) -> PythonServer | None:
    """Return None for any command but `python` itself, or a script that is installed beside it."""
    found = shutil.which(folder / words[0] if "/" in words[0] else words[0], path=search_path)
    if not found or Path(found).parent.resolve() != Path(python).parent.resolve():
        return None
    program, arguments = os.path.abspath(found), list(words[1:])
    if _PYTHON.fullmatch(os.path.basename(found)):
        while arguments and arguments[0] in _FLAGS_IN_EFFECT:
            del arguments[0]
        if not (arguments and os.path.samefile(found, python)):
            return None
        if arguments[0] == "-m" and arguments[1:]:
            _, program, *arguments = arguments
        elif (folder / arguments[0]).is_file():
            program = os.path.abspath(folder / arguments.pop(0))
        else:
            return None
    elif not _runs_with_python(found):
        return None
    return PythonServer(program, arguments, *_application(program, arguments, folder))


def _runs_with_python(script: str) -> bool:
    with open(script, "rb") as file:
        start = file.read(1024)
    # An installer writes the second form where the interpreter's path is too long for the first.
    return bool(re.match(rb"#!.*python|#!/bin/sh\n'''exec' .*python", start))


def _application(program: str, arguments: Sequence[str], folder: Path) -> tuple[str, str | None]:
    if program.endswith(".py"):
        return program, None
    words = [part for word in arguments for part in (word.split("=", 1) if word[:2] == "--" else [word])]
    moved = [folder / value for option, value in pairwise(words) if option in _FOLDER_OPTIONS]
    for named in filter(None, map(_APPLICATION.fullmatch, words)):
        if moved or named[1].endswith(".py") or any(map(_PRECEDES_IMPORT.fullmatch, words)):
            return next(_files([named[1]], [*moved, folder]), named[1]), None
        return named[1], None if (folder / "gunicorn.conf.py").exists() else named[1]
    names = [value for option, value in pairwise(words) if option in ("--app", "-A")]
    names += (word for word in words if word.endswith(".py"))
    names += _DEFAULT_FILES if os.path.basename(program) in _NEED_NO_NAME else [f"{program}.__main__"]
    return next(_files(names, [folder, folder / "src"]), os.path.basename(program)), None


def _files(names: Sequence[str], folders: Sequence[Path]) -> Iterator[str]:
    for name in names:
        stem = name.removesuffix(".py").replace(".", "/")
        paths = (folder / each for folder in folders for each in (f"{stem}.py", f"{stem}/__init__.py"))
        yield from (os.path.abspath(path) for path in paths if path.is_file())
