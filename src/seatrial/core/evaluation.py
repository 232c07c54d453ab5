"""All that is known of a run, ready to report."""

from collections.abc import Sequence

from seatrial.core.base import Record
from seatrial.core.comparison import Comparison
from seatrial.core.run import Run
from seatrial.core.score import Result, Trial
from seatrial.core.summary import Summary
from seatrial.core.verdict import Verdict


class JudgeUse(Record, frozen=True):
    """For the current scores. Verdicts from the cache are free."""

    calls: int
    cost_usd: float | None
    awaiting_review: int
    """Trials."""

    @classmethod
    def of(cls, run: Run, results: list[Result]) -> "JudgeUse | None":
        if run.judge is None:
            return None
        costs = [each.judge_cost_usd for each in results]
        return cls(
            calls=sum(each.judge_calls for each in results),
            cost_usd=None if None in costs else sum(filter(None, costs)),
            awaiting_review=sum(each.needs_review for each in results),
        )


class Evaluation(Record, frozen=True):
    """A run with its verdict, summary and results, as `run` and `gate` return it."""

    run: Run
    verdict: Verdict
    summary: Summary
    comparison: Comparison | None
    """None without a baseline."""
    results: list[Result]

    @property
    def judge_use(self) -> JudgeUse | None:
        return JudgeUse.of(self.run, self.results)

    def __repr__(self) -> str:
        return f"<Evaluation of run {self.run.id}: {self.verdict.decision}, {self.summary.trials}>"


class ProgressListener:
    """Ignores everything and approves nothing. Subclass it to do more."""

    def started(self, run: Run, done: int) -> None:
        """`done` of its trials are stored already."""

    def committed(self, run: Run, trials: Sequence[Trial]) -> None:
        """These trials are now safe in the store."""

    def note(self, message: str) -> None:
        """Something that a person should hear before the run ends."""

    def approves(self, message: str) -> bool:
        return False
