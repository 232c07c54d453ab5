"""Import the agent's function."""

from __future__ import annotations

import json
import os
import sys
from importlib import import_module

from seatrial.sandbox.guest import protocol, start_method, task
from seatrial.sandbox.guest.explaining import explain, import_advice
from seatrial.sandbox.guest.modules import is_library, module_files
from seatrial.sandbox.guest.plan import Failed, Plan
from seatrial.sandbox.guest.warming import ahead

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any

    from seatrial.sandbox.guest.replacing.replacer import Replacer

    AgentFunction = Callable[[task.Task], object]

_CLOCK = "seatrial.sandbox.guest.clock"
_NOT_IMPORTED = "Could not import the agent"
_moment: str | None = None


def prepare(plan: Plan) -> None:
    """Load the parts of Seatrial that the trials will use, while no file of the agent's can shadow them."""
    if plan.uses_tools or plan.interface:
        import_module("seatrial.sandbox.guest.tool_client")
    if plan.packed:
        import_module("seatrial.sandbox.guest.unpacking")
    if plan.watched:
        import_module("seatrial.sandbox.guest.watching").ignore_calls_of_this_process()
    _set_up_children_and_clock(plan)


def prepare_child(plan: Plan) -> None:
    """Set up a process that `multiprocessing` started afresh, before it imports any of the agent's code."""
    _set_up_children_and_clock(plan)
    _intercept_functions(plan)


def _set_up_children_and_clock(plan: Plan) -> None:
    if plan.linux and sys.version_info >= (3, 14):
        start_method.default_to_fork()
    if has_sqlite := bool(plan.private_root) and protocol.DATABASE in plan.private_names:
        import_module("seatrial.sandbox.guest.sqlite").redirect(plan)
    if plan.replaced or plan.watched or plan.now or has_sqlite:
        start_method.prepare_spawned_children(plan, lambda: _moment)
    set_clock(plan.now)


def _intercept_functions(plan: Plan) -> Replacer | None:
    watcher = None
    if plan.watched:
        from seatrial.sandbox.guest.watching import Watcher

        watcher = Watcher(plan)
        watcher.install()
    replacer = None
    if plan.replaced:
        from seatrial.sandbox.guest.replacing.replacer import Replacer

        replacer = Replacer(plan, watcher.rewrite if watcher else None)
    functions = replacer.for_children() if replacer else {}
    if functions or plan.edits or plan.servers:
        from seatrial.sandbox.guest.replacing import children

        children.intercept_programs(children.settings_for(plan, functions))
    return replacer


def load_ahead(plan: Plan, control: int) -> AgentFunction | None:
    """Load all that trials can share. Returns None if each of them must load the agent itself."""
    sys.path[:0] = search_path(plan)
    replacer = _intercept_functions(plan)
    if plan.libraries is None:
        agent = None if plan.service else load_agent(plan)
        if plan.service:
            import_module("seatrial.sandbox.guest.serving.python").load_ahead(plan)
        if replacer:
            protocol.write_all(control, protocol.frame(protocol.SIGNATURES, replacer.confirm()))
        ahead.warm_up(agent)
        return agent
    for name in plan.libraries:
        ahead.try_import(name)
    ahead.warm_up(None)
    return None


def try_without_database(plan: Plan, control: int) -> None:
    """Import the agent to find what it loads. Only a trial has a database, so an error may be for want of one."""
    try:
        load_ahead(plan, control)
    except Failed as error:
        is_of_the_code = isinstance(error.__context__, ImportError | SyntaxError | NameError | KeyError)
        if is_of_the_code or not str(error).startswith(_NOT_IMPORTED):
            raise


def load_agent(plan: Plan) -> AgentFunction:
    """Import the agent's function and its data interface. Raises `Failed` with advice."""
    module_name, _, name = (plan.python or "").rpartition(":")
    if not module_name or not name:
        raise Failed(f"{plan.python!r} names no function. Write file.py:name or package.module:name.")
    try:
        if plan.packed:
            module = type(sys)(module_name)
            setattr(module, name, import_module("seatrial.sandbox.guest.unpacking").unpack(plan.packed))
        else:
            module = import_agent(module_name, plan.folder)
        if plan.interface:
            from seatrial.sandbox.guest.interface import load_interface

            load_interface(plan.interface)
        return _function(module, module_name, name)
    except Failed:
        raise
    except BaseException as error:
        raise Failed(f"{_NOT_IMPORTED} {plan.python}: {explain(error)}{import_advice(error, plan)}") from None


def load_module(name: str, plan: Plan) -> None:
    """Import the module of a server's application. Raises `Failed` with advice."""
    try:
        import_module(name)
    except BaseException as error:
        raise Failed(f"Could not import {name}: {explain(error)}{import_advice(error, plan)}") from None


def set_clock(moment: str | None) -> None:
    global _moment
    if moment or _CLOCK in sys.modules:
        _moment = moment
        import_module(_CLOCK).freeze_clock(moment)


def describe_imports(plan: Plan, hazard: str) -> str:
    """Encode what the harness needs to start a parent that loads only the agent's libraries."""
    libraries = [name for name, file in module_files().items() if is_library(file)]
    changed = {name: value for name, value in os.environ.items() if plan.env.get(name) != value}
    env = {name: value for name, value in changed.items() if name not in ("HOME", "TMPDIR")}
    return json.dumps({"hazard": hazard, "libraries": libraries, "env": env})


def search_path(plan: Plan) -> list[str]:
    module_name = (plan.python or "").rpartition(":")[0]
    paths = [plan.folder, plan.project, os.path.join(plan.project, "src")]
    if module_name.endswith(".py"):
        path = os.path.abspath(module_name)
        paths[:0] = [package_root(path), os.path.dirname(path)]
    return [path for path in dict.fromkeys(plan.first_paths + paths) if os.path.isdir(path)]


def package_root(file: str) -> str:
    folder = os.path.dirname(file)
    while os.path.isfile(os.path.join(folder, "__init__.py")) and os.path.basename(folder).isidentifier():
        folder = os.path.dirname(folder)
    return folder


def import_agent(module_name: str, folder: str) -> ModuleType:
    if not module_name.endswith(".py"):
        return import_module(module_name)
    path = os.path.normpath(os.path.join(folder, module_name))
    if not os.path.isfile(path):
        raise Failed(f"The agent's file {path} does not exist, or is hidden from the agent.")
    stem = os.path.relpath(path, package_root(path))[:-3]
    name = stem.replace("/", ".").removesuffix(".__init__")
    if "/" in stem and "." not in stem:
        return import_module(name)  # By its full name, so that its relative imports work.
    from importlib.machinery import ModuleSpec, SourceFileLoader

    name = f"{name}_agent" if name in sys.modules else name
    loader = SourceFileLoader(name, path)
    module = sys.modules[name] = type(sys)(name)
    vars(module).update(__file__=path, __loader__=loader, __spec__=ModuleSpec(name, loader, origin=path))
    loader.exec_module(module)
    return module


def member(module: ModuleType, module_name: str, name: str) -> Any:
    found: Any = module
    try:
        for part in name.split("."):
            found = getattr(found, part)
    except AttributeError:
        from difflib import get_close_matches

        advice = "".join(f" Did you mean {near!r}?" for near in get_close_matches(name, vars(module), n=1))
        raise Failed(f"{module_name} has no {name!r}.{advice}") from None
    return found


def _function(module: ModuleType, module_name: str, name: str) -> AgentFunction:
    found = member(module, module_name, name)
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
