"""A suite's world: its tools and its data, loaded once."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from seatrial.core.case import Case
from seatrial.core.errors import InputError, Problem
from seatrial.core.suite import Suite
from seatrial.core.tools import Signature
from seatrial.world.faults import Saboteur
from seatrial.world.fit import check_case_tools, check_fit, check_replaced, check_safety_checks, check_tools
from seatrial.world.loading import Data, Loader
from seatrial.world.mocks import Answering, MockMaker
from seatrial.world.view import DataView, View


class World:
    """Raises `InputError` if a tool cannot work, or a case speaks of data that is not there."""

    def __init__(self, suite: Suite) -> None:
        self._suite = suite
        folder = Path(suite.source.folder)
        self._maker = MockMaker(folder)
        with _placed(suite):
            self._mocks = self._maker.make(suite.tools)
            self._loader = Loader(folder, suite.world)
        self._has_functions = any(tool.function for tool in suite.tools.values())
        names = set(self._mocks)
        for case in suite.cases:
            if self._is_plain(case):
                continue
            with _placed(suite, case):
                names.update(self._check(case))
        with _placed(suite):
            for faults in filter(None, {suite.faults, *(case.faults for case in suite.cases)}):
                check_tools(faults.tools, names, "`faults.tools`")

    def adopt(self, signatures: Mapping[str, Signature]) -> None:
        """Give the replaced tools the schemas of the functions that they replace."""
        if not signatures:
            return
        suite = self._suite
        self._maker.signatures = signatures
        with _placed(suite):
            self._mocks = self._maker.make(suite.tools)
        for case in suite.cases:
            with _placed(suite, case):
                check_replaced(suite.tools_of(case), case, signatures)
                self._check(case)

    def view(self, case: Case, repeat: int | None) -> View:
        """The private world of one trial. With no `repeat`, it injects no faults."""
        data = self._loader.load(case.world)
        tools = self._tools(case, data)
        saboteur = None if repeat is None else saboteur_of(self._suite, case, repeat)
        if data is None:
            return View(tools, case.now, saboteur)
        return DataView(tools, saboteur, case, data, case.timeout or self._suite.timeout)

    def _tools(self, case: Case, data: Data | None) -> Mapping[str, Answering]:
        mocks = self._mocks | self._maker.make(case.tools) if case.tools else self._mocks
        return {**data.queries, **mocks} if data and data.queries else mocks

    def _is_plain(self, case: Case) -> bool:
        """Whether the loader knew all that there is to know of this case, and so has checked it."""
        expect = case.expect
        checks = expect.state or expect.rules or expect.needles or expect.injections
        return not (checks or case.tools or case.world or self._suite.world or self._has_functions)

    def _check(self, case: Case) -> Mapping[str, Answering]:
        check_case_tools(case, self._suite.tools)
        data = self._loader.load(case.world)
        tools = self._tools(case, data)
        for name, tool in tools.items():
            if tool.uses_world and data is None:
                raise InputError(f"The tool {name!r} takes `world`. Add a `world` to the suite or case.")
        for expect in case.expectations:
            check_safety_checks(expect, tools)
        check_fit(case.expect, data.tables if data else None, tools)
        return tools


def saboteur_of(suite: Suite, case: Case, repeat: int) -> Saboteur | None:
    faults = case.faults or suite.faults
    return Saboteur(faults, case.id, repeat) if faults else None


@contextmanager
def _placed(suite: Suite, case: Case | None = None) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        prefix = f"Case {case.id!r}: " if case else ""
        file = suite.source.path or None
        placed = (each if each.file else Problem(prefix + each.message, file) for each in error.problems)
        raise InputError(*placed) from None
