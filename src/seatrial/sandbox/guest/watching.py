"""Report each call of the agent's own functions that a check names.

Only code in the agent's process can see such a call. The gateway has recorded it before the function's body
runs, so the agent cannot take the report back.
"""

from __future__ import annotations

import ast
import builtins
import json
import os
import re
import sys
from contextvars import ContextVar
from fnmatch import fnmatchcase
from importlib.machinery import SourceFileLoader

from seatrial.sandbox.guest import tool_client
from seatrial.sandbox.guest.modules import is_library, is_ours
from seatrial.sandbox.guest.values import FRAMEWORK_CONTEXT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import CodeType
    from typing import Any

    from seatrial.sandbox.guest.plan import Plan

    Definition = ast.FunctionDef | ast.AsyncFunctionDef

_HOOK = "__seatrial_call__"
_TOOL_METHODS = ("forward", "_run", "_arun", "run", "execute", "__call__")
"""What frameworks call on a class that stands for one tool."""
_CALLS_A_MOCK = re.compile(r"(\btools\.a?call|\.call_tool)$")
_HOLDS_TOOLS = re.compile(r"(?i)(tools|actions|handlers|functions|registry|dispatch|tool_?map)$")
_AROUND_TOOLS = re.compile(r"guardrail|middleware|toolset|^(wrap|before|after|prepare|list)_")
"""In the name of a decorator for code that guards or lists tools, such as `tool_input_guardrail`."""
_MOST_CHARACTERS = 100_000
_current: ContextVar[_Call | None] = ContextVar("seatrial_call", default=None)
parameters: dict[str, list[str]] = {}
"""By the name of each function that is watched."""


class Watcher:
    """Adds the reports to the agent's modules as they are compiled, once it is installed."""

    def __init__(self, plan: Plan, found: dict[str, list[str]] = parameters) -> None:
        self._found = found
        self._exact = {_letters(name) for name in plan.watched if "*" not in name}
        self._patterns = [name.casefold() for name in plan.watched if "*" in name]
        self._entry_module, _, self._entry = (plan.python or "").rpartition(":")
        self._wired = {_letters(name) for name in plan.wired}
        self._wired |= {_letters(re.split("[:.]", each)[-1]) for each in plan.replaced.values()}

    def install(self) -> None:
        _Call.agents_package = (
            "" if self._entry_module.endswith(".py") else self._entry_module.partition(".")[0]
        )
        setattr(builtins, _HOOK, _Call)
        get_code = SourceFileLoader.get_code

        def get_watched_code(loader: SourceFileLoader, fullname: str) -> CodeType | None:
            if self._is_own(loader.path, fullname) and (tree := self._rewritten(loader.path)):
                return compile(tree, loader.path, "exec", dont_inherit=True)
            return get_code(loader, fullname)

        SourceFileLoader.get_code = get_watched_code  # type: ignore[method-assign, assignment]

    def rewrite(self, tree: ast.Module) -> bool:
        """Add the reports to a module's functions. Returns whether it has any to watch."""
        found = list(self._watched(tree))
        for definition, name in found:
            _report_calls(definition, name)
        lambdas = [pair for node in ast.walk(tree) for pair in _named_lambdas(node) if self._watches(*pair)]
        for each, name in (*found, *lambdas):
            known = self._found.setdefault(name, [])
            known += [parameter for parameter in _parameters_of(each.args) if parameter not in known]
        for function, name in lambdas:
            call = _statement(f"{_HOOK}.around({name!r}, {_values_of(function.args)}, lambda: 0)", function)
            call.value.args[2].body, function.body = function.body, call.value  # type: ignore[attr-defined]
        sites = [node for node in ast.walk(tree) if isinstance(node, ast.Call) and self._may_be_a_tool(node)]
        for site in sites:
            hook: Any = _statement(f"{_HOOK}.if_installed()", site)
            hook.value.args, site.func = [site.func], hook.value
        for handler in ast.walk(tree) if found else ():
            if isinstance(handler, ast.ExceptHandler):
                handler.body.insert(0, _statement(f"{_HOOK}.caught()", handler))
        return bool(found or sites or lambdas)

    def _watches(self, function: ast.Lambda, name: str) -> bool:
        """A lambda that hands on to a mock, or to a function of its own name, is only a wrapper."""
        callees = [_callee(node) for node in _within(function) if isinstance(node, ast.Call)]
        if _letters(name) in self._wired or any(
            _CALLS_A_MOCK.search(each) or _letters(each.rpartition(".")[2]) == _letters(name)
            for each in callees
        ):
            return False
        return self.watches_name(name)

    def watches_name(self, name: str) -> bool:
        patterns = (each for each in self._patterns if each.strip("*"))
        return _letters(name) in self._exact or any(fnmatchcase(name.casefold(), each) for each in patterns)

    def _may_be_a_tool(self, call: ast.Call) -> bool:
        """A name of one word, such as `search`, is too common in libraries to be taken for the tool."""
        name = (
            _callee(call.func).rpartition(".")[2] if isinstance(call.func, ast.Name | ast.Attribute) else ""
        )
        is_named = _letters(name) in self._exact and _letters(name) not in self._wired
        return is_named and _letters(name) != name

    def _is_own(self, path: str, module: str) -> bool:
        return not is_library(path) or module.partition(".")[0] == _Call.agents_package

    def _rewritten(self, path: str) -> ast.Module | None:
        with open(path, "rb") as file:
            source = file.read()
        spelt = source.decode(errors="replace").casefold().replace("_", "").replace("-", "")
        if not self._patterns and not any(name in spelt for name in self._exact):
            return None
        tree = ast.parse(source, path)
        return tree if self.rewrite(tree) else None

    def _watched(self, scope: ast.AST) -> Iterator[tuple[Definition, str]]:
        class_name = _tool_name_of(scope) if isinstance(scope, ast.ClassDef) else None
        for node in _within(scope):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                yield from self._watched(node)
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                given = class_name if node.name in _TOOL_METHODS else None
                if (name := self._name_of(node, given)) and not _calls_a_mock(node):
                    yield node, name

    def _name_of(self, definition: Definition, given: str | None) -> str | None:
        """Return the name under which a function is watched, if it is."""
        marks = [each for each in definition.decorator_list if _makes_a_tool(each)]
        names = (
            [given] if given else [*(name for mark in marks for name in _names_given(mark)), definition.name]
        )
        if not given and (definition.name == self._entry or definition.name.startswith("__")):
            return None
        if not self._wired.isdisjoint(map(_letters, (*names, definition.name))):
            return None
        # `*` alone means every tool, and not every function.
        patterns = [each for each in self._patterns if given or marks or each.strip("*")]
        for name in names:
            if _letters(name) in self._exact or any(fnmatchcase(name.casefold(), each) for each in patterns):
                return name
        return None


