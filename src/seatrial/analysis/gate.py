"""Apply every gate rule to a run, and decide: ship, review or block."""

from collections.abc import Collection, Iterable, Iterator
from typing import TYPE_CHECKING

from seatrial.analysis.alpha_spending import stops_early
from seatrial.analysis.edits import edit_notes, edit_reasons
from seatrial.analysis.evidence import (
    RUN_AGAIN,
    critical_failures,
    gaps,
    new_violations,
    unbaselined_failures,
    with_errors_as_failures,
)
from seatrial.analysis.metrics import PASS_RATE, points, review, split_metric
from seatrial.analysis.policy import ResolvedPolicy, loosened, resolve
from seatrial.analysis.summary import summarize
from seatrial.analysis.thresholds import missed_thresholds
from seatrial.analysis.trials import Trials, cases_of
from seatrial.core.comparison import Comparison
from seatrial.core.evaluation import Evaluation
from seatrial.core.policy import Policy
from seatrial.core.run import RunResults
from seatrial.core.text import counted, some_of
from seatrial.core.verdict import Reason, Verdict
from seatrial.stats.intervals import detectable_drop

_ENOUGH_FOR_AB = 100


if TYPE_CHECKING:
    from seatrial.analysis.pairing import Pairing
    from seatrial.analysis.regression import RegressionTest


STAND_IN = "stand_in"
"""The setting of a run that names the baseline which it took in place of its own label."""


def _any_block(reasons: Iterable[Reason]) -> bool:
    return any(reason.decision == "block" for reason in reasons)


class GateEvaluation:
    """The reasons that every gate rule gives for one run."""

    def __init__(self, candidate: Trials, baseline: Trials | None, rules: ResolvedPolicy) -> None:
        self.candidate = candidate
        self.baseline = baseline
        self.rules = rules
        self.pairing: Pairing | None = None
        self.drops: RegressionTest | None = None
        self._violations = list(new_violations(candidate, baseline))
        self._others = [*gaps(candidate), *(self._against(baseline) if baseline else ())]
        given = {reason.code for reason in self._others}
        self._others += [
            each for each in edit_reasons(candidate, self.pairing, rules) if each.code not in given
        ]

    def relative_verdict(self) -> Verdict:
        """Return the verdict of a comparison, in which thresholds play no part."""
        passes = self.pairing and self.pairing.pair(PASS_RATE)
        few = f"With under {_ENOUGH_FOR_AB} cases, a tie is weak evidence that the two agents are alike."
        return self.verdict([few] if passes and len(passes.cases) < _ENOUGH_FOR_AB else [], relative=True)

    @property
    def blocked(self) -> bool:
        return _any_block(self._reasons(relative=False))

    def verdict(self, notes: Iterable[str], *, relative: bool = False) -> Verdict:
        """With `relative`, use only the rules that compare the candidate with the baseline."""
        reasons, notes, run = self._reasons(relative), list(notes), self.candidate.run
        if not _any_block(reasons):
            reasons += self._if_errors_were_failures(reasons, relative)
        elif stops_early(run) and self.candidate.missing:
            reasons = [each for each in reasons if each.code not in ("unfinished", "baseline_unfinished")]
            done = counted(len(self.candidate.regular), "trial")
            notes.append(f"Stopped after {done} of {run.planned:,}, as the block was certain.")
        return Verdict.of(reasons, (*notes, *self._notes()))

    def _reasons(self, relative: bool) -> list[Reason]:
        found = [
            *self._violations,
            *critical_failures(self.candidate, self.baseline if relative else None),
            *(() if relative else missed_thresholds(self.candidate, self.rules)),
            *self._others,
        ]
        if self.pairing and self.rules.min_correctness is None and not (relative or _any_block(found)):
            found[:0] = unbaselined_failures(self.pairing)
        return found

    def _against(self, baseline: Trials) -> list[Reason]:
        # These load numpy and scipy, which a run with no baseline does without.
        from seatrial.analysis import coverage, pairing
        from seatrial.analysis import regression as drops

        self.pairing = pairing.Pairing(baseline, self.candidate)
        self.drops = drops.RegressionTest(self.pairing, self.rules)
        return [*self.drops.reasons, *coverage.coverage_gaps(self.pairing)]

    def _if_errors_were_failures(self, reasons: list[Reason], relative: bool) -> Iterator[Reason]:
        errored = [each for each in self.candidate.all if each.status == "errored" or each.errored]
        if not errored or not self.candidate.means(PASS_RATE):
            return
        given = {"critical_failed", *(reason.code for reason in reasons)}  # That one is critical_errored.
        labels = {split_metric(metric)[1] for metric in (*self.rules.metrics, *self.rules.min_metrics)}
        for label in sorted(labels, key=str):
            worst = GateEvaluation(
                with_errors_as_failures(self.candidate, self.baseline, label), self.baseline, self.rules
            )
            if new := Verdict.of(each for each in worst._reasons(relative) if each.code not in given).reasons:
                found = f"{counted(len(errored), 'trial')} errored, and as failures they would stop the run"
                yield review(
                    "errors_could_decide", f"{found}: {new[0].message}", RUN_AGAIN, cases_of(errored)
                )
                return

    def _notes(self) -> Iterator[str]:
        candidate, run = self.candidate, self.candidate.run
        if self.drops and self.drops.cleared:
            yield f"{counted(len(self.drops.cleared), 'case')} got worse, but not again when rerun."
        new = {case for reason in self._violations for case in reason.cases}
        if known := [
            case for case in cases_of(each for each in candidate.all if each.violations) if case not in new
        ]:
            yield f"Still unsafe, as in the baseline: {some_of(known)}."
        if held := sorted(candidate.quarantined):
            yield f"In quarantine, and gated on safety, latency and cost alone: {some_of(held)}."
        if run.partial:
            yield f"Only part of the suite was run: {counted(len(candidate.cases), 'case')}. No other case was tried."
        if self.pairing:
            yield from _baseline_notes(self.pairing)
        yield from edit_notes(candidate)


