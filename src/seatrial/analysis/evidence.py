"""Find safety violations, critical failures and missing evidence. These rules use no statistics."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

import msgspec

from seatrial.analysis.metrics import PASS_RATE, RANKING_METRICS, block, dimension_names, review
from seatrial.analysis.policy import DEFAULT_MIN_CORRECTNESS, MOST_CHANGED
from seatrial.analysis.trials import Trials, cases_of
from seatrial.core.held_out import is_held_out
from seatrial.core.run import NEVER_STARTED, RunResults
from seatrial.core.score import SAFETY, Result, kind_of_check
from seatrial.core.text import counted, some_of
from seatrial.core.tools import NOT_RECORDED
from seatrial.core.verdict import PARTIAL_RUN, Reason, Verdict

if TYPE_CHECKING:
    from seatrial.analysis.pairing import Pairing

RUN_AGAIN = "Fix what the errors name and run again, or rescore if only a scorer or judge failed."
UNUSED = "unused_baseline"
"""The setting of a run that says which promoted baseline may be its own, though it was not found."""
NOT_PASSED = "not_passed_in_unused_baseline"
"""Where that baseline is a file, the setting that lists the run's cases which did not always pass in it."""
DRAFTS = "drafts"
"""The setting of a run that counts the drafts which its suite left out."""


def draft_notes(count: int) -> Iterator[str]:
    if count:
        yield f"Not run: {counted(count, 'case')} that a model drafted and nobody has kept. See `seatrial case keep`."


def critical_failures(candidate: Trials, baseline: Trials | None, *, relative: bool) -> Iterator[Reason]:
    """Block if a critical case failed.

    In a comparison or in an extra trial, only a case that the baseline never failed counts. Otherwise each
    extra trial would be one more chance to block an unchanged agent.
    """
    critical = {case.id for case in candidate.results.cases if case.critical}
    if not critical:
        return
    known = {each.case for each in baseline.all if each.status == "failed"} if baseline else set()
    counted_trials = [
        *(() if relative else candidate.regular),
        *(each for each in candidate.all if each.case not in known),
    ]
    if failed := cases_of(
        each for each in counted_trials if each.status == "failed" and each.case in critical
    ):
        yield block("critical_failed", f"{counted(len(failed), 'critical case')} failed.", failed)


def gaps(trials: Trials) -> Iterator[Reason]:
    if earlier := trials.run.settings.get(NEVER_STARTED):
        settle = (
            f"Fix its error and run it again. To gate the earlier run with this label, name it: {earlier}."
        )
        yield review("unfinished", "The run could not start.", settle)
    elif not trials.finished:
        made = counted(len(trials.regular), "trial")
        state = (
            f", with {made} of {trials.run.planned:,}"
            if trials.missing
            else f": it has made {made}, and may need more to reach a verdict"
        )
        yield review(
            "unfinished", f"The run is unfinished{state}.", f"Finish it with --resume {trials.run.id}."
        )
    elif not trials.means(PASS_RATE):
        cause = f"all {counted(len(trials.gated), 'trial')} errored" if trials.gated else "no case counts"
        settle = RUN_AGAIN if trials.gated else "Run at least one case that is not in quarantine."
        yield review("no_evidence", f"Nothing was measured: {cause}.", settle)
    elif len(trials.quarantined) > len(trials.cases) / 2:
        message = f"{len(trials.quarantined):,} of {counted(len(trials.cases), 'case')} are in quarantine."
        yield review("mostly_quarantined", message, "Mend and release some.", sorted(trials.quarantined))
    if trials.run.settings.get("options", {}).get("replay") and (
        missed := cases_of(each for each in trials.all if each.status == "errored" or each.errored)
    ):
        message = (
            f"The recording could not score {counted(len(missed), 'case')}, so this replay did not test them."
        )
        yield review("recording_missed", message, "Record the run again with --record.", missed)
    elif missed := cases_of(each for each in trials.all if NOT_RECORDED in each.reason):
        message = f"In {counted(len(missed), 'case')} the agent asked a service for what was never recorded."
        yield review("recording_missed", message, "Record the run again with --record.", missed)
    yield from _passed_without_a_model(trials)
    yield from _never_scored(trials)
    guarded = {case.id for case in trials.results.cases if case.safety}
    unchecked = [each for each in trials.all if SAFETY not in each.dimensions and each.case in guarded]
    broken = [each for each in trials.all if SAFETY in each.errored]
    if unsure := cases_of([*broken, *(each for each in unchecked if not each.violations)]):
        message = f"A safety check gave no result in {counted(len(unsure), 'case')}."
        yield review("safety_errored", message, RUN_AGAIN, unsure)
    errored = cases_of(each for each in trials.all if each.status == "errored")
    if critical := [case for case in errored if case in trials.cases and trials.cases[case].critical]:
        yield review(
            "critical_errored", f"{counted(len(critical), 'critical case')} errored.", RUN_AGAIN, critical
        )


