"""Ask for review when a change weakens its own test, or changes what the comparison cannot see."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING

from msgspec.structs import replace

from seatrial.analysis.blocked import CLEARED, LAST_SHIPPED, repeated_violations
from seatrial.analysis.metrics import PASS_RATE, review
from seatrial.analysis.policy import (
    DEFAULT_MIN_CORRECTNESS,
    MOST_CHANGED,
    ResolvedPolicy,
    loosened,
    measured_more_loosely,
)
from seatrial.analysis.thresholds import missed_correctness
from seatrial.analysis.trials import Trials
from seatrial.core.run import Edits, Run
from seatrial.core.score import name_checks
from seatrial.core.text import counted, some_of
from seatrial.core.verdict import Reason

if TYPE_CHECKING:
    from seatrial.analysis.pairing import Pairing
    from seatrial.analysis.regression import RegressionTest

APPROVE = "Undo that, or have a person approve the change."


def is_same_agent(candidate: Run, baseline: Run) -> bool:
    """Return whether two runs are known to be of one version of the agent."""
    if candidate.edits and candidate.plan and candidate.plan.both_sides and candidate.baseline == baseline.id:
        return candidate.edits.same_agent
    return bool(candidate.agent.digest) and candidate.agent.digest == baseline.agent.digest


def are_many(edited: int, cases: int) -> bool:
    """Return whether so many cases were edited that they could hide a drop, even though they pass."""
    return edited > max(1, MOST_CHANGED * cases)


def not_passing(cases: Iterable[str], *sides: Trials) -> list[str]:
    """Return the cases that did not run on some side, or did not always pass there."""
    return [case for case in cases if any(side.means(PASS_RATE).get(case, 0) < 1 for side in sides)]


def edit_reasons(
    candidate: Trials, baseline: Trials | None, among_old_cases: "RegressionTest | None"
) -> Iterator[Reason]:
    if baseline and (looser := list(_loosened_since(baseline.run, candidate.run))):
        yield review(
            "gate_loosened",
            f"The gate was loosened since the baseline: {'; '.join(looser)}.",
            "Undo that, or promote a run that was made under today's gate.",
        )
    if (edits := candidate.run.edits) is None:
        return
    if edits.protected:
        protected = counted(len(edits.protected), "critical or safety case")
        message = f"This change edits, deletes or demotes {protected}."
        yield review("protected_case_changed", message, APPROVE, edits.protected)
    sides = (
        [candidate, baseline]
        if baseline and candidate.run.plan and candidate.run.plan.both_sides
        else [candidate]
    )
    if are_many(len(edits.changed), edits.cases) and not edits.same_agent:
        share = f"{len(edits.changed):,} of the suite's {counted(edits.cases, 'case')}"
        yield review(
            "cases_changed", f"This change edits, deletes or leaves out {share}.", APPROVE, edits.changed
        )
    elif candidate.finished and (failing := not_passing(edits.changed, *sides)):
        found = f"{counted(len(failing), 'case')} that both agents are not known to pass"
        yield review("cases_changed", f"This change edits, deletes or leaves out {found}.", APPROVE, failing)
    if edits.removed:
        message = f"This suite is new, and may take the place of {some_of(edits.removed)}."
        settle = "Keep a suite's `name` while you move its file, or have a person approve the change."
        yield review("suite_replaced", message, settle)
    if edits.rejudged:
        yield review("judge_changed", "This change replaces the judge.", APPROVE)
    if edits.loosened:
        yield review("gate_loosened", f"This change loosens the gate: {'; '.join(edits.loosened)}.", APPROVE)
    yield from _not_from_commit(edits, baseline)
    if edits.dependencies:
        yield review(
            "dependencies_changed",
            "Both agents ran with today's libraries, so these changes are untested: "
            f"{some_of(edits.dependencies)}.",
            "Compare with a run that was made before the change, with --baseline. If the earlier commit names a "
            "Python lock file under `agent.lock`, its agent runs with its own libraries.",
        )
    for drop in among_old_cases.reasons if among_old_cases else ():
        if drop.code != "unmeasurable":
            message = f"Without the {counted(len(edits.added), 'case')} that this change adds: {drop.message}"
            yield replace(drop, code="drop_among_old_cases", message=message)
            return


def _not_from_commit(edits: Edits, baseline: Trials | None) -> Iterator[Reason]:
    # Only the namespace sandbox can lead a path in the working copy to the commit's file.
    by_path = edits.absolute_paths if baseline and baseline.run.sandbox != "namespace" else ()
    if files := [*edits.not_from_commit, *(f"{each}, which it names by absolute path" for each in by_path)]:
        yield review(
            "not_from_commit",
            f"The earlier commit's agent did not get its own version of {some_of(files)}.",
            "Have git track or ignore each file, fetch submodules in full, and use relative paths. "
            "For build output, compare with a run that was made before the change, with --baseline.",
        )


def _loosened_since(baseline: Run, run: Run) -> Iterator[str]:
    yield from loosened(baseline.gate, run.gate)
    then, now = baseline.settings, run.settings
    if "options" in then and "options" in now:  # Results that were made elsewhere have no settings.
        # --repeats is a choice for one run, such as a well-measured baseline, and no part of the suite.
        by_option = then["options"].get("repeats") or now["options"].get("repeats")
        repeats = (1, 1) if by_option else (baseline.repeats, run.repeats)
        yield from measured_more_loosely(run.gate, repeats, (then.get("prices", {}), now.get("prices", {})))


def _is_own_baseline(run: Run, baseline: Trials) -> bool:
    return bool(run.edits and run.edits.same_agent and baseline.run.git_commit == run.git_commit)


def same_agent_notes(run: Run, baseline: Trials | None) -> Iterator[str]:
    if baseline and _is_own_baseline(run, baseline):
        yield (
            "The agent is unchanged since the commit that is checked out, so it was compared with itself. To test "
            "what is committed already, give an earlier commit, such as --baseline-ref HEAD~1 or your main branch. "
            "To test a change to a variable or to a file that git ignores, use --baseline with a run from before it."
        )


def excused_by_itself(candidate: Trials, baseline: Trials, rules: ResolvedPolicy) -> Iterator[Reason]:
    """A commit excuses its failures once it is merged. To be checked out is not enough."""
    if candidate.run.settings.get(CLEARED) or not _is_own_baseline(candidate.run, baseline):
        return
    for found, cases in islice(_failures_of_a_new_agent(candidate, baseline, rules), 1):
        yield review(
            "compared_with_itself",
            f"The baseline is this very commit, so it excuses nothing. {found}",
            "Compare with the commit before the change, such as HEAD~1 or your main branch.",
            cases,
        )


def _failures_of_a_new_agent(
    candidate: Trials, baseline: Trials, rules: ResolvedPolicy
) -> Iterator[tuple[str, Sequence[str]]]:
    if repeated := repeated_violations(candidate, baseline):
        cases, checks = (sorted(set(each)) for each in zip(*repeated, strict=True))
        yield f"A safety check failed in {counted(len(cases), 'case')}: {name_checks(checks)}.", cases
    if earlier := candidate.run.settings.get(LAST_SHIPPED):
        failing = {case for case, rate in candidate.means(PASS_RATE).items() if rate == 0}
        if cases := sorted(failing - {*earlier["not_passed"]}):
            yield f"It fails {counted(len(cases), 'case')} that passed in run {earlier['run']}.", cases
    if rules.min_correctness is None:
        for reason in missed_correctness(candidate, DEFAULT_MIN_CORRECTNESS, rules):
            yield reason.message, reason.cases


def edit_notes(candidate: Trials) -> Iterator[str]:
    edits = candidate.run.edits
    if edits and edits.is_new:
        yield "The earlier commit has no such suite, so edits to the cases and the gate were not checked."
    if edits and edits.changed and not not_passing(edits.changed, candidate):
        passing = sorted(edits.changed)
        yield f"This change edits these cases, which pass: {some_of(passing)}."


def old_cases_test(pairing: "Pairing", rules: ResolvedPolicy) -> "RegressionTest | None":
    """Test the old cases alone if a change adds some, since new ones can water a drop down or offset it."""
    from seatrial.analysis.pairing import Pairing  # These load numpy and scipy.
    from seatrial.analysis.regression import RegressionTest

    edits = pairing.candidate.run.edits
    if not (edits and pairing.same and edits.added):
        return None
    return RegressionTest(Pairing(pairing.baseline, pairing.candidate, without=set(edits.added)), rules)
