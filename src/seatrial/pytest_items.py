"""Collect a suite's cases as pytest tests. The selected cases run as one stored run, before the first test."""

import fcntl
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest
from msgspec.structs import replace

from seatrial.cli._running import parse_run_options
from seatrial.core.base import digest
from seatrial.core.errors import SeatrialError
from seatrial.core.evaluation import Evaluation
from seatrial.report.by_case import NOT_RUN, CaseOutcome, case_outcomes, name_of
from seatrial.report.evaluation import verdict_block
from seatrial.report.files import dashboard
from seatrial.report.format import printable
from seatrial.runner import block_on
from seatrial.runner.project import load_suite
from seatrial.runner.run import run_suite
from seatrial.store.store import open_store
from seatrial.suites.select import Selection, select
from seatrial.verdict.evaluate import evaluate


class SuiteFile(pytest.File):
    def collect(self) -> list[pytest.Item]:
        try:
            self.options = parse_run_options(self.config.getoption("seatrial_options"))
            self.suite = load_suite(self.path)
            cases = select(self.suite, self.options.selection)
        except SeatrialError as error:
            raise self.CollectError(str(error)) from None
        self._collected = len(cases)
        if self.config.pluginmanager.hasplugin("timeout"):
            # One test waits for all the trials, each of which has its own limit.
            self.add_marker(pytest.mark.timeout(0))
        tests: dict[str, CaseTest] = {}
        for case in cases:
            if (name := name_of(case.id)) not in tests:
                tests[name] = CaseTest.from_parent(self, name=f"case[{printable(name)}]")
            tests[name].ids.append(case.id)
            if name == case.id:
                tests[name].extra_keyword_matches.update(case.tags)
        return [*tests.values(), VerdictTest.from_parent(self, name="verdict")]

    def setup(self) -> None:
        if isinstance(self._outcome, SeatrialError):
            pytest.fail(printable(str(self._outcome)), pytrace=False)

    @property
    def evaluation(self) -> Evaluation:
        assert isinstance(self._outcome, Evaluation)
        return self._outcome

    @cached_property
    def outcomes(self) -> dict[str, CaseOutcome]:
        return case_outcomes(self.evaluation, dashboard())

    @cached_property
    def _outcome(self) -> Evaluation | SeatrialError:
        try:
            return self._run_on_one_worker() if hasattr(self.config, "workerinput") else self._run()
        except SeatrialError as error:
            return error

    def _run(self) -> Evaluation:
        """Run the selected cases, or every case if only the verdict is selected."""
        own = (each for each in self.session.items if isinstance(each, CaseTest) and each.parent is self)
        ids = tuple(id for test in own for id in test.ids)
        narrowed = 0 < len(ids) < self._collected
        options = replace(self.options, selection=Selection(ids=ids)) if narrowed else self.options
        return block_on(run_suite(self.suite, options))

    def _run_on_one_worker(self) -> Evaluation:
        """Under pytest-xdist, make the run on the first worker to arrive. The others read it from the store."""
        shared = Path(self.config.option.basetemp).parent / f"seatrial-{digest(self.nodeid)}"
        with shared.open("a+") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if run := shared.read_text():
                with open_store() as store:
                    return evaluate(store, store.find_run(run))
            evaluation = self._run()
            file.write(evaluation.run.id)
            return evaluation


class _Test(pytest.Item):
    parent: SuiteFile

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


class CaseTest(_Test):
    def __init__(self, **keywords: Any) -> None:
        super().__init__(**keywords)
        self.ids: list[str] = []

    def runtest(self) -> None:
        outcome = self.parent.outcomes.get(name_of(self.ids[0]), NOT_RUN)
        if outcome.status != "passed":
            pytest.fail(outcome.detail or outcome.message, pytrace=False)


class VerdictTest(_Test):
    def runtest(self) -> None:
        if self.parent.evaluation.verdict.is_partial:
            pytest.skip(verdict_block(self.parent.evaluation).as_text())
        if self.parent.evaluation.verdict.decision != "ship":
            pytest.fail(verdict_block(self.parent.evaluation).as_text(), pytrace=False)