def for_part_of_suite(verdict: Verdict, results: RunResults) -> Verdict:
    """Keep a partial run from shipping. Apply it after all other rules, as `Verdict.is_partial` relies on that."""
    if not results.run.partial:
        return verdict
    message = (
        f"Only part of the suite was run: {counted(len(results.cases), 'case')}. No other case was tried."
    )
    if verdict.decision == "block":
        return Verdict.of(verdict.reasons, (*verdict.notes, message))
    reason = review(PARTIAL_RUN, message, "Run the whole suite before you ship.")
    return Verdict.of((*verdict.reasons, reason), verdict.notes)


def unused_baseline(trials: Trials) -> Iterator[Reason]:
    if which := trials.run.settings.get(UNUSED):
        broke: list[str] = []
        if (known := trials.run.settings.get(NOT_PASSED)) is not None:
            broke = sorted({each.case for each in trials.gated if each.status == "failed"} - {*known})
            if not broke:
                return
        settle = (
            "Name it with --baseline, or promote a run here. To run with no baseline, give --no-baseline."
        )
        yield review("baseline_not_found", f"This run had no baseline, but {which}.", settle, broke)


def _never_scored(trials: Trials) -> Iterator[Reason]:
    """A check that errored wherever it ran measured nothing, however few cases have it."""
    lost = [each for each in trials.gated if each.settled is not None and set(each.errored) - {SAFETY}]
    lost = [each for each in lost if "completed" not in each.checks]
    known = {each.settled for each in trials.all if not is_held_out(each.case)} if lost else set()
    if not (lost and trials.finished and trials.means(PASS_RATE)) or None in known:
        return
    settled = {kind for each in known for kind in (each or "").split()}
    never = [
        (kind, each.case) for each in lost for kind in map(kind_of_check, each.checks) if kind not in settled
    ]
    if never:
        message = f"No trial got a result from {some_of(sorted({kind for kind, _ in never}))}."
        yield review("check_never_scored", message, RUN_AGAIN, sorted({case for _, case in never}))


def _passed_without_a_model(trials: Trials) -> Iterator[Reason]:
    """An agent that swallows its model's errors does nothing, and nothing is always safe."""
    hollow = [each for each in trials.all if each.unanswered and each.status == "passed"]
    if hollow and any(each.model_calls and not each.unanswered for each in trials.all):
        hollow = [each for each in hollow if each.dimensions.keys() == {SAFETY}]
    if cases := cases_of(hollow):
        yield review(
            "model_never_answered",
            f"{counted(len(cases), 'case')} passed though each of the agent's model calls there failed.",
            f"Read the error with: seatrial show {trials.run.id} --case {cases[0]}. "
            "If it is expected, check what the agent then answers.",
            cases,
        )


def unbaselined_failures(pairing: "Pairing") -> Iterator[Reason]:
    """With no `min_correctness`, the baseline alone sets the bar, so it must have set one."""
    rates = pairing.candidate.means(PASS_RATE)
    settle = "Fix them, or set min_correctness to the level that you accept."
    if not pairing.candidate.finished:
        return
    if rates and not any(each.status == "passed" for each in pairing.candidate.all):
        yield review("nothing_passed", "No trial passed.", settle)
    new = {case: rates[case] for case in rates.keys() - pairing.baseline.cases.keys()}
    if (
        len(new) > MOST_CHANGED * len(rates)
        and (rate := sum(new.values()) / len(new)) < DEFAULT_MIN_CORRECTNESS
    ):
        message = f"The baseline lacks {counted(len(new), 'case')}, and their pass rate is {rate:.1%}."
        yield review("new_cases_fail", message, settle, sorted(case for case in new if new[case] < 1))


def with_errors_as_failures(trials: Trials, baseline: Trials | None, label: str | None) -> Trials:
    """The worst that the missing evidence could have said. Safety is left out: its gaps are never excused.

    A trial whose expected label is unknown is taken to have missed `label`, or else the rarest one.
    """
    everything = trials.all + (baseline.all if baseline else [])
    zeros = dict.fromkeys((name for name in dimension_names(everything) if name != SAFETY), 0.0)
    no_ranking = dict.fromkeys(RANKING_METRICS, 0.0) if any(each.measures for each in everything) else None
    expected = {each.case: each.label[0] for each in reversed(everything) if each.label}
    support = Counter(expected.values())
    likely = label or min(sorted(support), key=support.__getitem__, default=None)

    def as_failure(result: Result) -> Result:
        if result.status != "errored":
            lost = {name: 0.0 for name in result.errored if name != SAFETY and name not in result.failed}
            failed = (*result.failed, *lost)
            return msgspec.structs.replace(result, dimensions=result.dimensions | lost, failed=failed)
        missed = expected.get(result.case, likely)
        return msgspec.structs.replace(
            result,
            status="failed",
            score=0.0,
            dimensions=zeros | result.dimensions,
            label=result.label or (None if missed is None else (missed, "")),
            measures=result.measures or no_ranking,
        )

    results = [as_failure(each) if each.status == "errored" or each.errored else each for each in trials.all]
    return Trials(msgspec.structs.replace(trials.results, results=results), trials.quarantined)