def _baseline_notes(pairing: "Pairing") -> Iterator[str]:
    left, rates, baseline = pairing.incomparable, pairing.candidate.means(PASS_RATE), pairing.baseline.run
    if left.added:
        failing = sum(rates.get(case, 1) < 1 for case in left.added)
        yield f"The baseline lacks {counted(len(left.added), 'case')} of this run; {failing:,} failed."
    if unseen := [case for case in (*left.changed, *left.unmeasured) if rates.get(case, 1) < 1]:
        yield f"Failing, but edited or errored in the baseline and so not compared: {some_of(unseen)}."
    if (run := pairing.candidate.run).settings.get(STAND_IN) == baseline.id:
        yield (
            f"Every whole run labelled {run.label!r} was held back, so the baseline is the one that held back "
            f"the newest, {baseline.id}. To accept a run that was held back, name it by its id."
        )
    if baseline.verdict == "block":
        yield "The baseline was itself blocked, and what it failed does not count against this run."
    if baseline.suite != pairing.candidate.run.suite:
        yield f"The baseline is a run of another suite, {baseline.suite}."


def decide(
    candidate: RunResults,
    baseline: RunResults | None = None,
    floors: Policy | None = None,
    quarantined: Collection[str] = (),
) -> Verdict:
    """Return the verdict under the candidate's own gate, made stricter by `floors`."""
    evaluation = evaluate_gate(candidate, baseline, floors, quarantined)
    return evaluation.verdict(_notes(evaluation, baseline, floors))


def assess(
    candidate: RunResults,
    baseline: RunResults | None = None,
    floors: Policy | None = None,
    quarantined: Collection[str] = (),
) -> Evaluation:
    """Return the verdict of `decide`, with the summary and the comparison."""
    summary, comparison = summarize(candidate), None
    evaluation = evaluate_gate(candidate, baseline, floors, quarantined)
    if evaluation.pairing:
        from seatrial.analysis.compare import comparison_of  # It loads numpy and scipy.

        comparison = comparison_of(evaluation.pairing, evaluation.rules, evaluation.relative_verdict())
    verdict = evaluation.verdict(_notes(evaluation, baseline, floors))
    return Evaluation(candidate.run, verdict, summary, comparison, candidate.results)


def compare(
    baseline: RunResults,
    candidate: RunResults,
    floors: Policy | None = None,
    quarantined: Collection[str] = (),
) -> Comparison:
    """Compare two runs. Of the candidate's gate and of `floors`, only `max_drop` and `metrics` matter."""
    from seatrial.analysis.compare import comparison_of

    rules = resolve(candidate.run.gate, floors, with_baseline=True)
    evaluation = GateEvaluation(Trials(candidate, quarantined), Trials(baseline), rules)
    assert evaluation.pairing
    return comparison_of(evaluation.pairing, rules, evaluation.relative_verdict())


def evaluate_gate(
    candidate: RunResults, baseline: RunResults | None, floors: Policy | None, quarantined: Collection[str]
) -> GateEvaluation:
    # As its own baseline, a run would excuse each of its own failures.
    before = Trials(baseline) if baseline and baseline.run.id != candidate.run.id else None
    rules = resolve(candidate.run.gate, floors, with_baseline=before is not None)
    return GateEvaluation(Trials(candidate, quarantined), before, rules)


def _notes(evaluation: GateEvaluation, baseline: RunResults | None, floors: Policy | None) -> Iterator[str]:
    policy = evaluation.candidate.run.gate
    if baseline and not evaluation.baseline:
        yield "The baseline is this very run, so the run was gated as if it had none."
    if baseline and (changes := list(loosened(baseline.run.gate, policy))):
        yield f"The gate was loosened since the baseline: {'; '.join(changes)}."
    if floors and resolve(policy, with_baseline=evaluation.baseline is not None) != evaluation.rules:
        yield "The policy file asks more than the suite's gate, and its stricter rules were applied."
    if not evaluation.baseline and (cases := len(evaluation.candidate.means(PASS_RATE))):
        drop = detectable_drop(cases, noise=0)
        reach = (
            f"detect a drop of {points(drop)} at best" if drop else "be too few for a test to detect a drop"
        )
        yield f"There is no baseline. Against one, {counted(cases, 'case')} would {reach}."
