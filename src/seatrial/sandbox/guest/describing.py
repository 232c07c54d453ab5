"""Stand in as the agent, and answer with a description of the real one, which is imported but not called."""

import inspect
import os
import sys
from contextlib import suppress
from typing import Any

from seatrial.sandbox.guest import load
from seatrial.sandbox.guest.explaining import explain
from seatrial.sandbox.guest.modules import is_library, own_files
from seatrial.sandbox.guest.plan import Failed
from seatrial.sandbox.guest.replacing.definitions import imported_by
from seatrial.sandbox.guest.task import Task

_MOST_FILES = 2000


def describe(task: Task) -> dict[str, object]:
    """`task.input` names the agent, as the suite would."""
    module_name, _, name = task.input.rpartition(":")
    if module_name.endswith(".py"):
        path = os.path.abspath(module_name)
        sys.path[:0] = [load.package_root(path), os.path.dirname(path)]
    try:
        module = load.import_agent(module_name, os.getcwd())
        found = load.member(module, module_name, name)
    except BaseException as error:
        return {"error": str(error) if isinstance(error, Failed) else explain(error)}
    file = os.path.realpath(module.__file__ or "")
    described: dict[str, object] = {
        "file": file,
        "files": _sources(file),
        "classes": [f"{kind.__module__.partition('.')[0]}.{kind.__name__}" for kind in type(found).__mro__],
    }
    described |= _dependencies(found)
    if callable(found) and not isinstance(found, type):
        with suppress(TypeError, ValueError):
            described |= _signature(found)
    return described


def _dependencies(agent: Any) -> dict[str, object]:
    """Describe the class that pydantic-ai takes as `deps`, or the Agents SDK as `context`."""
    with suppress(Exception):
        kind = getattr(agent, "deps_type", None) or agent.__orig_class__.__args__[0]
        if isinstance(kind, type) and not is_library(inspect.getfile(kind)):
            parameters = _signature(kind)["parameters"]
            return {"needs": {"module": kind.__module__, "name": kind.__name__, "parameters": parameters}}
    return {}


def _signature(found: Any) -> dict[str, object]:
    options: dict[str, Any] = {}
    if sys.version_info >= (3, 14):  # An annotation may name what only a type checker imports.
        from annotationlib import Format

        options["annotation_format"] = Format.STRING
    parameters = [
        {
            "name": each.name,
            "annotation": "" if each.annotation is each.empty else _written(each.annotation),
            "required": each.default is each.empty,
            "by_keyword": each.kind is each.KEYWORD_ONLY,
        }
        for each in inspect.signature(found, **options).parameters.values()
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]
    functions = (found, inspect.unwrap(found), type(found).__call__)
    return {
        "parameters": parameters,
        "streams": any(
            inspect.isgeneratorfunction(each) or inspect.isasyncgenfunction(each) for each in functions
        ),
        "is_async": any(
            inspect.iscoroutinefunction(each) or inspect.isasyncgenfunction(each) for each in functions
        ),
    }


def _written(annotation: object) -> str:
    return annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)


def _sources(file: str) -> list[str]:
    """List the agent's own files, with those that it imports only inside functions."""
    found = list(dict.fromkeys([file, *map(os.path.realpath, own_files().values())]))
    for each in found:
        with suppress(SyntaxError, OSError, ValueError):
            new = dict.fromkeys(path for path in imported_by(each) if not is_library(path))
            found += [path for path in new if path not in found][: max(0, _MOST_FILES - len(found))]
    return [each for each in found if each.endswith(".py")]
