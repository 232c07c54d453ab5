"""Check that the candidate ran the same cases and checks as the baseline."""

from collections.abc import Iterator

from seatrial.analysis.edits import are_many, is_same_agent, not_passing
from seatrial.analysis.metrics import PASS_RATE, review
from seatrial.analysis.pairing import Pairing
from seatrial.analysis.policy import MOST_CHANGED
from seatrial.analysis.trials import cases_of
from seatrial.core.run import Run
from seatrial.core.text import counted
from seatrial.core.verdict import Reason

_NEW_BASELINE = (
    "Bring the baseline up to today's suite: `seatrial rescore` it if only checks or the judge changed, "
    "or else run its agent again, as --baseline-ref does."
)
_WHOLE_SUITE = "Run the whole suite to settle it."


def coverage_gaps(pairing: Pairing) -> Iterator[Reason]:
    baseline, candidate = pairing.baseline, pairing.candidate
    if not baseline.finished:
        run = candidate.run
        # A baseline that runs beside its candidate is resumed through it.
        resumed = (
            run if run.plan and run.plan.both_sides and run.baseline == baseline.run.id else baseline.run
        )
        yield review(
            "baseline_unfinished",
            f"The baseline {baseline.run.id} is unfinished.",
            f"Finish it with --resume {resumed.id}, or use another baseline.",
        )
    yield from _protected_cases(pairing)
    yield from _vanished_dimensions(pairing)
    left = pairing.incomparable
    if left.judge_changed:
        judge = "A judge that saw no prompts or images" if pairing.judged_unequally else "Another judge"
        message = f"{judge} scored {counted(len(left.judge_changed), 'case')} in the baseline."
        yield review("judge_changed", message, _NEW_BASELINE, left.judge_changed)
    if pairing.same and _ran_on_other_data(candidate.run, baseline.run):
        yield review(
            "database_changed",
            "The database's content changed since the baseline ran, which could hide a loss.",
            "Run both agents now, as --baseline-ref does, or freeze the data with `seatrial snapshot capture`.",
        )
    if lost := _lost_cases(pairing):
        yield lost
    elif pairing.pair(PASS_RATE) is None and candidate.means(PASS_RATE):
        yield review("nothing_comparable", "No case was measured in both runs.", _NEW_BASELINE)
    elif baseline.run.partial and len(left.added) > MOST_CHANGED * len(candidate.cases):
        message = f"The baseline ran only part of the suite, without {counted(len(left.added), 'case')}."
        yield review("baseline_partial", message, "Use a baseline that ran these cases.", left.added)


def _ran_on_other_data(candidate: Run, baseline: Run) -> bool:
    """A file's content is in the cases' digests, but that of a database on a server is not."""
    now, then = (run.settings.get("identity", {}).get("database") for run in (candidate, baseline))
    return bool(now and then) and now != then and not is_same_agent(candidate, baseline)


def _lost_cases(pairing: Pairing) -> Reason | None:
    """Ask for review if the cases that cannot be compared are many, or if one of them could hide a loss."""
    baseline, candidate, left = pairing.baseline, pairing.candidate, pairing.incomparable
    measured, unselected = baseline.means(PASS_RATE), candidate.run.partial and left.removed
    # The candidate's own gaps are judged as errors, or as an unfinished run.
    unmeasured = [case for case in left.unmeasured if case not in measured] if baseline.finished else []
    same_agent, settle = (
        is_same_agent(candidate.run, baseline.run),
        _WHOLE_SUITE if unselected else _NEW_BASELINE,
    )
    lost = [*left.changed, *left.removed, *unmeasured]
    only_edits = same_agent and not (unselected or unmeasured)
    if are_many(len(lost), len(baseline.cases)) and not only_edits:
        causes = {
            "changed": len(left.changed) - len(left.judge_changed),
            "judged differently": len(left.judge_changed),
            "not run, as only a selection ran" if unselected else "deleted or left out": len(left.removed),
            "errored in the baseline": len(unmeasured),
        }
        why = ", ".join(f"{count:,} {cause}" for cause, count in causes.items() if count)
        message = f"{len(lost):,} of the baseline's {counted(len(baseline.cases), 'case')} cannot be compared"
        return review("cases_changed", f"{message}: {why}.", settle, lost)
    if not (lost and candidate.finished):
        return None
    passing = {*left.added} - {*not_passing(left.added, candidate)}
    renamed = {candidate.cases[case].digest for case in passing}
    gone = [case for case in left.removed if baseline.cases[case].digest not in renamed]
    causes_of = {
        "edited, and not passing in both runs": not_passing(left.changed, baseline, candidate),
        "deleted or left out": not_passing(gone, baseline) if same_agent else gone,
        "failing, and errored in the baseline": [] if same_agent else not_passing(unmeasured, candidate),
    }
    if doubtful := [case for cases in causes_of.values() for case in cases]:
        why = "; ".join(f"{len(cases):,} {cause}" for cause, cases in causes_of.items() if cases)
        message = f"{counted(len(doubtful), 'case')} of the baseline could hide a loss: {why}."
        return review("cases_changed", message, settle, doubtful)
    return None


def _protected_cases(pairing: Pairing) -> Iterator[Reason]:
    old, new = pairing.baseline.cases, pairing.candidate.cases
    edited = {*pairing.changed, *pairing.removed}
    weakened = [
        case.id
        for case in old.values()
        if (case.critical or case.safety)
        and (case.id in edited or case.critical > new[case.id].critical or case.safety > new[case.id].safety)
    ]
    if pairing.candidate.run.partial and weakened and new.keys().isdisjoint(weakened):
        left_out = counted(len(weakened), "critical or safety case")
        message = f"Only a selection ran, without {left_out} of the baseline."
        yield review("protected_case_changed", message, _WHOLE_SUITE, weakened)
    elif weakened:
        restore = (
            "Restore those that changed, and run the whole suite"
            if pairing.candidate.run.partial
            else "Restore them"
        )
        yield review(
            "protected_case_changed",
            f"{counted(len(weakened), 'critical or safety case')} of the baseline"
            " changed, lost that mark or did not run.",
            f"{restore}. If the change is meant: {_NEW_BASELINE}",
            weakened,
        )


def _vanished_dimensions(pairing: Pairing) -> Iterator[Reason]:
    """A trial that passes with fewer checks than the baseline's would pass for an improvement."""
    before = {each.case: each.dimensions for each in pairing.baseline.regular if each.status == "passed"}
    thinner = [
        each
        for each in pairing.candidate.regular
        if each.status == "passed"
        and each.case in before
        and not before[each.case].keys() <= each.dimensions.keys()
    ]
    same = set(pairing.same) if thinner else set()
    if thinner := [each for each in thinner if each.case in same]:
        names = sorted(
            {name for each in thinner for name in before[each.case] if name not in each.dimensions}
        )
        cases = cases_of(thinner)
        yield review(
            "dimension_missing",
            f"Only the baseline measured {', '.join(names)} in {counted(len(cases), 'case')}.",
            "Score both runs with the same checks.",
            cases,
        )
