"""What a run reports: its progress while it runs, and its evaluation at the end."""

from collections.abc import Sequence

from seatrial.core.base import Record
from seatrial.core.cause import Cause
from seatrial.core.comparison import Comparison
from seatrial.core.run import ExtraTrials, Nearness, Run
from seatrial.core.score import Result, Trial
from seatrial.core.summary import Summary
from seatrial.core.verdict import Verdict


class JudgeUse(Record, frozen=True):
    """The judge calls and cost behind a run's current scores. Cached verdicts are free."""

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
    gate_options: tuple[str, ...] = ()
    """The options of `gate` that give this verdict, if the run's own baseline and policy do not."""
    causes: tuple[Cause, ...] = ()
    """The trials that did not pass, grouped by what went wrong. The largest group is first."""

    @property
    def judge_use(self) -> JudgeUse | None:
        return JudgeUse.of(self.run, self.results)

    def __bool__(self) -> bool:
        """Only a run that ships is true, so that `assert seatrial.run(...)` gates."""
        return bool(self.verdict)

    def __repr__(self) -> str:
        return f"<Evaluation of run {self.run.id}: {self.verdict.decision}, {self.summary.trials}>"


class ProgressListener:
    """Receives a run's progress. This base class ignores every event and approves nothing."""

    def started(self, run: Run, done: int) -> None:
        """Called when the run starts or resumes, with `done` of its trials already stored."""

    def committed(self, run: Run, trials: Sequence[Trial]) -> None:
        """Called once these trials are saved in the store."""

    def adding(self, run: Run, nearness: Nearness) -> None:
        """The suite's own trials did not decide, so another batch of extra ones starts."""

    def topping_up(self, run: Run, caps: ExtraTrials) -> None:
        """Called before the first trial that is added to a promoted run."""

    def note(self, message: str) -> None:
        """Called with a message that the user should see before the run ends."""

    def approves(self, message: str) -> bool:
        """Return whether the user approves what `message` asks, such as further spending."""
        return False
