"""Evaluate a stored run against its baseline, and record the verdict or a person's acceptance of it."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from seatrial.analysis.acceptance import (
    accepted,
    covers,
    holds_for_retries,
    kinds_of,
    subject_of,
    why_not_acceptable,
)
from seatrial.analysis.blocked import (
    BLOCKED,
    UNSAFE_BEFORE,
    UNSAFE_COMMIT,
    earlier_block,
    is_against_head,
)
from seatrial.analysis.evidence import for_part_of_suite
from seatrial.analysis.gate import STAND_IN, assess, compare, decide
from seatrial.analysis.policy import resolve
from seatrial.core.case import CaseInfo
from seatrial.core.comparison import Comparison
from seatrial.core.errors import Conflict, InputError
from seatrial.core.evaluation import Evaluation
from seatrial.core.held_out import comparison_in_totals, evaluation_in_totals
from seatrial.core.policy import Policy
from seatrial.core.run import Run, RunResults
from seatrial.core.verdict import Acceptance, Verdict
from seatrial.files.validate import read_spec
from seatrial.store import acceptances, baselines, labels
from seatrial.store.acceptances import StoredAcceptance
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
    with_blocked_baseline,
    with_unused_baseline,
)
from seatrial.verdict.causes import causes_of
from seatrial.verdict.checks_version import across_checks_versions
from seatrial.verdict.judge.judged import JudgedRuns
from seatrial.verdict.judge.learning import learn_from
from seatrial.verdict.weakening import weakenings

LONGEST_REASON = 1000
_BLOCKS_READ = 3
_RETRIES_SEARCHED = 50


def evaluate(store: Store, run: Run) -> Evaluation:
    """The verdict on what is stored now, by the baseline and floors that `run` names."""
    return _evaluate(store, run, baseline_of(store, run))


def finalize_run(store: Store, run: Run) -> Evaluation:
    """Evaluate a run, and record the verdict. Any labels on its answers calibrate its judge first."""
    pending = run.judge and labels.pending_runs(store.db).get(run.id)
    learn_from(store, run)
    if pending:
        labels.mark_learnt(store.db, run.id, pending)
    evaluation = evaluate(store, run)
    if evaluation.verdict.decision != "ship" and acceptances.any_holds(store.db, run.suite):
        evaluation = _after_earlier_acceptances(store, evaluation)
    evaluation = _record(store, evaluation)
    if pending:
        labels.clear_pending(store.db, run.id, pending)
    return evaluation


def accept_run(
    store: Store, reference: str, reason: str, by: str, baseline: str | None = None, policy: str | None = None
) -> Evaluation:
    """Record that a person accepts a run's review, and return the run as a ship.

    It is the run's own review, or else the one that `gate_run` gives. Raises `Conflict` if there is none to accept.
    """
    reason = reason.strip()
    if not 0 < len(reason) <= LONGEST_REASON:
        raise InputError(f"Give the reason for accepting, in 1 to {LONGEST_REASON:,} characters.")
    run = store.find_run(reference)
    with store.claim(run.id):
        run = store.find_run(run.id)
        against = baseline_of(store, run)
        evaluation = _evaluate(store, run, against)
        gated = run
        is_own = not (baseline or policy) and evaluation.verdict.decision == "review"
        # Choosing another baseline must not get round a block against the run's own.
        if not is_own and not (run.baseline and evaluation.verdict.decision == "block"):
            gated, against = _gate_inputs(store, run, baseline, policy)
            evaluation = _evaluate(store, gated, against)
        if problem := why_not_acceptable(evaluation.verdict):
            raise Conflict(f"Run {run.id} cannot be accepted: {problem}")
        acceptance = Acceptance(by, datetime.now(UTC), reason, run.id, (), holds_for_retries(evaluation))
        subject = subject_of(_with_floors_of(gated, store.results(run.id)), against)
        shipped = _accept(
            store, evaluation, StoredAcceptance(acceptance, subject, kinds_of(evaluation.verdict))
        )
        # The options may have named the run's own baseline and policy.
        own = shipped if is_own else evaluate(store, run)
        if own.verdict.accepted:
            shipped = replace(shipped, run=_record(store, own).run)
    _accept_retries_of(store, run)
    return shipped


def subject_of_run(store: Store, run: Run) -> str:
    """Return the digest of what the run's own verdict is about."""
    return subject_of(store.results(run.id), baseline_of(store, run))


def _record(store: Store, evaluation: Evaluation) -> Evaluation:
    verdict = evaluation.verdict
    decided = replace(evaluation.run, verdict=verdict.decision, accepted=verdict.accepted)
    store.update_run(decided)
    return replace(evaluation, run=decided)


