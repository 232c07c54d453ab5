"""A suite's world, and each trial's private view of it."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from seatrial.core.base import Json
from seatrial.core.case import Case
from seatrial.core.errors import InputError, Problem, did_you_mean
from seatrial.core.ports import ToolReply, ToolSchema
from seatrial.core.suite import Suite
from seatrial.core.trace import Trace
from seatrial.world.mocks import Mock, MockMaker


class World:
    """Loads and checks all of a suite's tools. Raises `InputError` if one cannot work."""

    def __init__(self, suite: Suite) -> None:
        self._maker = MockMaker(Path(suite.source.folder))
        place = ""
        try:
            self._mocks = self._maker.make(suite.tools)
            for case in suite.cases:
                if case.tools:
                    place = f"Case {case.id!r}: "
                    self._maker.make(case.tools)
        except InputError as error:
            raise InputError(Problem(f"{place}{error}", suite.source.path or None)) from None

    def view(self, case: Case, repeat: int) -> "View":
        return View(self._mocks | self._maker.make(case.tools) if case.tools else self._mocks, case.now)


class View:
    def __init__(self, mocks: dict[str, Mock], now: datetime | None) -> None:
        self._mocks = mocks
        self.now = now

    @property
    def schemas(self) -> Sequence[ToolSchema]:
        return [mock.schema for mock in self._mocks.values()]

    async def call(self, name: str, args: Json) -> ToolReply:
        mock = self._mocks.get(name)
        if mock is None:
            hint = did_you_mean(name[:100], self._mocks)
            return ToolReply(error=f"There is no tool named {name!r}.{hint}", declared=False)
        return await mock.answer(args, None)

    async def seal(self, trace: Trace) -> Trace:
        return trace
