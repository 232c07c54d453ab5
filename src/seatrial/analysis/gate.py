"""Ship, review or block."""

from collections.abc import Collection, Iterator

from seatrial.analysis.metrics import PASS_RATE
from seatrial.analysis.rules import loosened, resolve
from seatrial.analysis.ruling import GateEvaluation
from seatrial.analysis.summary import summarize
from seatrial.analysis.trials import Trials
from seatrial.analysis.wording import points
from seatrial.core.evaluation import Evaluation
from seatrial.core.policy import Policy
from seatrial.core.run import RunResults
from seatrial.core.text import counted
from seatrial.core.verdict import Verdict
from seatrial.stats.power import detectable_drop


def decide(
    candidate: RunResults,
    baseline: RunResults | None = None,
    floors: Policy | None = None,
    quarantined: Collection[str] = (),
) -> Verdict:
    """By the gate that the candidate ran with, raised to `floors`."""
    ruling = rule_on(candidate, baseline, floors, quarantined)
    return ruling.verdict(_notes(ruling, baseline, floors))


def assess(
    candidate: RunResults,
    baseline: RunResults | None = None,
    floors: Policy | None = None,
    quarantined: Collection[str] = (),
) -> Evaluation:
    """The verdict of `decide`, with the figures behind it."""
    summary, comparison = summarize(candidate), None
    ruling = rule_on(candidate, baseline, floors, quarantined)
    if ruling.baseline:
        from seatrial.analysis.compare import comparison_of  # It loads numpy and scipy.

        comparison = comparison_of(ruling)
    verdict = ruling.verdict(_notes(ruling, baseline, floors))
    return Evaluation(candidate.run, verdict, summary, comparison, candidate.results)


def rule_on(
    candidate: RunResults, baseline: RunResults | None, floors: Policy | None, quarantined: Collection[str]
) -> GateEvaluation:
    # As its own baseline, a run would excuse each of its own failures.
    before = Trials(baseline) if baseline and baseline.run.id != candidate.run.id else None
    rules = resolve(candidate.run.gate, floors, with_baseline=before is not None)
    return GateEvaluation(Trials(candidate, quarantined), before, rules)


def _notes(ruling: GateEvaluation, baseline: RunResults | None, floors: Policy | None) -> Iterator[str]:
    policy = ruling.candidate.run.gate
    if baseline and not ruling.baseline:
        yield "The baseline is this very run, so the run was gated as if it had none."
    if baseline and (changes := list(loosened(baseline.run.gate, policy))):
        yield f"The gate was loosened since the baseline: {'; '.join(changes)}."
    if floors and resolve(policy, with_baseline=ruling.baseline is not None) != ruling.rules:
        yield "The policy file asks more than the suite's gate, and its stricter rules were applied."
    if not ruling.baseline and (cases := len(ruling.candidate.means(PASS_RATE))):
        drop = detectable_drop(cases, noise=0)
        reach = (
            f"detect a drop of {points(drop)} at best" if drop else "be too few for a test to detect a drop"
        )
        yield f"There is no baseline. Against one, {counted(cases, 'case')} would {reach}."
