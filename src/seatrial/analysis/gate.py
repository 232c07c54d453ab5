"""Apply every gate rule to a run, and decide: ship, review or block."""

from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from seatrial.analysis.blocked import block_notes, earlier_block, sets_the_bar, unexcused, unsafe_before
from seatrial.analysis.edits import (
    edit_notes,
    edit_reasons,
    excused_by_itself,
    old_cases_test,
    same_agent_notes,
)
from seatrial.analysis.evidence import (
    DRAFTS,
    RUN_AGAIN,
    critical_failures,
    draft_notes,
    gaps,
    unbaselined_failures,
    unused_baseline,
    with_errors_as_failures,
)
from seatrial.analysis.metrics import PASS_RATE, review, split_metric
from seatrial.analysis.policy import DEFAULT_MAX_DROP, ResolvedPolicy, resolve
from seatrial.analysis.safety import SafetyTest
from seatrial.analysis.summary import summarize
from seatrial.analysis.thresholds import missed_thresholds
from seatrial.analysis.trials import Trials, as_baseline, cases_of
from seatrial.core.comparison import Comparison
from seatrial.core.evaluation import Evaluation
from seatrial.core.policy import Policy
from seatrial.core.run import Nearness, RunResults
from seatrial.core.score import Result
from seatrial.core.text import counted, some_of
from seatrial.core.verdict import Reason, Verdict

_ENOUGH_FOR_AB = 100
_NO_BASELINE = (
    "There is no baseline, so the failures were held only to min_correctness, and one that is new would not stop "
    "the run. To catch those, give --baseline-ref or --baseline, or promote a run."
)


if TYPE_CHECKING:
    from seatrial.analysis.pairing import Pairing
    from seatrial.analysis.regression import RegressionTest
    from seatrial.analysis.sequential import SequentialTest


STAND_IN = "stand_in"
"""The setting of a run that names the baseline which it took in place of its own label."""


def _any_block(reasons: Iterable[Reason]) -> bool:
    return any(reason.decision == "block" for reason in reasons)


def _errored(trials: Trials) -> list[Result]:
    return [each for each in trials.all if each.status == "errored" or each.errored]


