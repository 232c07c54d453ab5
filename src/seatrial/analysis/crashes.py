"""Keep the crashes of a commit's agent from hiding a loss, since it may lack something that today's has."""

from collections import Counter
from collections.abc import Iterator

from seatrial.analysis.metrics import review
from seatrial.analysis.pairing import Pairing
from seatrial.analysis.policy import ResolvedPolicy
from seatrial.analysis.regression import RegressionTest
from seatrial.core.text import counted
from seatrial.core.verdict import Reason


class BaselineCrashes:
    """The cases on which the commit's agent crashed more often than today's, and the test of all the others."""

    def __init__(self, pairing: Pairing, rules: ResolvedPolicy) -> None:
        baseline, candidate, run = pairing.baseline, pairing.candidate, pairing.candidate.run
        self._pairing = pairing
        self.cases: set[str] = set()
        if run.edits and run.plan and run.plan.both_sides and run.baseline == baseline.run.id:
            old, new = (Counter(t.case for t in side.all if t.crashed) for side in (baseline, candidate))
            # Crashes that both agents have now and then are noise, which the main test allows for.
            self.cases = {case for case, count in old.items() if count > 2 * new[case]}
        others = set(pairing.same) - self.cases if self.cases else ()
        self.test = RegressionTest(Pairing(baseline, candidate, self.cases), rules) if others else None

    def reasons(self) -> Iterator[Reason]:
        if not self.cases:
            return
        baseline, candidate = self._pairing.baseline, self._pairing.candidate
        where = f"{counted(len(self.cases), 'case')} on which the earlier commit's agent crashed"
        settle = f"See why it crashed with `seatrial show {baseline.run.id} --trials`."
        drops = (each for each in (self.test.reasons if self.test else ()) if each.code != "unmeasurable")
        if drop := next((each for each in drops if each.cases), None):
            yield review("baseline_crashed", f"Without the {where}: {drop.message}", settle, drop.cases)
            return
        answered = {each.case for each in baseline.all if not each.crashed}
        margins: Counter[str] = Counter()
        for each in candidate.all:
            if each.case in self.cases and each.case not in answered:
                margins[each.case] += (each.status == "failed") - (each.status == "passed")
        if failing := sorted(case for case in +margins if case not in candidate.quarantined):
            message = f"This agent fails {len(failing):,} of the {where}, so a loss there would not show."
            yield review("baseline_crashed", message, settle, failing)