class _Call:
    """One call of a watched function, as a context manager around its body."""

    loader_pid = 0
    """The process that imports the agent ahead of the trials, and has no gateway."""
    agents_package = ""

    def __init__(self, name: str, values: dict[str, Any]) -> None:
        self._name, self._values = name, values
        self._place = self._result = self._caught = None

    def __enter__(self) -> None:
        outer = _current.get()
        # A tool often hands on to a client's method of the same name. That is one call.
        self._is_inner = (
            outer is not None and outer._is_open and _letters(outer._name) == _letters(self._name)
        )
        self._is_open: bool = True
        if not self._is_inner and os.getpid() != self.loader_pid:
            args = {name: _as_data(value) for name, value in self._values.items()}
            if len(args) == 1 and isinstance(only := next(iter(args.values())), dict):
                args = only | args
            self._place = tool_client.report({"type": "called", "name": self._name, "args": args})
        self._outer = outer
        _current.set(self)

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._is_open = False
        _current.set(self._outer)
        if self._is_inner and self._outer:
            self._outer._caught = self._outer._caught or self._caught
        elif self._place is not None:
            outcome = {"result": _as_data(self._result), "error": _described(error), "caught": self._caught}
            tool_client.report({"type": "returned", "place": self._place, **outcome})

    @staticmethod
    def if_installed(function: Any) -> Any:
        """Watch one call of an installed package's function, whose own source is left as it is."""
        inner = function
        while hasattr(inner, "__code__") and hasattr(inner, "__wrapped__"):
            inner = inner.__wrapped__
        code = getattr(inner, "__code__", None)
        if not (code and "-packages/" in code.co_filename) or is_ours(code.co_filename):
            return function
        names = [name for name in code.co_varnames[: code.co_argcount] if name not in ("self", "cls")]

        def watched(*args: Any, **options: Any) -> Any:
            with _Call(function.__name__, dict(zip(names, args, strict=False)) | options):
                return _Call.gave(function(*args, **options))

        package = getattr(inner, "__globals__", {}).get("__name__", "").partition(".")[0]
        return function if package == _Call.agents_package else watched

    @staticmethod
    def around(name: str, values: dict[str, Any], body: Any) -> Any:
        with _Call(name, values):
            return _Call.gave(body())

    @staticmethod
    def gave(result: Any) -> Any:
        if call := _current.get():
            call._result = result
        return result

    @staticmethod
    def caught() -> None:
        """Keep the last error that the function handled, since it may hide one that the sandbox caused."""
        if call := _current.get():
            call._caught = _described(sys.exception())  # type: ignore[assignment]


def ignore_calls_of_this_process() -> None:
    _Call.loader_pid = os.getpid()


def report_functions() -> None:
    """Tell the gateway which functions were watched, so that no call of one means that it did not run."""
    if parameters:
        tool_client.report({"type": "watching", "functions": parameters})


def _given(arguments: ast.arguments) -> Iterator[ast.arg]:
    """Yield a function's parameters, but for those in which Python or a framework passes its own state."""
    for node in ast.iter_child_nodes(arguments):
        if isinstance(node, ast.arg) and node.arg not in ("self", "cls"):
            kind = ast.unparse(node.annotation) if node.annotation else ""
            if not (kind and re.search(rf"\b({FRAMEWORK_CONTEXT})\b", kind)):
                yield node


