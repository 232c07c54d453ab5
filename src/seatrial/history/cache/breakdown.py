"""What lies behind a run's summary, remembered."""

from seatrial.analysis.metrics import COST, LATENCY
from seatrial.analysis.summary import known_values
from seatrial.analysis.trials import Trials, worst_trials
from seatrial.core.base import Record
from seatrial.core.evaluation import JudgeUse
from seatrial.core.run import Run
from seatrial.core.score import Result
from seatrial.history.breakdown import Histogram, RunSlice, histogram, slices_of
from seatrial.history.cache.cached import cached
from seatrial.store.store import Store
from seatrial.verdict.judge.judged import current_results

_MOST_FAILURES = 20
_MOST_SLICES = 100


class Breakdown(Record, frozen=True):
    failures: list[Result]
    """The worst trial of each of the worst cases."""
    failing_cases: int
    slices: list[RunSlice]
    """The worst."""
    slice_count: int
    latency_ms: Histogram | None
    cost_usd: Histogram | None
    judge_use: JudgeUse | None


def breakdown_of(store: Store, run: Run) -> Breakdown:
    return cached(store, "breakdown", [run], Breakdown, lambda: _work_out(store, run))


def _work_out(store: Store, run: Run) -> Breakdown:
    trials = Trials(current_results(store, run.id))
    failures = worst_trials(trials.all)
    slices = slices_of(trials)
    return Breakdown(
        failures=failures[:_MOST_FAILURES],
        failing_cases=len(failures),
        slices=slices[:_MOST_SLICES],
        slice_count=len(slices),
        latency_ms=histogram(known_values(trials.regular, LATENCY)),
        cost_usd=histogram(known_values(trials.regular, COST)),
        judge_use=JudgeUse.of(trials.run, trials.all),
    )
