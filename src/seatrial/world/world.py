"""Load a suite's tools and data once, and give each trial a private view of them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from seatrial.core.case import Case
from seatrial.core.errors import InputError, Problem
from seatrial.core.suite import Suite
from seatrial.core.tools import Signature
from seatrial.world.faults import FaultInjector
from seatrial.world.loading import WorldData, WorldLoader
from seatrial.world.mocks import MockFactory, TrialTool
from seatrial.world.validate import (
    check_case_tools,
    check_earlier_calls,
    check_injections,
    check_replaced,
    check_safety_checks,
    check_tools,
    check_world_expectations,
)
from seatrial.world.view import DataView, View


class World:
    """A suite's tools and data. Raises `InputError` if a tool cannot work or a case names missing data."""

    def __init__(self, suite: Suite) -> None:
        self._suite = suite
        folder = Path(suite.source.folder)
        self._factory = MockFactory(folder)
        with _locating_errors(suite):
            self._mocks = self._factory.make(suite.tools)
            self._loader = WorldLoader(folder, suite.world)
        self._has_functions = any(tool.function for tool in suite.tools.values())
        names = set(self._mocks)
        for case in suite.cases:
            if self._needs_no_world(case):
                continue
            with _locating_errors(suite, case):
                names.update(self._check(case))
        with _locating_errors(suite):
            for tool in suite.tools.values():
                check_earlier_calls(tool, names)
            for faults in filter(None, (suite.faults, *(case.faults for case in suite.cases))):
                check_tools(faults.fixed, names, "`faults.fixed`")
                check_tools(faults.tools, names, "`faults.tools`")

    def adopt(self, signatures: Mapping[str, Signature]) -> None:
        """Give the replaced tools the schemas of the functions that they replace."""
        if not signatures:
            return
        suite = self._suite
        self._factory.signatures = signatures
        with _locating_errors(suite):
            self._mocks = self._factory.make(suite.tools)
        for case in suite.cases:
            with _locating_errors(suite, case):
                check_replaced(suite.tools_of(case), case, signatures)
                self._check(case)

    def view(self, case: Case, repeat: int | None) -> View:
        """Create one trial's private view. With no `repeat`, it adds no faults or instructions to results."""
        data = self._loader.load(case.world)
        tools = self._tools(case, data)
        injector = None if repeat is None else fault_injector_for(self._suite, case, repeat)
        if data is None:
            view = View(tools, case.now, injector)
        else:
            view = DataView(tools, injector, case, data, case.timeout or self._suite.timeout)
        view.injections = () if repeat is None else case.expect.injections
        return view

    def _tools(self, case: Case, data: WorldData | None) -> Mapping[str, TrialTool]:
        mocks = self._mocks | self._factory.make(case.tools) if case.tools else self._mocks
        if not (data and data.queries):
            return mocks
        # A tool that only connects the agent's function or route to a query leaves the answer to the snapshot.
        tools = self._suite.tools_of(case)
        connectors = {name for name, tool in tools.items() if tool.only_connects} & data.queries.keys()
        return {**data.queries, **mocks, **{name: data.queries[name] for name in connectors}}

    def _needs_no_world(self, case: Case) -> bool:
        """Return whether a case uses no data or tools of its own, and so was fully checked on loading."""
        expect = case.expect
        checks = expect.state or expect.rules or expect.needles or expect.injections
        return not (checks or case.tools or case.world or self._suite.world or self._has_functions)

    def _check(self, case: Case) -> Mapping[str, TrialTool]:
        check_case_tools(case, self._suite.tools)
        data = self._loader.load(case.world)
        tools = self._tools(case, data)
        for name, tool in tools.items():
            if tool.uses_world and data is None:
                raise InputError(f"The tool {name!r} takes `world`. Add a `world` to the suite or case.")
        for expect in case.expectations:
            check_safety_checks(expect, tools)
        check_injections(case, self._suite.tools_of(case), tools)
        check_world_expectations(case.expect, data.tables if data else None, tools)
        return tools


def fault_injector_for(suite: Suite, case: Case, repeat: int) -> FaultInjector | None:
    faults = case.faults or suite.faults
    return FaultInjector(faults, case.id, repeat) if faults else None


@contextmanager
def _locating_errors(suite: Suite, case: Case | None = None) -> Iterator[None]:
    """Add the suite's path and the case's id to input errors that name no file."""
    try:
        yield
    except InputError as error:
        prefix = f"Case {case.id!r}: " if case else ""
        file = suite.source.path or None
        placed = (each if each.file else Problem(prefix + each.message, file) for each in error.problems)
        raise InputError(*placed) from None
