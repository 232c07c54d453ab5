"""Cache the results of `show`, `gate`, `compare` and `calibrate` for stored runs."""

from seatrial.core.base import Record
from seatrial.core.cause import Cause
from seatrial.core.comparison import Comparison
from seatrial.core.errors import NotFound
from seatrial.core.evaluation import Evaluation
from seatrial.core.run import Run, TrialKey
from seatrial.core.summary import Summary
from seatrial.core.text import counted
from seatrial.core.verdict import Verdict
from seatrial.history.cache import cached, peek_cache
from seatrial.labels import calibration as calibrate
from seatrial.labels.calibration import CalibrationReport
from seatrial.store.store import Store
from seatrial.verdict.baselines import promoted_for
from seatrial.verdict.evaluate import compare_runs, evaluate, gate_run


class Report(Record, frozen=True):
    run: Run
    verdict: Verdict
    """The verdict on what is stored now. `run.verdict` is the one recorded when the run ended."""
    summary: Summary
    comparison: Comparison | None
    """Null without a baseline."""
    causes: tuple[Cause, ...]
    """The trials that did not pass, grouped by what went wrong. The largest group is first."""


def report_of(store: Store, run: Run) -> Report:
    """Return what `seatrial show` reports."""
    return cached(store, "report", [run], Report, lambda: as_report(evaluate(store, store.find_run(run.id))))


def trials_of_cause(store: Store, run: Run, number: int) -> set[TrialKey]:
    """Return the trials of the cause that the run's report gives this number, from 1."""
    causes = report_of(store, run).causes
    if not 0 < number <= len(causes):
        raise NotFound(
            f"Run {run.id} has {counted(len(causes), 'cause')} of failure, so none has the number {number}."
        )
    return set(causes[number - 1].trials)


def peek_report(store: Store, run: Run) -> Report | None:
    """Return `report_of` only if it is cached."""
    return peek_cache(store, "report", [run], Report)


def gate_of(store: Store, run: Run, baseline: Run | None, reference: str | None = None) -> Report:
    """Return what `seatrial gate` reports. The baseline defaults to the run's own, then to the promoted one."""
    if baseline is None and not run.baseline:
        baseline = promoted_for(store, run)
    if baseline is None:
        return report_of(store, run)
    against = reference or baseline.id
    return cached(
        store, "gate", [run, baseline], Report, lambda: as_report(gate_run(store, run.id, against)), against
    )


def comparison_of(store: Store, baseline: Run, candidate: Run) -> Comparison:
    """Return what `seatrial compare` reports."""
    runs = [baseline, candidate]
    return cached(store, "compare", runs, Comparison, lambda: compare_runs(store, baseline.id, candidate.id))


def calibration_of(store: Store, run: Run) -> CalibrationReport:
    """Return the current calibration of the run's judge."""
    return cached(
        store,
        "calibration",
        [run],
        CalibrationReport,
        lambda: calibrate.calibration_of(store, store.find_run(run.id)),
    )


def as_report(evaluation: Evaluation) -> Report:
    """Return the evaluation without its trials' results."""
    return Report(
        evaluation.run, evaluation.verdict, evaluation.summary, evaluation.comparison, evaluation.causes
    )