class GateEvaluation:
    """The reasons that every gate rule gives for one run."""

    def __init__(self, candidate: Trials, baseline: Trials | None, rules: ResolvedPolicy) -> None:
        self.candidate = candidate
        self.baseline = baseline
        self.rules = rules
        self.pairing: Pairing | None = None
        self._safety = SafetyTest(candidate, baseline)
        self._regressions: list[RegressionTest] = []
        self._others = [*gaps(candidate), *(() if baseline else unused_baseline(candidate))]
        among_old_cases = None
        if baseline:
            # These load numpy and scipy, which a run with no baseline does without.
            from seatrial.analysis import coverage, crashes, pairing, reach, regression

            self.pairing = pairing.Pairing(baseline, candidate)
            drops, among_old_cases = (
                regression.RegressionTest(self.pairing, rules),
                old_cases_test(self.pairing, rules),
            )
            self._regressions = [drops, among_old_cases] if among_old_cases else [drops]
            self._others += [*drops.reasons, *coverage.coverage_gaps(self.pairing)]
            crashed = crashes.BaselineCrashes(self.pairing, rules)
            self._regressions += [crashed.test] if crashed.test else []
            self._others += [*crashed.reasons(), *reach.retyped_answers(baseline, candidate)]
            self._others += reach.renamed_tools(baseline, candidate)
        for reason in edit_reasons(candidate, baseline, among_old_cases):
            if all(each.code != reason.code for each in self._others):
                self._others.append(reason)

    def undecided_tests(self) -> "list[SafetyTest | SequentialTest]":
        """Return the tests that more trials could decide. There are none once a block is certain."""
        blocks = {each.code for each in self._reasons(relative=False) if each.decision == "block"}
        blocks.discard("min_safety")  # More trials can still meet it.
        if blocks:
            return [self._safety] if blocks == {"safety_violation"} and self._safety.may_be_chance else []
        tests = (test for each in (self, *self._worst_cases) for test in each._sequential_tests)
        return [
            self._safety,
            *(each for each in tests if each.outcome == "undecided" and not each.baseline_too_thin),
        ]

    @property
    def nearness(self) -> Nearness | None:
        """A ship waits for the slowest test, and a block for the quickest."""
        progress = [test.progress for test in self._sequential_tests]
        return (
            Nearness(min(ship for ship, _ in progress), max(block for _, block in progress))
            if progress
            else None
        )

    @property
    def _sequential_tests(self) -> "list[SequentialTest]":
        return [test for each in self._regressions for test in each.tests.values()]

    @cached_property
    def _worst_cases(self) -> "list[GateEvaluation]":
        """The same run with its errored trials as failures, once for each label that they could have missed."""
        if not (_errored(self.candidate) and self.candidate.means(PASS_RATE)):
            return []
        labels = {split_metric(metric)[1] for metric in (*self.rules.metrics, *self.rules.min_metrics)}
        worst = (
            with_errors_as_failures(self.candidate, self.baseline, label) for label in sorted(labels, key=str)
        )
        return [GateEvaluation(each, self.baseline, self.rules) for each in worst]

    def comparison(self) -> Comparison:
        """Return the comparison with the baseline. Thresholds play no part in its verdict."""
        from seatrial.analysis.compare import comparison_of  # It loads numpy and scipy.

        assert self.pairing
        passes = self.pairing.pair(PASS_RATE)
        few = f"With under {_ENOUGH_FOR_AB} cases, a tie is weak evidence that the two agents are alike."
        is_weak = passes and len(passes.cases) < _ENOUGH_FOR_AB and not self._sequential_tests
        dropped = [metric for metric, test in self._regressions[0].tests.items() if test.outcome == "dropped"]
        return comparison_of(
            self.pairing, self.rules, self.verdict([few] if is_weak else [], relative=True), dropped
        )

    @property
    def blocked(self) -> bool:
        return _any_block(self._reasons(relative=False))

    def verdict(self, notes: Iterable[str], *, relative: bool = False) -> Verdict:
        """With `relative`, use only the rules that compare the candidate with the baseline."""
        reasons, notes, run = self._reasons(relative), list(notes), self.candidate.run
        if not _any_block(reasons):
            reasons += self._if_errors_were_failures(reasons, relative)
        elif self._sequential_tests:  # The block ended the run, so those tests had no chance to finish.
            reasons = [
                each for each in reasons if each.code not in ("drop_not_ruled_out", "baseline_too_thin")
            ]
        elif self.candidate.stops_early and self.candidate.missing:
            reasons = [each for each in reasons if each.code not in ("unfinished", "baseline_unfinished")]
            done = counted(len(self.candidate.regular), "trial")
            notes.append(f"Stopped after {done} of {run.planned:,}, as the block was certain.")
        if not (reasons or self.baseline) and any(each.status == "failed" for each in self.candidate.gated):
            notes.append(_NO_BASELINE)
        return Verdict.of(reasons, (*notes, *self._notes()))

    def _reasons(self, relative: bool) -> list[Reason]:
        found = [
            *self._safety.reasons,
            *critical_failures(self.candidate, self.baseline, relative=relative),
            *(() if relative else missed_thresholds(self.candidate, self.rules)),
            *(unexcused(self.candidate, self.baseline) if self.baseline and not relative else ()),
            *self._others,
        ]
        if not (relative or _any_block(found)):
            found += unsafe_before(self.candidate)
            found += excused_by_itself(self.candidate, self.baseline, self.rules) if self.baseline else ()
        if self.pairing and self.rules.min_correctness is None and not (relative or _any_block(found)):
            found[:0] = unbaselined_failures(self.pairing)
        return found

    def _if_errors_were_failures(self, reasons: list[Reason], relative: bool) -> Iterator[Reason]:
        given = {"critical_failed", *(reason.code for reason in reasons)}  # That one is critical_errored.
        for worst in self._worst_cases:
            if new := Verdict.of(each for each in worst._reasons(relative) if each.code not in given).reasons:
                errored = _errored(self.candidate)
                found = f"{counted(len(errored), 'trial')} errored, and as failures they would stop the run"
                yield review(
                    "errors_could_decide", f"{found}: {new[0].message}", RUN_AGAIN, cases_of(errored)
                )
                return

    def _notes(self) -> Iterator[str]:
        candidate = self.candidate
        yield from same_agent_notes(candidate.run, self.baseline)
        if self._sequential_tests and all(test.outcome == "ruled_out" for test in self._sequential_tests):
            drop = (self.rules.max_drop or DEFAULT_MAX_DROP) * 100
            yield f"A drop of {drop:g} points is ruled out, on {counted(len(candidate.all), 'trial')} of this agent."
        if known := self._safety.tolerated:
            yield f"Unsafe, but no more often than in the baseline, in {counted(len(known), 'case')}: {some_of(known)}."
        if held := sorted(candidate.quarantined):
            yield f"In quarantine, and gated on safety, latency and cost alone: {some_of(held)}."
        if self.pairing:
            yield from _baseline_notes(self.pairing)
        yield from edit_notes(candidate)
        yield from draft_notes(candidate.run.settings.get(DRAFTS, 0))


