"""All that is known of a run, ready to report."""

from seatrial.core.base import Record
from seatrial.core.comparison import Comparison
from seatrial.core.run import Run
from seatrial.core.score import Result
from seatrial.core.summary import Summary
from seatrial.core.verdict import Verdict


class Evaluation(Record, frozen=True):
    run: Run
    verdict: Verdict
    summary: Summary
    comparison: Comparison | None
    """None without a baseline."""
    results: list[Result]

    def __repr__(self) -> str:
        return f"<Evaluation of run {self.run.id}: {self.verdict.decision}, {self.summary.trials}>"
