"""Evaluate a stored run against its baseline, and record the verdict."""

from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from seatrial.analysis.gate import STAND_IN, assess, compare, decide
from seatrial.analysis.policy import resolve
from seatrial.core.comparison import Comparison
from seatrial.core.errors import InputError
from seatrial.core.evaluation import Evaluation
from seatrial.core.held_out import comparison_in_totals, evaluation_in_totals
from seatrial.core.policy import Policy
from seatrial.core.run import Run, RunResults
from seatrial.core.verdict import Verdict
from seatrial.files.validate import read_spec
from seatrial.store import baselines
from seatrial.store.quarantine import quarantined_ids
from seatrial.store.runs import is_retry
from seatrial.store.store import Store
from seatrial.verdict.baselines import (
    BY_OWN_LABEL,
    CrashedBaseline,
    crashed_baseline,
    find_baseline,
    promoted_for,
    results_of,
)
from seatrial.verdict.judge.judged import JudgedRuns
from seatrial.verdict.judge.learning import learn_from


def evaluate(store: Store, run: Run) -> Evaluation:
    """The verdict on what is stored now, by the baseline and floors that `run` names."""
    return _evaluate(store, run, baseline_of(store, run))


def finalize_run(store: Store, run: Run) -> Evaluation:
    """Evaluate a run, and record the verdict. Any labels on its answers calibrate its judge first."""
    learn_from(store, run)
    evaluation = evaluate(store, run)
    decided = replace(evaluation.run, verdict=evaluation.verdict.decision)
    store.update_run(decided)
    return replace(evaluation, run=decided)


def gate_run(
    store: Store, reference: str, baseline: str | None = None, policy: str | None = None
) -> Evaluation:
    """Evaluate a run against another baseline or policy than its own, if given. Nothing is recorded."""
    run = store.find_run(reference)
    if run.baseline and not baseline:
        against = baseline_of(store, run)
    else:
        run, found = _named_or_promoted(store, run, baseline)
        against = results_of(store, found) if found else None
    return _evaluate(store, with_floors(run, policy) if policy else run, against)


def compare_runs(store: Store, baseline: str, candidate: str) -> Comparison:
    run = store.find_run(candidate)
    results = store.results(run.id)
    against = results_of(store, find_baseline(store, baseline, run))
    runs, quarantined = JudgedRuns(store, results, against), quarantined_ids(store.db, results)

    def compared(candidate: RunResults, baseline: RunResults | None) -> Comparison:
        return compare(baseline or against, candidate, floors_of(run), quarantined)

    found = compared(runs.candidate, runs.baseline)
    verdict = runs.checked(found.verdict, lambda *both: compared(*both).verdict)
    return comparison_in_totals(replace(found, verdict=verdict))


def with_baseline(store: Store, run: Run, reference: str | None) -> Run:
    """Tie a new run to its baseline. One from a file is copied, so that the verdict outlives the file."""
    run, baseline = _named_or_promoted(store, run, reference)
    if not isinstance(baseline, RunResults):
        return replace(run, baseline=baseline.id) if baseline else run
    return baselines.with_copy(store.artifacts, replace(run, baseline=baseline.run.id), baseline)


def baseline_of(store: Store, run: Run) -> RunResults | None:
    return baselines.copy_in(store.artifacts, run) or (store.results(run.baseline) if run.baseline else None)


def with_floors(run: Run, policy_file: str) -> Run:
    floors = msgspec.to_builtins(read_spec(Path(policy_file), Policy))
    return replace(run, settings=run.settings | {"floors": floors})


def floors_of(run: Run) -> Policy | None:
    return msgspec.convert(run.settings.get("floors"), Policy | None)


def _named_or_promoted(store: Store, run: Run, reference: str | None) -> tuple[Run, Run | RunResults | None]:
    """The run, which now says if its baseline is not the one named, and that baseline."""
    if reference is None:
        return run, promoted_for(store, run)
    if run.label and reference.startswith(BY_OWN_LABEL):
        baseline: Run | RunResults = store.find_run(reference.removeprefix(BY_OWN_LABEL))
        reference = run.label
    else:
        baseline = find_baseline(store, reference, run)
    if isinstance(baseline, Run) and is_retry(run.label, reference, baseline):
        assert baseline.baseline
        run = replace(run, settings=run.settings | {STAND_IN: baseline.baseline})
        baseline = baselines.copy_in(store.artifacts, baseline) or store.find_run(baseline.baseline)
    if (baseline if isinstance(baseline, Run) else baseline.run).id == run.id:
        raise InputError(
            f"The baseline {reference!r} is run {run.id} itself. Name another run, or leave it out."
        )
    return run, baseline


def _evaluate(store: Store, run: Run, baseline: RunResults | None) -> Evaluation:
    results = store.results(run.id)
    runs, floors = JudgedRuns(store, results, baseline), floors_of(run)
    quarantined = quarantined_ids(store.db, results)
    found = assess(runs.candidate, runs.baseline, floors=floors, quarantined=quarantined)
    least = resolve(results.run.gate, floors, with_baseline=baseline is not None).min_correctness
    verdict = runs.checked(found.verdict, partial(decide, floors=floors, quarantined=quarantined), least)
    if run.status == "interrupted" and (crashed := crashed_baseline(store, run)):
        verdict = _past_resuming(verdict, crashed)
    return evaluation_in_totals(replace(found, verdict=verdict))


def _past_resuming(verdict: Verdict, crashed: CrashedBaseline) -> Verdict:
    words = {
        "unfinished": {"message": f"The run was given up. {crashed.problem}", "settle": crashed.advice},
        "baseline_unfinished": {"settle": "Use another baseline."},
    }
    reasons = tuple(replace(each, **words.get(each.code, {})) for each in verdict.reasons)
    return replace(verdict, reasons=reasons)
