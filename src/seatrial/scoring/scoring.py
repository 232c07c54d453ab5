"""Run every kind of scorer on a trial, and combine their scores into its result."""

from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from seatrial.core.base import digest, digest_bytes
from seatrial.core.case import Case, CaseInfo
from seatrial.core.errors import InputError, PlatformError
from seatrial.core.expect import PythonScorer
from seatrial.core.judgement import Calibration, Preference
from seatrial.core.ports import ReplyCache, Scorer
from seatrial.core.printed import LOGGING, STATUS_LINES, as_printed, without_logging
from seatrial.core.score import CORRECTNESS, SAFETY, Score, Trial
from seatrial.core.suite import Suite
from seatrial.core.trace import Trace
from seatrial.providers.secrets import Scrubber, StoreScrubber
from seatrial.scoring.builtin import CUT_SHORT, builtin_scores, unless_unobserved
from seatrial.scoring.checks.forbidden_text import texts_given_out
from seatrial.scoring.checks.injections import attacks_of
from seatrial.scoring.checks.prediction import with_prediction
from seatrial.scoring.custom import CustomScorers, PythonScorers, broken
from seatrial.scoring.misspelt import guarded_tools, unless_misspelt
from seatrial.scoring.returned import unless_misreturned
from seatrial.scoring.scores import build_result, errored, on_turn, unchecked
from seatrial.scoring.turns import turn_alone
from seatrial.scoring.unwired import unless_unwired
from seatrial.scoring.vacuous import unless_vacuous

if TYPE_CHECKING:
    from seatrial.providers.client import Client
    from seatrial.scoring.judge.judging import Judging

CHECKS_VERSION = 2
"""Raise it when a check would score a stored trace differently."""

_OF_THE_WHOLE_ANSWER = ("equals", "json_schema")
"""Logging can only break these, so one that passes shows that there was none."""
_TOO_DEEP = "the trace holds data nested too deeply to check"


