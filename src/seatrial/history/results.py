"""The command line's verdicts, comparisons and findings, remembered. These take stored runs, and never a file."""

from seatrial.core.base import Record
from seatrial.core.comparison import Comparison
from seatrial.core.evaluation import Evaluation
from seatrial.core.run import Run
from seatrial.core.summary import Summary
from seatrial.core.verdict import Verdict
from seatrial.history.cache import cached, peek_cache
from seatrial.labels import calibration as calibrate
from seatrial.labels.calibration import CalibrationReport
from seatrial.labels.review import ReviewItem, review_items
from seatrial.store.store import Store
from seatrial.verdict.baselines import promoted_for
from seatrial.verdict.evaluate import compare_runs, evaluate, gate_run


class Report(Record, frozen=True):
    run: Run
    verdict: Verdict
    """On what is stored now. The run's own is the one recorded when it ended."""
    summary: Summary
    comparison: Comparison | None
    """Null without a baseline."""


def report_of(store: Store, run: Run) -> Report:
    """As `seatrial show`."""
    return cached(store, "report", [run], Report, lambda: as_report(evaluate(store, store.find_run(run.id))))


def peek_report(store: Store, run: Run) -> Report | None:
    """`report_of`, if that is worked out already."""
    return peek_cache(store, "report", [run], Report)


def gate_of(store: Store, run: Run, baseline: Run | None, reference: str | None = None) -> Report:
    """As `seatrial gate`: with no baseline given, the run's own, or else the promoted one."""
    if baseline is None and not run.baseline:
        baseline = promoted_for(store, run)
    if baseline is None:
        return report_of(store, run)
    against = reference or baseline.id
    return cached(
        store, "gate", [run, baseline], Report, lambda: as_report(gate_run(store, run.id, against)), against
    )


def comparison_of(store: Store, baseline: Run, candidate: Run) -> Comparison:
    """As `seatrial compare`."""
    runs = [baseline, candidate]
    return cached(store, "compare", runs, Comparison, lambda: compare_runs(store, baseline.id, candidate.id))


def review_queue_of(store: Store, run: Run, *, every: bool = False) -> list[ReviewItem]:
    """As `seatrial review`."""
    return cached(
        store, "review", [run], list[ReviewItem], lambda: review_items(store, run, every=every), every
    )


def calibration_of(store: Store, run: Run) -> CalibrationReport:
    """What is known now of the run's judge."""
    return cached(
        store,
        "calibration",
        [run],
        CalibrationReport,
        lambda: calibrate.calibration_of(store, store.find_run(run.id)),
    )


def as_report(evaluation: Evaluation) -> Report:
    return Report(evaluation.run, evaluation.verdict, evaluation.summary, evaluation.comparison)
