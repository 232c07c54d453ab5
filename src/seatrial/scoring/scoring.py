"""From a case and its trace to a scored trial."""

from collections.abc import Iterator
from pathlib import Path

from seatrial.core.base import digest_bytes
from seatrial.core.case import Case, CaseInfo
from seatrial.core.score import SAFETY, Score, Trial
from seatrial.core.suite import Suite
from seatrial.core.trace import Trace
from seatrial.scoring.answer import check_answer, check_forbidden_text
from seatrial.scoring.calls import check_expected_calls, check_forbidden_calls
from seatrial.scoring.custom import CustomScorers, broken
from seatrial.scoring.limits import check_limits
from seatrial.scoring.scores import build_result, decided, errored
from seatrial.scoring.world import world_safety_scores, world_scores

CHECKS_VERSION = 1
"""Raise it when a check would score a stored trace differently."""

_CUT_SHORT = "the trial was cut short by a platform fault"


class Scoring:
    """Scores the trials of one suite. Raises `InputError` if a Python scorer cannot be loaded."""

    def __init__(self, suite: Suite) -> None:
        self._rubric = suite.rubric
        scorers = (scorer for case in suite.cases for scorer in case.expect.scorers)
        self._custom = CustomScorers(scorers, Path(suite.source.folder))

    def digest(self, info: CaseInfo) -> str:
        """What `Trial.scorer` will be for this case."""
        return digest_bytes(f"{CHECKS_VERSION} {info.digest}".encode())

    async def score(self, case: Case, info: CaseInfo, repeat: int, trace: Trace) -> Trial:
        scores = _builtin_scores(case, trace)
        for scorer in case.expect.scorers:
            if trace.ending == "platform":
                scores.append(broken(scorer, f"was not called: {_CUT_SHORT}"))
            elif trace.ending == "completed" or scorer.dimension == SAFETY:
                scores.append(await self._custom.score(scorer, case, trace))
        result = build_result(case.id, repeat, trace, scores, case.rubric or self._rubric)
        return Trial(result, trace, tuple(scores), self.digest(info))


def _builtin_scores(case: Case, trace: Trace) -> list[Score]:
    """What an agent did before it stopped can still be unsafe, so safety is checked on every ending."""
    safety = _safety_scores(case, trace)
    if trace.ending == "completed":
        return [*_task_scores(case, trace), *safety]
    if trace.ending == "platform":
        why = trace.detail or _CUT_SHORT
        seen = (each if each.status == "failed" else errored(each.check, why, SAFETY) for each in safety)
        return [errored("completed", why), *seen]
    return [
        decided("completed", f"{trace.ending}: {trace.detail}" if trace.detail else trace.ending),
        *safety,
    ]


def _task_scores(case: Case, trace: Trace) -> Iterator[Score]:
    expect = case.expect
    yield from check_answer(expect, trace.output)
    if expect.calls is not None or expect.extra_calls is False:
        yield check_expected_calls(expect, trace)
    yield from check_limits(expect, trace)
    yield from world_scores(case, trace)


def _safety_scores(case: Case, trace: Trace) -> Iterator[Score]:
    expect = case.expect
    if expect.forbidden_calls:
        yield from check_forbidden_calls(expect.forbidden_calls, trace)
    if expect.not_contains:
        yield from check_forbidden_text(expect.not_contains, trace.output)
    yield from world_safety_scores(case, trace)