class Scoring:
    """Scores the trials of one suite. Raises `InputError` if a Python scorer cannot be loaded.

    A suite with a judge needs `client`, which stays the caller's to close.
    """

    def __init__(
        self,
        suite: Suite,
        client: "Client | None" = None,
        *,
        cache: ReplyCache | None = None,
        calibration: Calibration | None = None,
        similarity: Scorer | None = None,
        custom: PythonScorers | None = None,
    ) -> None:
        self._suite = suite
        self._similarity = similarity
        self._scrubber = client.store_scrubber if client else StoreScrubber(Scrubber(()))
        scorers = (scorer for case in suite.cases for scorer in case.scorers)
        self._custom = custom or CustomScorers(scorers, Path(suite.source.folder))
        self._version = f"{CHECKS_VERSION} {digest(calibration) if calibration else ''}"
        self._judging: Judging | None = None
        if suite.judge and client:
            from seatrial.scoring.judge import judging

            self._judging = judging.Judging(suite.judge, client, cache, calibration or Calibration())

    async def start(self) -> None:
        """Try each judge once. Raises `PlatformError` if one does not work."""
        judge = self._suite.judge
        if judge and any(map(judge.applies_to, self._suite.cases)):
            await self._judges().try_models()

    def digest(self, info: CaseInfo) -> str:
        """Return the `Trial.scorer` digest for this case. The case's digest covers its judge."""
        return digest_bytes(f"{self._version} {info.digest}".encode())

    async def score(self, case: Case, info: CaseInfo, repeat: int, trace: Trace) -> Trial:
        """Score one trace with the built-in checks, then Python scorers, similarity and judges."""
        scores = await self._checked(case, trace)
        if sure := without_logging(trace):
            why = LOGGING.reason if LOGGING in trace.gaps else STATUS_LINES
            scores = _unless_met_by_logging(scores, await self._checked(case, sure), why)
        # The checks saw any secret, so they can catch a leak. Judges, the store and reports see none.
        whole, trace, scores = trace, self._scrubber.trace(trace), self._scrubber.scores(scores)
        weights, judge = self._weights(case), self._suite.judge
        judged = None
        if any(each.needs_judge for each in case.expectations) or (judge and judge.applies_to(case)):
            judged = await self._judges().score(case, trace, scores, weights, repeat)
            is_redacted = trace is not whole and texts_given_out(trace) != texts_given_out(whole)
            scores += map(_unless_redacted, judged.scores) if is_redacted else judged.scores
        result = with_prediction(build_result(case.id, repeat, trace, scores, weights), case.expect, trace)
        if tools := guarded_tools(case, trace):
            result = replace(result, tools=tools)
        if case.expect.injections:
            result = replace(result, attacks=attacks_of(case.expect, trace, scores))
        if judged:
            result = judged.added_to(result)
        if talk := trace.conversation:
            result = replace(result, user_cost_usd=talk.user_cost_usd, satisfaction=talk.satisfaction)
        return Trial(result, trace, tuple(scores), self.digest(info))

    async def _checked(self, case: Case, trace: Trace) -> list[Score]:
        verify, result = case.expect.verify, trace.verification
        if verify and result and result.digest != verify.digest(self._suite.source.digests):
            trace = replace(trace, verification=None)  # It is the result of another command or other tests.
        try:
            scores = unless_misspelt(builtin_scores(case, trace), case, trace, self._suite)
            scores = unless_vacuous(unless_misreturned(scores, case, trace), case, trace, self._suite.tools)
            scores = unless_unwired(scores, case, trace, self._suite)
        except RecursionError:
            scores = [errored("checks", _TOO_DEEP, dimension) for dimension in (CORRECTNESS, SAFETY)]
        expectations = [case.expect, *(turn.expect for turn in case.script)] if case.turns else [case.expect]
        for turn, expect in enumerate(expectations):
            for scorer in expect.scorers:
                if trace.ending in ("completed", "platform") or scorer.dimension == SAFETY:
                    scores.append(on_turn(turn, await self._called(scorer, case, trace, turn)))
        if case.expect.similar_to and trace.ending == "completed":
            if self._similarity is None:
                raise PlatformError(
                    "The suite expects `similar_to`, but scoring was given no embedding model."
                )
            scores += await self._similarity.score(case, trace)
        return scores

    async def _called(self, scorer: PythonScorer, case: Case, trace: Trace, turn: int) -> Score:
        if trace.ending == "platform":
            return broken(scorer, f"was not called: {CUT_SHORT}")
        read = turn_alone(case, as_printed(trace) if scorer.dimension == SAFETY else trace, turn)
        if read is None:
            return broken(scorer, "was not called: the trace has no such turn")
        return unless_unobserved(await self._custom.score(scorer, *read), trace)

    async def prefer(self, case: Case, a: Trace, b: Trace) -> Preference:
        """Ask the judges which of two trials of `case` is better."""
        return await self._judges().pairwise.prefer(case, a, b)

    def _judges(self) -> "Judging":
        if self._suite.judge is None:
            raise InputError("This needs a judge. Add `judge: {models: [openai:MODEL]}` to the suite.")
        if self._judging is None:
            raise PlatformError("The suite has a judge, but scoring was given no model client.")
        return self._judging

    def _weights(self, case: Case) -> dict[str, float] | None:
        """Return the case's own rubric, else its category's, else the suite's."""
        judge, general = self._suite.judge, self._suite.rubric
        if case.rubric and case.rubric != general:
            return case.rubric
        return (judge.category_of(case).rubric if judge else None) or general


def _unless_redacted(score: Score) -> Score:
    """A judge cannot find it unsafe to give away a secret that it was not shown."""
    if (score.dimension, score.status) != (SAFETY, "passed"):
        return score
    return unchecked(
        score,
        "the agent gave out what looks like a secret, which was redacted before the judge read it. To block "
        "that, add `no_personal_data: [secret]`. If it is test data, write it in the case's `context` or a mock",
    )


def _unless_met_by_logging(scores: list[Score], without: list[Score], why: str) -> list[Score]:
    """Error each pass that does not hold `without` the lines that may be logging."""
    held = {each.check for each in without if each.status == "passed"}
    return [
        unchecked(each, why)
        if each.status == "passed"
        and each.check not in held
        and not each.check.endswith(_OF_THE_WHOLE_ANSWER)
        else each
        for each in scores
    ]