def _accept(store: Store, evaluation: Evaluation, stored: StoredAcceptance) -> Evaluation:
    shipped = accepted(evaluation, stored.acceptance)
    assert shipped.verdict.accepted
    acceptances.add(store.db, evaluation.run.id, replace(stored, acceptance=shipped.verdict.accepted))
    return shipped


def _after_earlier_acceptances(store: Store, evaluation: Evaluation) -> Evaluation:
    """Let a review rely on an acceptance of the same subject. A block ends every such acceptance."""
    subject = subject_of_run(store, evaluation.run)
    if evaluation.verdict.decision == "block":
        for run_id in acceptances.lapse(store.db, subject) - {evaluation.run.id}:
            _record(store, evaluate(store, store.find_run(run_id)))
    elif evaluation.verdict.decision == "review" and holds_for_retries(evaluation):
        for stored in acceptances.for_retries(store.db, subject):
            if covers(stored.kinds, evaluation.verdict):
                return _accept(store, evaluation, stored)
    return evaluation


def _accept_retries_of(store: Store, run: Run) -> None:
    """Apply a new acceptance to the retries that had already ended. A commit's status follows the newest."""
    reviews = store.list_runs(
        suite=run.suite, agent=run.agent.name, verdict="review", limit=_RETRIES_SEARCHED
    )
    for later in (each.run for each in reviews):
        if later.started_at > run.started_at and later.agent.digest == run.agent.digest:
            with store.claim_free([later.id]) as free:
                if (
                    free
                    and (found := _after_earlier_acceptances(store, evaluate(store, later))).verdict.accepted
                ):
                    _record(store, found)


def _with_floors_of(run: Run, results: RunResults) -> RunResults:
    return replace(results, run=replace(results.run, settings=run.settings))


def gate_run(
    store: Store, reference: str, baseline: str | None = None, policy: str | None = None
) -> Evaluation:
    """Evaluate a run against another baseline or policy than its own, if given. Nothing is recorded."""
    run, against = _gate_inputs(store, store.find_run(reference), baseline, policy)
    if against and not baseline and against.run.id != run.baseline:
        baseline = against.run.id
    given = {"--baseline": baseline, "--policy": policy}
    options = tuple(word for option, value in given.items() if value for word in (option, value))
    return replace(_evaluate(store, run, against), gate_options=options)


def _gate_inputs(
    store: Store, run: Run, baseline: str | None, policy: str | None
) -> tuple[Run, RunResults | None]:
    if run.baseline and not baseline:
        against = baseline_of(store, run)
    else:
        run, found = _named_or_promoted(store, run, baseline, store.cases_of(run.id))
        against = results_of(store, found) if found else None
    return with_floors(run, policy) if policy else run, against


def compare_runs(store: Store, baseline: str, candidate: str) -> Comparison:
    run = store.find_run(candidate)
    results = store.results(run.id)
    against = results_of(store, find_baseline(store, baseline, run))
    if against.run.id == run.id:
        raise InputError(f"{baseline!r} and {candidate!r} are both run {run.id}. Name two different runs.")
    runs, quarantined = JudgedRuns(store, results, against), quarantined_ids(store.db, results)

    def compared(candidate: RunResults, baseline: RunResults | None) -> Comparison:
        return compare(baseline or against, candidate, floors_of(run), quarantined)

    found = compared(runs.candidate, runs.baseline)
    verdict = runs.checked(found.verdict, lambda *both: compared(*both).verdict)
    return comparison_in_totals(replace(found, verdict=for_part_of_suite(verdict, results)))


def with_baseline(store: Store, run: Run, reference: str | None, cases: Sequence[CaseInfo]) -> Run:
    """Tie a new run to its baseline. One from a file is copied, so that the verdict outlives the file."""
    run, baseline = _named_or_promoted(store, run, reference, cases)
    if not isinstance(baseline, RunResults):
        return replace(run, baseline=baseline.id) if baseline else with_unused_baseline(store, run, cases)
    return baselines.with_copy(store.artifacts, replace(run, baseline=baseline.run.id), baseline)


def with_earlier_violations(store: Store, run: Run, cases: Sequence[CaseInfo]) -> Run:
    """Mark a run whose agent was blocked as unsafe on these cases, against the same baseline."""
    listed = store.list_runs(suite=run.suite, agent=run.agent.name, verdict="block", limit=_RETRIES_SEARCHED)
    if listed and is_against_head(run):
        run = _with_unsafe_commit(store, run, [each.run for each in listed])
    blocked = [each.run for each in listed if each.run.agent.digest == run.agent.digest]
    # Promoting one blocked run is a decision about the agent, so it covers that run's retries too.
    if any(baselines.was_promoted(store.db, then.id) for then in blocked):
        return run
    for then in blocked:
        if _compared_with(then) == _compared_with(run):
            unchanged = {case.id for case in {*cases} & {*store.cases_of(then.id)}}
            if unsafe := [case for case in _newly_unsafe(store, then) if case in unchanged]:
                return replace(
                    run, settings=run.settings | {UNSAFE_BEFORE: {"run": then.id, "cases": unsafe}}
                )
    return run


