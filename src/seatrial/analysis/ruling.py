"""All the rules applied to one run."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from seatrial.analysis.evidence import (
    RUN_AGAIN,
    critical_failures,
    gaps,
    new_violations,
    with_errors_as_failures,
)
from seatrial.analysis.looks import stops_early
from seatrial.analysis.metrics import PASS_RATE
from seatrial.analysis.rules import Rules
from seatrial.analysis.thresholds import missed_thresholds
from seatrial.analysis.trials import Trials, cases_of
from seatrial.analysis.wording import counted, review
from seatrial.core.verdict import Reason, Verdict

if TYPE_CHECKING:
    from seatrial.analysis.drops import Drops
    from seatrial.analysis.pairing import Pairing


class Ruling:
    """With `relative`, only the rules that say how the candidate differs from the baseline."""

    def __init__(
        self, candidate: Trials, baseline: Trials | None, rules: Rules, *, relative: bool = False
    ) -> None:
        self.candidate = candidate
        self.baseline = baseline
        self.rules = rules
        self._relative = relative
        self.pairing: Pairing | None = None
        self.drops: Drops | None = None
        self.reasons = [
            *new_violations(candidate, baseline),
            *critical_failures(candidate, baseline if relative else None),
            *(() if relative else missed_thresholds(candidate, rules)),
            *gaps(candidate),
            *(self._against(baseline) if baseline else ()),
        ]

    @property
    def blocked(self) -> bool:
        return any(reason.decision == "block" for reason in self.reasons)

    def verdict(self, *notes: str) -> Verdict:
        reasons = sorted(self.reasons, key=lambda reason: reason.decision != "block")
        if not self.blocked:
            reasons += self._if_errors_were_failures()
        elif self._stopped_early:
            reasons = [
                reason for reason in reasons if reason.code not in ("unfinished", "baseline_unfinished")
            ]
        return Verdict(reasons[0].decision if reasons else "ship", tuple(reasons), (*notes, *self._notes()))

    @property
    def _stopped_early(self) -> bool:
        return self.blocked and stops_early(self.candidate.run) and self.candidate.missing > 0

    def _against(self, baseline: Trials) -> list[Reason]:
        # These load numpy and scipy, which a run with no baseline does without.
        from seatrial.analysis import coverage, drops, pairing

        self.pairing = pairing.Pairing(baseline, self.candidate)
        self.drops = drops.Drops(self.pairing, self.rules)
        return [*self.drops.reasons, *coverage.coverage_gaps(self.pairing)]

    def _if_errors_were_failures(self) -> Iterator[Reason]:
        errored = [each for each in self.candidate.all if each.status == "errored" or each.errored]
        if not errored or not self.candidate.means(PASS_RATE):
            return
        worst = with_errors_as_failures(self.candidate, self.baseline)
        given = {"critical_failed", *(reason.code for reason in self.reasons)}  # As critical_errored.
        for reason in Ruling(worst, self.baseline, self.rules, relative=self._relative).reasons:
            if reason.code not in given:
                found = f"{counted(len(errored), 'trial')} errored, and as failures they would stop the run"
                yield review(
                    "errors_could_decide", f"{found}: {reason.message}", RUN_AGAIN, cases_of(errored)
                )
                return

    def _notes(self) -> Iterator[str]:
        candidate, run = self.candidate, self.candidate.run
        if self._stopped_early:
            done = counted(len(candidate.regular), "trial")
            yield f"Stopped after {done} of {run.planned:,}, as the block was certain."
        if self.drops and self.drops.cleared:
            yield f"{counted(len(self.drops.cleared), 'case')} got worse, but not again when rerun."
        if held := sorted(candidate.quarantined):
            listed = ", ".join(held[:10]) + (f" and {len(held) - 10:,} more" if len(held) > 10 else "")
            yield f"In quarantine, and gated on safety, latency and cost alone: {listed}."
        if run.partial:
            yield f"Only part of the suite was run: {counted(len(candidate.cases), 'case')}."
        if self.pairing and (added := self.pairing.incomparable.added):
            rates = candidate.means(PASS_RATE)
            failing = sum(rates.get(case, 1) < 1 for case in added)
            yield f"The baseline lacks {counted(len(added), 'case')} of this run; {failing:,} failed."
        if self.baseline and self.baseline.run.suite != run.suite:
            yield f"The baseline is a run of another suite, {self.baseline.run.suite}."
