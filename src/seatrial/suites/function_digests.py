"""Digest a function that is given as an object: its code, and every value that it refers to.

A pickle would not do. It holds file names, line numbers and random ids, which differ in each process.
"""

import dis
import hashlib
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any, NamedTuple

import cloudpickle

from seatrial.core.errors import InputError
from seatrial.files.credentials import SECRET_NAME
from seatrial.files.functions import is_own_file, module_file, name_of

_PLAIN = (str, bytes, int, float, complex, bool, type(None), type(...))
_LONGEST_NAME = 1000
_OF_A_CLASS = ("__doc__", "__slots__", "__pydantic_fields__")
"""Of the special attributes that are not methods, those that users write. The rest are derived, or caches."""


class Reach(NamedTuple):
    """All that a function refers to, however indirectly."""

    digest: str
    modules: set[str]
    texts: set[str]
    """Those that are short enough to be a name or an address."""


def reach_of(function: object) -> Reach:
    walk = _Walk()
    try:
        walk.add(function)
    except RecursionError:
        raise InputError(
            f"{name_of(function)} refers to data that is nested too deeply. Load it inside the function."
        ) from None
    return Reach(walk.hash.hexdigest()[:24], walk.modules, walk.texts)


def codes_in(code: CodeType) -> Iterator[CodeType]:
    """Yield `code`, and that of each function and class inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_in(constant)


def captured_by(function: FunctionType) -> dict[str, Any]:
    """Return by name the globals that a function reads, and the variables that it closes over."""
    found = {
        name: function.__globals__[name]
        for name in _operands(function.__code__, "LOAD_GLOBAL", "LOAD_NAME")
        if name in function.__globals__ and name not in ("__name__", "__file__")
    }
    return found | _closure(function)


def _closure(function: FunctionType) -> dict[str, Any]:
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # It has no value yet.
            found[name] = cell.cell_contents
    return found


def _operands(code: CodeType, *operations: str) -> list[str]:
    steps = (step for each in codes_in(code) for step in dis.get_instructions(each))
    return sorted({step.argval for step in steps if step.opname in operations})


class _Walk:
    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        self.modules: set[str] = set()
        self.texts: set[str] = set()
        self._seen: dict[int, tuple[int, object]] = {}
        """It keeps each object alive, so that no other gets its id."""

    def add(self, value: Any) -> None:
        kind = type(value)
        if kind in _PLAIN:
            text = value if kind is bytes else (hex if kind is int else ascii)(value).encode()
            self.hash.update(b"%b %d:%b" % (kind.__name__.encode(), len(text), text))
            if kind is str and len(value) <= _LONGEST_NAME:
                self.texts.add(value)
        elif kind is not tuple and kind is not frozenset and id(value) in self._seen:
            self.hash.update(b"@%d" % self._seen[id(value)][0])
        else:
            if kind is not tuple and kind is not frozenset:
                self._seen[id(value)] = len(self._seen), value
            self.hash.update(f"{kind.__name__}(".encode())
            for part in self._parts(value):
                self.add(part)
            self.hash.update(b")")

    def _parts(self, value: Any) -> Any:
        kind = type(value)
        if kind is tuple or kind is list:
            return tuple(value)
        if kind is dict or kind is MappingProxyType:
            return tuple(value.items())
        if kind is set or kind is frozenset:  # Their order differs in each process.
            return sorted(
                value, key=lambda each: ascii(each) if type(each) in _PLAIN else reach_of(each).digest
            )
        if kind is CodeType:
            counts = value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount, value.co_flags
            names = value.co_name, value.co_names, value.co_varnames, value.co_freevars
            return value.co_code, value.co_exceptiontable, value.co_consts, names, counts
        if kind is FunctionType:
            return self._function(value)
        if kind is MethodType:
            return value.__func__, value.__self__
        if issubclass(kind, ModuleType):
            self.modules.add(value.__name__)
            return [value.__name__]
        return self._class(value) if issubclass(kind, type) else self._instance(value)

    def _function(self, function: FunctionType) -> list[Any]:
        code = function.__code__
        if not is_own_file(code.co_filename):  # A library's decorator may hold the user's function.
            self.modules.add(function.__module__ or "")
            inner = _closure(function) if "<locals>" in code.co_qualname else None
            return [function.__module__, function.__qualname__, inner]
        self.modules.update(_operands(code, "IMPORT_NAME"))
        captured = captured_by(function)
        names = sorted({name for each in codes_in(code) for name in each.co_names})
        # `helpers.LIMIT` may have been set since its file was read.
        attributes = [
            (name, vars(module)[name])
            for module in captured.values()
            if type(module) is ModuleType and is_own_file(vars(module).get("__file__") or "")
            for name in names
            if name in vars(module)
        ]
        annotations = None
        with suppress(NameError):
            annotations = function.__annotations__
        defaults = function.__defaults__, function.__kwdefaults__
        return [code, captured, attributes, defaults, annotations, function.__doc__, vars(function)]

    def _class(self, cls: type) -> list[Any]:
        if _is_library_class(cls):
            self.modules.add(cls.__module__)
            return [cls.__module__, cls.__qualname__]
        members = [
            (name, member)
            for name, member in vars(cls).items()
            if name in _OF_A_CLASS
            or not name.startswith(("__", "_abc_"))
            or (isinstance(member, FunctionType | classmethod | staticmethod) and "annotate" not in name)
        ]
        return [cls.__name__, cls.__bases__, members]

    def _instance(self, value: Any) -> list[Any]:
        kind = type(value)
        if value is os.environ:
            return []
        if isinstance(value, property):
            return [value.fget, value.fset]
        if isinstance(value, classmethod | staticmethod) or hasattr(kind, "cache_info"):
            return [value.__wrapped__]
        own = getattr(value, "__dict__", {})
        if _is_library_class(kind) and not _can_be_copied(value):
            # A client or a connection changes with use, so only its settings count.
            settings = {
                name: each
                for name, each in own.items()
                if (type(each) in _PLAIN or type(each) is FunctionType)
                and not (name.startswith("_") or (isinstance(each, str) and SECRET_NAME.search(name)))
            }
            # A `partial` keeps these out of its `__dict__`.
            return [kind, settings, *(getattr(value, each, None) for each in ("func", "args", "keywords"))]
        try:
            special = cloudpickle.Pickler.dispatch_table.get(kind)
            reduced = special(value) if special else value.__reduce_ex__(4)
        except Exception:
            return [kind, own]
        if isinstance(reduced, str):
            self.modules.add(str(getattr(value, "__module__", "")).lstrip("_"))
            return [kind, reduced]
        return [kind, *reduced[:3], *(items and list(items) for items in reduced[3:5])]


def _is_library_class(cls: type) -> bool:
    if cls.__module__ == "__main__" or cls.__module__ not in sys.modules:
        return False
    return not is_own_file(module_file(cls.__module__))


def _can_be_copied(value: object) -> bool:
    try:
        cloudpickle.dumps(value)
    except Exception:
        return False
    return True