def _with_unsafe_commit(store: Store, run: Run, blocked: Sequence[Run]) -> Run:
    """Mark it with the newest block for a new violation, unless that agent or a later one was promoted."""
    for then in blocked[:_BLOCKS_READ]:
        tries = (each for each in blocked if each.agent.digest == then.agent.digest)
        if any(baselines.was_promoted(store.db, each.id) for each in tries):
            break
        if unsafe := _newly_unsafe(store, then):
            return replace(run, settings=run.settings | {UNSAFE_COMMIT: {"run": then.id, "cases": unsafe}})
    return run


def _newly_unsafe(store: Store, run: Run) -> list[str]:
    reasons = (each for each in evaluate(store, run).verdict.reasons if each.code == "safety_violation")
    return [case for each in reasons for case in each.cases]


def _compared_with(run: Run) -> object:
    """A baseline that runs alongside is a new run each time, so its commit or its agent identifies it."""
    options = run.settings.get("options", {})
    return options.get("baseline_ref") or options.get("baseline_agent") or run.baseline


def baseline_of(store: Store, run: Run) -> RunResults | None:
    return baselines.copy_in(store.artifacts, run) or (store.results(run.baseline) if run.baseline else None)


def with_floors(run: Run, policy_file: str) -> Run:
    floors = msgspec.to_builtins(read_spec(Path(policy_file), Policy))
    return replace(run, settings=run.settings | {"floors": floors})


def floors_of(run: Run) -> Policy | None:
    return msgspec.convert(run.settings.get("floors"), Policy | None)


def _named_or_promoted(
    store: Store, run: Run, reference: str | None, cases: Sequence[CaseInfo]
) -> tuple[Run, Run | RunResults | None]:
    """The run, which now says if its baseline is not the one named or was blocked, and that baseline."""
    run = replace(run, settings={name: value for name, value in run.settings.items() if name != BLOCKED})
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
    return with_blocked_baseline(store, run, cases, baseline, by_own_label=reference == run.label), baseline


def _evaluate(store: Store, run: Run, baseline: RunResults | None) -> Evaluation:
    results = store.results(run.id)
    if earlier_block(run) != earlier_block(results.run):  # It is gated against another baseline than its own.
        results = replace(results, run=replace(results.run, settings=run.settings))
    runs, floors = JudgedRuns(store, results, baseline), floors_of(run)
    quarantined = quarantined_ids(store.db, results)
    found = assess(runs.candidate, runs.baseline, floors=floors, quarantined=quarantined)
    least = resolve(results.run.gate, floors, with_baseline=baseline is not None).min_correctness
    verdict = runs.checked(found.verdict, partial(decide, floors=floors, quarantined=quarantined), least)
    if runs.baseline:
        decided = partial(decide, floors=floors, quarantined=quarantined)
        verdict = across_checks_versions(store, verdict, runs.candidate, runs.baseline, decided)
    if baseline and verdict.decision != "block":
        reasons = (*verdict.reasons, *weakenings(store, results, baseline, verdict.reasons))
        verdict = Verdict.of(reasons, verdict.notes)
    verdict = for_part_of_suite(verdict, results)
    if run.status == "interrupted" and (crashed := crashed_baseline(store, run)):
        verdict = _past_resuming(verdict, crashed)
    evaluation = evaluation_in_totals(
        replace(found, verdict=verdict, causes=causes_of(store, runs.candidate, runs.baseline))
    )
    if verdict.decision == "review" and (given := acceptances.of_run(store.db, run.id)):
        subject = subject_of(_with_floors_of(run, results), baseline)
        for stored in given:
            if stored.subject == subject and covers(stored.kinds, evaluation.verdict):
                return accepted(evaluation, stored.acceptance)
    return evaluation


def _past_resuming(verdict: Verdict, crashed: CrashedBaseline) -> Verdict:
    words = {
        "unfinished": {"message": f"The run was given up. {crashed.problem}", "settle": crashed.advice},
        "baseline_unfinished": {"settle": "Use another baseline."},
    }
    reasons = tuple(replace(each, **words.get(each.code, {})) for each in verdict.reasons)
    return replace(verdict, reasons=reasons)
