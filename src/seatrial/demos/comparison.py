"""Run versions of a demo's agent, and print their reports."""

from collections.abc import Mapping
from typing import Any

from rich.console import Console

from seatrial.core.errors import PlatformError
from seatrial.core.evaluation import Evaluation
from seatrial.core.suite import Suite
from seatrial.core.verdict import Decision
from seatrial.report.evaluation import run_report
from seatrial.report.terminal import print_blocks
from seatrial.runner import block_on
from seatrial.runner.options import RunOptions
from seatrial.runner.run import run_suite
from seatrial.sandbox.forking import CannotConfine


class DemoRunner:
    """Run a demo's suite. `variables` replace the user's, so a demo cannot reach their keys or providers."""

    def __init__(self, console: Console, suite: Suite, variables: Mapping[str, str]) -> None:
        self._console, self._suite, self._variables = console, suite, variables
        self._sandbox: str | None = None

    def show(self, heading: str, expected: Decision, **options: Any) -> Evaluation:
        """Run with the `options` of `seatrial run` and print the report. Raises if the verdict is not `expected`."""
        self._console.print()
        self._console.rule(heading, align="left")
        try:
            evaluation = self._run(options)
        except CannotConfine:
            self._console.print(
                "This host cannot confine an agent. The demo's agents are Seatrial's own, "
                "so they run unconfined, as with `--sandbox process`."
            )
            self._sandbox = "process"
            evaluation = self._run(options)
        print_blocks(self._console, run_report(evaluation, "terminal", details=False))
        if evaluation.verdict.decision != expected:
            raise PlatformError(f"This version should have ended in {expected}. Try `seatrial doctor`.")
        return evaluation

    def _run(self, keywords: dict[str, Any]) -> Evaluation:
        options = RunOptions.from_keywords(
            **keywords, sandbox=self._sandbox, no_baseline="baseline" not in keywords
        )
        return block_on(run_suite(self._suite, options, variables=self._variables))
