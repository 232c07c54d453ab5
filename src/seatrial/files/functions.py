"""Name the functions that a suite holds as Python objects, so that the suite itself stays plain data."""

import inspect
import os
import re
import sys
from functools import partial
from pathlib import Path
from typing import Any

from seatrial.core.errors import InputError

_REFERENCE = re.compile(r"<python [0-9a-f]+>:")
_references: dict[int, str] = {}
_functions: dict[str, Any] = {}
"""They are never dropped, since a `Case` holds only the reference."""


def is_function(value: object) -> bool:
    """Return whether `value` can be called, or is a framework's tool around something that can."""
    return callable(value) or callable(getattr(value, "func", None) or getattr(value, "coroutine", None))


def name_of(function: Any) -> str:
    while isinstance(function, partial):
        function = function.func
    names = (getattr(function, each, None) for each in ("__name__", "name"))
    return re.sub(r"\W", "", next((each for each in names if isinstance(each, str)), type(function).__name__))


def reference_to(function: object) -> str:
    """Return text that stands for `function` in this process, and in no other."""
    if id(function) not in _references:
        _references[id(function)] = reference = reference_for(os.urandom(8).hex(), name_of(function))
        _functions[reference] = function
    return _references[id(function)]


def reference_for(token: str, name: str) -> str:
    return f"<python {token}>:{name}"


def is_object(reference: str | None) -> bool:
    """Return whether `reference` stands for an object, and not for a name in a file or module."""
    return bool(reference and _REFERENCE.match(reference))


def shown_name(reference: str) -> str:
    """Return the part of a reference that is the same in every process."""
    return _REFERENCE.sub("", reference)


def object_at(reference: str) -> Any:
    if reference not in _functions:
        raise InputError(
            f"{shown_name(reference)} was a Python object in another process. "
            "Pass the function again from Python, or name it as file.py:name."
        )
    return _functions[reference]


def source_file(reference: str) -> Path:
    """Return the user's own file that defines the object. A path that does not exist, if there is none."""
    function = object_at(reference)
    while isinstance(function, partial):
        function = function.func
    function = inspect.unwrap(function)
    code = getattr(function, "__code__", None)
    file = code.co_filename if code else module_file(getattr(function, "__module__", ""))
    return Path(file if is_own_file(file) else reference)


def module_file(name: str) -> str:
    return getattr(sys.modules.get(name), "__dict__", {}).get("__file__") or ""


def is_own_file(file: str) -> bool:
    """Return whether code is the user's own, and not Python's, Seatrial's or an installed package's."""
    libraries = ("<frozen ", os.path.dirname(os.__file__) + os.sep, f"{Path(__file__).parents[1]}{os.sep}")
    return bool(file) and "-packages/" not in file and not file.startswith(libraries)