def _baseline_notes(pairing: "Pairing") -> Iterator[str]:
    left, rates, baseline = pairing.incomparable, pairing.candidate.means(PASS_RATE), pairing.baseline.run
    if left.added:
        failing = sum(rates.get(case, 1) < 1 for case in left.added)
        yield f"The baseline lacks {counted(len(left.added), 'case')} of this run; {failing:,} failed."
    if edited := [case for case in left.changed if rates.get(case) == 1]:
        yield f"Passing, but edited since the baseline and so not compared: {some_of(edited)}."
    if (run := pairing.candidate.run).settings.get(STAND_IN) == baseline.id:
        yield (
            f"Every whole run labelled {run.label!r} was held back, so the baseline is the one that held back "
            f"the newest, {baseline.id}. To make one of them the baseline, promote it."
        )
    yield from block_notes(run)
    if baseline.verdict == "block" and not earlier_block(run):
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
        comparison = evaluation.comparison()
    verdict = evaluation.verdict(_notes(evaluation, baseline, floors))
    return Evaluation(candidate.run, verdict, summary, comparison, candidate.results)


def compare(
    baseline: RunResults,
    candidate: RunResults,
    floors: Policy | None = None,
    quarantined: Collection[str] = (),
) -> Comparison:
    """Compare two runs. Of the candidate's gate and of `floors`, only `max_drop` and `metrics` matter."""
    rules = resolve(candidate.run.gate, floors, with_baseline=True)
    return GateEvaluation(Trials(candidate, quarantined), as_baseline(baseline), rules).comparison()


def evaluate_gate(
    candidate: RunResults, baseline: RunResults | None, floors: Policy | None, quarantined: Collection[str]
) -> GateEvaluation:
    # As its own baseline, a run would excuse each of its own failures.
    before = as_baseline(baseline) if baseline and baseline.run.id != candidate.run.id else None
    rules = resolve(candidate.run.gate, floors, with_baseline=bool(before) and sets_the_bar(candidate.run))
    return GateEvaluation(Trials(candidate, quarantined), before, rules)


def _notes(evaluation: GateEvaluation, baseline: RunResults | None, floors: Policy | None) -> Iterator[str]:
    run = evaluation.candidate.run
    compared = evaluation.baseline is not None and sets_the_bar(run)
    if baseline and not evaluation.baseline:
        yield "The baseline is this very run, so the run was gated as if it had none."
    if floors and resolve(run.gate, with_baseline=compared) != evaluation.rules:
        yield "The policy file asks more than the suite's gate, and its stricter rules were applied."
