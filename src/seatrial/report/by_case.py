"""Turn a run into test outcomes for JUnit and pytest. A case passes only if all its trials do."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from seatrial.analysis.trials import worst_trials
from seatrial.core.evaluation import Evaluation
from seatrial.core.held_out import ONLY_TOTALS, is_held_out
from seatrial.core.run import TrialKey
from seatrial.core.score import Result, Status
from seatrial.report.blocks import CaseLink
from seatrial.report.evaluation import trace_hint
from seatrial.report.format import printable
from seatrial.report.links import Dashboard

_MOST_TRIALS = 10
_MOST_CHARACTERS = 2000


class CaseOutcome(NamedTuple):
    status: Status
    message: str = ""
    detail: str = ""
    seconds: float = 0


NOT_RUN = CaseOutcome("errored", "The run ended before this case was tried.")


def name_of(case: str) -> str:
    """Return the name of a case's test. All held-out cases share one test."""
    return "held-out:all" if is_held_out(case) else case


def case_outcomes(evaluation: Evaluation, dashboard: Dashboard | None = None) -> dict[str, CaseOutcome]:
    """Return the outcome of each case that has a trial, keyed by `name_of`."""
    by_case: dict[str, list[Result]] = {}
    for result in evaluation.results:
        by_case.setdefault(name_of(result.case), []).append(result)
    causes = {trial: each.summary for each in evaluation.causes for trial in each.trials}
    return {case: _outcome(evaluation, results, causes, dashboard) for case, results in by_case.items()}


def _outcome(
    evaluation: Evaluation,
    results: Sequence[Result],
    causes: Mapping[TrialKey, str],
    dashboard: Dashboard | None,
) -> CaseOutcome:
    seconds = sum(each.latency_ms or 0 for each in results) / 1000
    others = [each for each in results if each.status != "passed"]
    if not others:
        return CaseOutcome("passed", seconds=seconds)
    tally = f"{len(results) - len(others):,} of {len(results):,} trials passed."
    if is_held_out(others[0].case):
        failed = any(each.status == "failed" for each in others)
        return CaseOutcome("failed" if failed else "errored", tally, f"{tally} {ONLY_TOTALS}", seconds)
    [worst], run = worst_trials(others), evaluation.run
    lines = [tally] if results[1:] else []
    lines += [f"Repeat {each.repeat} {each.status}: {each.reason}" for each in others[:_MOST_TRIALS]]
    if cause := causes.get((worst.case, worst.repeat)):
        lines.append(f"Cause: {cause}")
    lines.append(trace_hint(run, worst.case))
    if dashboard:
        lines.append(dashboard.of_case(CaseLink(run.id, worst.case, worst.repeat)))
    detail = "\n".join(printable(line, most=_MOST_CHARACTERS) for line in lines)
    return CaseOutcome(worst.status, printable(worst.reason, most=300), detail, seconds)
