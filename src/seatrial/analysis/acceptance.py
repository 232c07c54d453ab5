"""Decide which reviews a person can accept, and which later verdicts an acceptance covers."""

from collections.abc import Set

from msgspec.structs import replace

from seatrial.core.base import digest
from seatrial.core.evaluation import Evaluation
from seatrial.core.run import RunResults
from seatrial.core.verdict import PARTIAL_RUN, Acceptance, Reason, Verdict, WaivedReason

_NOTHING_TO_JUDGE = frozenset({"unfinished", "no_evidence"})
HOLD_FOR_RETRIES = frozenset(
    {
        "baseline_blocked",
        "baseline_not_found",
        "baseline_partial",
        "baseline_too_thin",
        "cases_broke",
        "cases_changed",
        "checks_version_changed",
        "checks_weakened",
        "compared_with_itself",
        "database_changed",
        "dependencies_changed",
        "dimension_missing",
        "not_from_commit",
        "answer_type_changed",
        "baseline_crashed",
        "drop_among_old_cases",
        "drop_not_ruled_out",
        "gate_loosened",
        "judge_changed",
        "judge_no_better_than_chance",
        "judge_too_lenient",
        "labels_miss_threshold",
        "mostly_quarantined",
        "new_cases_fail",
        "nothing_comparable",
        "nothing_passed",
        "protected_case_changed",
        "quarantine_hides_loss",
        "rests_on_correction",
        "safety_unsettled",
        "suite_replaced",
        "tool_renamed",
        "unmeasurable",
    }
)
"""Reasons about the change or about what was measured. The others are about evidence that one run lost."""


def why_not_acceptable(verdict: Verdict) -> str | None:
    """Return why nobody can accept this verdict, or None if it is a review that a person can decide."""
    if verdict.decision == "ship":
        return f"{verdict.accepted.by} has accepted it already." if verdict.accepted else "it ships as it is."
    if verdict.decision == "block":
        return f"it is blocked, and nothing lifts a block. {verdict.reasons[0].message}"
    for reason in verdict.reasons:
        if reason.code in _NOTHING_TO_JUDGE:
            return f"there is too little to judge. {reason.message} {reason.settle}"
    return None


def holds_for_retries(evaluation: Evaluation) -> bool:
    """Return whether an acceptance of this review could be relied on by another run."""
    return not (evaluation.run.partial or lost_evidence(evaluation.verdict))


def lost_evidence(verdict: Verdict) -> bool:
    """Return whether a review is about trials that gave no result, which could end any way in a retry."""
    return any(each.code not in HOLD_FOR_RETRIES and each.code != PARTIAL_RUN for each in verdict.reasons)


def kinds_of(verdict: Verdict) -> frozenset[str]:
    """Return the kinds of reason in a verdict. A safety failure in another case or check is another kind."""
    return frozenset(map(_kind, verdict.reasons))


def _kind(reason: Reason) -> str:
    if reason.code in ("safety_unsettled", "baseline_blocked"):
        return f"{reason.code}-{digest([reason.cases, reason.message])[:8]}"
    return reason.code


def subject_of(candidate: RunResults, baseline: RunResults | None) -> str:
    """Return a digest of what a verdict is about. It is the same for a retry, and differs after any change."""
    run = candidate.run
    replayed = bool(run.settings.get("options", {}).get("replay"))
    rules = [run.gate, run.settings.get("floors"), run.edits, run.repeats, replayed]
    if baseline is None:
        return digest([_version(candidate), rules])
    # A baseline that runs alongside is a new run each time, of the same agent.
    alongside = run.plan and run.plan.both_sides and baseline.run.id == run.baseline
    return digest([_version(candidate), rules, _version(baseline), None if alongside else baseline.run.id])


def _version(results: RunResults) -> object:
    run = results.run
    # Nothing shows that two imported runs are of the same agent.
    agent = run.agent.digest if "options" in run.settings else run.id
    return [run.suite, run.agent.name, agent, run.git_commit, run.judge, results.cases]


def covers(kinds: Set[str], verdict: Verdict) -> bool:
    """Return whether an acceptance of these kinds of reason turns the verdict into a ship."""
    return not why_not_acceptable(verdict) and kinds_of(verdict) <= kinds


def accepted(evaluation: Evaluation, acceptance: Acceptance) -> Evaluation:
    """Return a review as a ship that lists the reasons it waived."""
    verdict = evaluation.verdict
    assert verdict.decision == "review"
    waived = tuple(WaivedReason(each.code, each.message) for each in verdict.reasons)
    shipped = Verdict("ship", (), verdict.notes, replace(acceptance, waived=waived))
    return replace(evaluation, verdict=shipped)