def _parameters_of(arguments: ast.arguments) -> list[str]:
    return ["**" if node is arguments.kwarg else node.arg for node in _given(arguments)]


def _values_of(arguments: ast.arguments) -> str:
    """Write an expression for a function's arguments by name."""
    names = [node.arg for node in _given(arguments)]
    values = ", ".join(
        f"**{each}" if arguments.kwarg and each == arguments.kwarg.arg else f"{each!r}: {each}"
        for each in names
    )
    return f"{{{values}}}"


def _named_lambdas(node: ast.AST) -> Iterator[tuple[ast.Lambda, str]]:
    """Return the lambdas that are named by an assignment, a table of tools, or a tool's constructor."""
    named: list[tuple[ast.AST | None, object]] = []
    if isinstance(node, ast.Assign | ast.AnnAssign):
        target = _callee(node.targets[0] if isinstance(node, ast.Assign) else node.target).rpartition(".")[2]
        named = [(node.value, target)]
        # Any other table under a tool's name may hold its guard or its message.
        if isinstance(node.value, ast.Dict) and _HOLDS_TOOLS.search(target):
            named = [
                *zip(node.value.values, (getattr(key, "value", 0) for key in node.value.keys), strict=True)
            ]
    elif isinstance(node, ast.Call) and "tool" in _callee(node).casefold():
        functions = [
            *node.args,
            *(each.value for each in node.keywords if each.arg in ("func", "fn", "function")),
        ]
        named = [(each, name) for name in _names_given(node)[:1] for each in functions]
    return ((each, name) for each, name in named if isinstance(each, ast.Lambda) and isinstance(name, str))


def _report_calls(definition: Definition, name: str) -> None:
    block: Any = _statement(f"with {_HOOK}({name!r}, {_values_of(definition.args)}): pass", definition)
    start = 0 if ast.get_docstring(definition) is None else 1
    nodes = list(_within(definition))
    if any(isinstance(node, ast.Yield | ast.YieldFrom) for node in nodes):
        definition.body.insert(start, block)  # A generator may never be finished.
        return
    for node in nodes:
        if isinstance(node, ast.Return) and node.value:
            call = _statement(f"{_HOOK}.gave()", node).value  # type: ignore[attr-defined]
            call.args, node.value = [node.value], call
    block.body = definition.body[start:] or block.body
    definition.body[start:] = [block]


def _statement(source: str, place: ast.AST) -> ast.stmt:
    statement = ast.parse(source).body[0]
    for node in ast.walk(statement):
        ast.copy_location(node, place)
    return statement


def _within(scope: ast.AST) -> Iterator[ast.AST]:
    for node in ast.iter_child_nodes(scope):
        yield node
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.Lambda):
            yield from _within(node)


def _tool_name_of(owner: ast.ClassDef) -> str | None:
    """Read `name = "..."` from a subclass of a framework's tool."""
    for node in owner.body if any("tool" in _callee(base).casefold() for base in owner.bases) else ():
        if isinstance(node, ast.Assign | ast.AnnAssign) and isinstance(node.value, ast.Constant):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            if _callee(target) == "name" and isinstance(node.value.value, str):
                return node.value.value
    return None


def _makes_a_tool(decorator: ast.expr) -> bool:
    name = _callee(decorator).casefold()
    return "tool" in name and not _AROUND_TOOLS.search(name.rpartition(".")[2])


def _names_given(decorator: ast.expr) -> list[str]:
    if not isinstance(decorator, ast.Call):
        return []
    given = [*decorator.args[:1], *(each.value for each in decorator.keywords if "name" in (each.arg or ""))]
    return [each.value for each in given if isinstance(each, ast.Constant) and isinstance(each.value, str)]


def _callee(node: ast.AST) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_callee(node.value)}.{node.attr}"
    return _callee(node.func) if isinstance(node, ast.Call) else getattr(node, "id", "")


def _calls_a_mock(definition: Definition) -> bool:
    """A wrapper that turns a call down has done nothing, and the gateway sees the calls that it lets through."""
    calls = (_callee(node) for node in _within(definition) if isinstance(node, ast.Call))
    return any(_CALLS_A_MOCK.search(call) or call.endswith(f"data.{definition.name}") for call in calls)


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name)).casefold()


def _described(error: BaseException | None) -> str | None:
    return None if error is None else f"{type(error).__name__}: {error}"[:2000]


def _as_data(value: object) -> Any:
    try:
        text = json.dumps(value, default=_unknown, allow_nan=False)
        return json.loads(text) if len(text) <= _MOST_CHARACTERS else text[:_MOST_CHARACTERS]
    except Exception:
        return f"<{type(value).__name__}>"


def _unknown(value: Any) -> object:
    if hasattr(type(value), "model_dump"):
        return value.model_dump(mode="json", by_alias=True)
    if hasattr(type(value), "__dataclass_fields__"):
        return {name: getattr(value, name) for name in value.__dataclass_fields__}
    if type(value).__module__.partition(".")[0] in ("decimal", "datetime", "pathlib", "uuid"):
        return str(value)
    return f"<{type(value).__name__}>"
