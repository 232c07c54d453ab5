"""Ask for review when a change edits the suite or the gate that it is tested by."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from seatrial.analysis.metrics import review
from seatrial.analysis.policy import MOST_CHANGED, ResolvedPolicy
from seatrial.analysis.trials import Trials
from seatrial.core.text import counted, some_of
from seatrial.core.verdict import Reason

if TYPE_CHECKING:
    from seatrial.analysis.pairing import Pairing
    from seatrial.analysis.regression import RegressionTest

_SETTLE = "Undo that, or have a person approve the change."


def edit_reasons(candidate: Trials, among_old_cases: "RegressionTest | None") -> Iterator[Reason]:
    if (edits := candidate.run.edits) is None:
        return
    if edits.protected:
        protected = counted(len(edits.protected), "critical or safety case")
        message = f"This change edits, deletes or demotes {protected}."
        yield review("protected_case_changed", message, _SETTLE, edits.protected)
    if len(edits.changed) > MOST_CHANGED * edits.cases:
        share = f"{len(edits.changed):,} of the suite's {counted(edits.cases, 'case')}"
        yield review(
            "cases_changed", f"This change edits, deletes or leaves out {share}.", _SETTLE, edits.changed
        )
    if edits.removed:
        message = f"This suite is new, and may take the place of {some_of(edits.removed)}."
        settle = "Keep a suite's `name` while you move its file, or have a person approve the change."
        yield review("suite_replaced", message, settle)
    if edits.rejudged:
        yield review("judge_changed", "This change replaces the judge.", _SETTLE)
    if edits.loosened:
        yield review("gate_loosened", f"This change loosens the gate: {'; '.join(edits.loosened)}.", _SETTLE)
    for drop in among_old_cases.reasons if among_old_cases else ():
        if drop.code != "unmeasurable":
            message = f"Without the {counted(len(edits.added), 'case')} that this change adds: {drop.message}"
            settle = (
                drop.settle or "Fix the cases that got worse, or add the new ones in a change of their own."
            )
            yield review("drop_among_old_cases", message, settle, drop.cases)
            return


def edit_notes(candidate: Trials) -> Iterator[str]:
    edits = candidate.run.edits
    if edits and edits.is_new:
        yield "The earlier commit has no such suite, so edits to the cases and the gate were not checked."
    if edits and 0 < len(edits.changed) <= MOST_CHANGED * edits.cases:
        yield f"This change edits, deletes or leaves out these cases: {some_of(edits.changed)}."


def old_cases_test(pairing: "Pairing", rules: ResolvedPolicy) -> "RegressionTest | None":
    """Test the old cases alone if a change adds many, since easy new ones would water any drop down."""
    from seatrial.analysis.pairing import Pairing  # These load numpy and scipy.
    from seatrial.analysis.regression import RegressionTest

    edits = pairing.candidate.run.edits
    if not (edits and pairing.same and len(edits.added) > MOST_CHANGED * edits.cases):
        return None
    return RegressionTest(Pairing(pairing.baseline, pairing.candidate, without=set(edits.added)), rules)
