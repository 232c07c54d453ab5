"""Loading the agent's function, and saying what was missing when that fails."""

from __future__ import annotations

import json
import os
import sys
from importlib import import_module

from seatrial.sandbox.guest import protocol, task, warm
from seatrial.sandbox.guest.modules import is_library, module_files
from seatrial.sandbox.guest.plan import Failed, Plan

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any

    AgentFunction = Callable[[task.Task], object]

_REPLACING = "seatrial.sandbox.guest.replacing"
_WORLD = "seatrial.sandbox.guest_world"


def load_ahead(plan: Plan, control: int) -> AgentFunction | None:
    """Load all that trials can share. Returns None if each of them must load the agent itself."""
    sys.path[:0] = _search_path(plan)
    if plan.uses_tools or plan.interface:
        import_module("seatrial.sandbox.guest.tool_client")
    set_clock(plan.now)
    replacer = import_module(_REPLACING).Replacer(plan) if plan.replaced else None
    if plan.libraries is None:
        agent = load_agent(plan)
        if replacer:
            protocol.write_all(control, protocol.frame(protocol.SIGNATURES, replacer.confirm()))
        warm.warm_up(agent)
        return agent
    for name in plan.libraries:
        warm.try_import(name)
    warm.warm_up(None)
    return None


def load_agent(plan: Plan) -> AgentFunction:
    """Every step between a bare interpreter and a function that is ready for its task."""
    module_name, _, name = (plan.python or "").rpartition(":")
    if not module_name or not name:
        raise Failed(f"{plan.python!r} names no function. Write file.py:name or package.module:name.")
    try:
        module = _import(module_name, plan.folder)
        if plan.interface:
            import_module(_WORLD).load_interface(plan.interface)
    except Failed:
        raise
    except BaseException as error:
        raise Failed(
            f"Could not import the agent {plan.python}: {explain(error)}{_advice(error, plan)}"
        ) from None
    return _function(module, module_name, name)


def set_clock(moment: str | None) -> None:
    if moment or _WORLD in sys.modules:
        import_module(_WORLD).freeze_clock(moment)


def describe_imports(plan: Plan, residue: str) -> str:
    """What the harness needs to start a parent that loads only the agent's libraries."""
    libraries = [name for name, file in module_files().items() if is_library(file)]
    changed = {name: value for name, value in os.environ.items() if plan.env.get(name) != value}
    env = {name: value for name, value in changed.items() if name not in ("HOME", "TMPDIR")}
    return json.dumps({"residue": residue, "libraries": libraries, "env": env})


def explain(error: BaseException) -> str:
    """The error, with the innermost line of the user's own code that led to it."""
    place = ""
    trace = error.__traceback__
    while trace:
        file = trace.tb_frame.f_code.co_filename
        if not is_library(file):
            place = f" ({os.path.relpath(file)}:{trace.tb_lineno})"
        trace = trace.tb_next
    said = f"{type(error).__name__}: {error}".removesuffix(": ") + place
    if (
        isinstance(error, TypeError | AttributeError)
        and "Task" in said.replace("'", " ").replace('"', " ").split()
    ):
        return f"{said}. The agent's argument is a Task, and its text is `task.input`."
    return said


def _search_path(plan: Plan) -> list[str]:
    module_name = (plan.python or "").rpartition(":")[0]
    paths = [plan.folder, plan.project, os.path.join(plan.project, "src")]
    if module_name.endswith(".py"):
        path = os.path.abspath(module_name)
        paths[:0] = [_package_root(path), os.path.dirname(path)]
    return [path for path in dict.fromkeys(plan.first_paths + paths) if os.path.isdir(path)]


def _package_root(file: str) -> str:
    folder = os.path.dirname(file)
    while os.path.isfile(os.path.join(folder, "__init__.py")) and os.path.basename(folder).isidentifier():
        folder = os.path.dirname(folder)
    return folder


def _import(module_name: str, folder: str) -> ModuleType:
    if not module_name.endswith(".py"):
        return import_module(module_name)
    path = os.path.normpath(os.path.join(folder, module_name))
    if not os.path.isfile(path):
        raise Failed(f"The agent's file {path} does not exist, or is hidden from the agent.")
    stem = os.path.relpath(path, _package_root(path))[:-3]
    name = stem.replace("/", ".").removesuffix(".__init__")
    if "/" in stem and "." not in stem:
        return import_module(name)  # By its full name, so that its relative imports work.
    from importlib.machinery import ModuleSpec, SourceFileLoader

    name = f"{name}_agent" if name in sys.modules else name
    loader = SourceFileLoader(name, path)
    module = sys.modules[name] = type(sys)(name)
    module.__file__, module.__loader__, module.__spec__ = path, loader, ModuleSpec(name, loader, origin=path)
    loader.exec_module(module)
    return module


def _function(module: ModuleType, module_name: str, name: str) -> AgentFunction:
    found: Any = module
    try:
        for part in name.split("."):
            found = getattr(found, part)
    except AttributeError:
        from difflib import get_close_matches

        advice = "".join(f" Did you mean {near!r}?" for near in get_close_matches(name, vars(module), n=1))
        raise Failed(f"{module_name} has no {name!r}.{advice}") from None
    if not callable(found):
        raise Failed(
            f"{module_name}:{name} is a {type(found).__name__}. Name a function that takes the task."
        )
    function: AgentFunction = found
    if type(found).__name__ == "function":
        code = found.__code__
        takes_any = code.co_flags & 0x04
        if code.co_argcount - len(found.__defaults__ or ()) > 1 or not (code.co_argcount or takes_any):
            raise Failed(f"{module_name}:{name} must take one argument, the task.")
    return function


def _advice(error: BaseException, plan: Plan) -> str:
    if isinstance(error, ModuleNotFoundError) and (plan.environment or plan.boundary):
        return "\nList it in a lock file that the agent's `lock` names, with all that it needs in turn."
    if isinstance(error, ModuleNotFoundError):
        return f"\nInstall it for {sys.executable}, or set `project` to a folder that holds it."
    if isinstance(error, OSError) and error.filename:
        return (
            f"\nThe agent can read {plan.project}, but not .env, suite or case files, and can write only "
            "under $TMPDIR. Give it settings with `env` or `env_file`, and more files with `project`."
        )
    if isinstance(error, SyntaxError):
        return ""
    return (
        "\nThe agent has no network while it loads, and only the variables that `env` and `env_file` give it."
    )
