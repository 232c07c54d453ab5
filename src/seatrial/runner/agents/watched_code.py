"""Have the copied functions that checks name report their calls, as the sandbox does for those it imports."""

import ast
import linecache
import os
from collections import defaultdict
from types import CodeType

from seatrial.core.errors import InputError
from seatrial.files.functions import is_own_file
from seatrial.sandbox.config import SandboxConfig
from seatrial.sandbox.guest.plan import Plan
from seatrial.sandbox.guest.watching import Watcher
from seatrial.suites.function_digests import codes_in

_Places = dict[tuple[str, int], list[CodeType]]


class WatchedCode:
    """Compiles each file or notebook cell again with the reports. None of its source enters the sandbox."""

    def __init__(self, config: SandboxConfig, agent: object) -> None:
        self._is_needed, self._entry = bool(config.watched), getattr(agent, "__code__", None)
        plan = Plan(
            watched=config.watched, wired=config.wired, replaced=config.replaced, python=config.agent.python
        )
        self.parameters: dict[str, list[str]] = {}
        self._watcher = Watcher(plan, self.parameters)
        self._files: dict[str, tuple[_Places, _Places]] = {}
        self._settled: dict[int, CodeType] = {}
        """By id, the code that has its reports already."""

    def version_of(self, code: CodeType) -> CodeType:
        """Return the code to run. Raises `InputError` if a call that a check names would go unseen."""
        if not (self._is_needed and is_own_file(code.co_filename)) or id(code) in self._settled:
            return code
        if (watched := self._watched(code)) is not code:
            self._settled |= {id(each): each for each in codes_in(watched)}
        return watched

    def _watched(self, code: CodeType) -> CodeType:
        if code.co_filename not in self._files:
            self._files[code.co_filename] = self._compiled(code.co_filename)
        plain, watched = (
            each[code.co_qualname, code.co_firstlineno] for each in self._files[code.co_filename]
        )
        if len(plain) == len(watched):
            for exact in (True,) if os.path.isfile(code.co_filename) else (True, False):
                for before, after in zip(plain, watched, strict=True):
                    if _outline(before, exact) == _outline(code, exact):
                        return code if after == before else after
        for each in codes_in(code):
            is_lambda = each.co_name == "<lambda>" and each is code
            if each is not self._entry and (is_lambda or self._watcher.watches_name(each.co_name)):
                raise InputError(
                    f"Calls of {each.co_qualname} cannot be recorded, since {code.co_filename} does not hold its "
                    "source as it runs now. Define it again in a file or a cell, or list it under `tools`."
                )
        return code

    def _compiled(self, file: str) -> tuple[_Places, _Places]:
        linecache.checkcache(file)
        try:
            tree = ast.parse("".join(linecache.getlines(file)), file)
            plain = _by_place(tree, file)
        except SyntaxError:
            return defaultdict(list), defaultdict(list)
        return plain, _by_place(tree, file) if self._watcher.rewrite(tree) else plain


def _by_place(tree: ast.Module, file: str) -> _Places:
    places: _Places = defaultdict(list)
    for code in codes_in(compile(tree, file, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)):
        places[code.co_qualname, code.co_firstlineno].append(code)
    return places


def _outline(code: CodeType, exact: bool) -> list[object]:
    """A notebook compiles each statement alone, which changes some instructions but not their places."""
    return [
        (
            (each.co_names, each.co_varnames, each.co_freevars),
            [constant for constant in each.co_consts if not isinstance(constant, CodeType)],
            {place for place in each.co_positions() if place[2] is not None},
            exact and each.co_code,
        )
        for each in codes_in(code)
    ]
