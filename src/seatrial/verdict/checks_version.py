"""Keep a change in how the built-in checks read a trace from deciding a verdict."""

from collections.abc import Callable

from msgspec.structs import replace

from seatrial.analysis.metrics import review
from seatrial.core.base import given
from seatrial.core.case import Case
from seatrial.core.errors import InputError, PlatformError
from seatrial.core.matching.reading import contains_folded
from seatrial.core.matching.text import searchable
from seatrial.core.run import RunResults
from seatrial.core.score import Trial
from seatrial.core.suite import Suite
from seatrial.core.text import counted
from seatrial.core.verdict import Verdict
from seatrial.store.store import Store

_TEXT_CHECKS = frozenset(
    {"equals", "contains", "not_contains", "excludes", "regex", "number", "must_complete"}
    | {"similar_to", "label", "ranking", "needles", "injections"}
)


def across_checks_versions(
    store: Store,
    verdict: Verdict,
    candidate: RunResults,
    baseline: RunResults,
    decide: Callable[[RunResults, RunResults], Verdict],
) -> Verdict:
    """Turn a verdict into a review if it may rest on the two runs being scored by different versions."""
    if candidate.run.checks_version == baseline.run.checks_version:
        return verdict
    older = min(candidate, baseline, key=lambda each: each.run.checks_version)
    doubtful = _rescored_differently(store, older)
    if doubtful is None:
        suite = store.suite_of(candidate.run.id)
        doubtful = _possibly_misread(suite, candidate, baseline, verdict)
        if suite and verdict.decision == "block":
            doubtful -= _plain_violations(store, suite, candidate)
    if not doubtful:
        return verdict
    if verdict.decision == "block":
        # What the agent did, such as a forbidden call, is no matter of reading its words.
        acted = {each.case for each in candidate.results if not all(map(_reads_text, each.violations))}
        aside = doubtful - acted
        rest = _without(candidate, aside)
        if rest.cases and decide(rest, _without(baseline, aside)).decision == "block":
            return verdict
    reason = review(
        "checks_version_changed",
        f"Another version of Seatrial scored run {older.run.id}, and may have read "
        f"{counted(len(doubtful), 'case')} differently.",
        f"Run `seatrial rescore {older.run.id}` where it is stored, and export any baseline file again.",
        sorted(doubtful),
    )
    return Verdict.of(
        [reason, *(replace(each, decision="review") for each in verdict.reasons)], verdict.notes
    )


def _reads_text(check: str) -> bool:
    return check.partition("[")[0].rpartition(" ")[2] in _TEXT_CHECKS


def _rescored_differently(store: Store, results: RunResults) -> set[str] | None:
    """Return the cases whose stored scores would now differ, or None if the traces are not at hand."""
    try:
        suite = store.suite_of(results.run.id)
        if suite is None or store.find_run(results.run.id).checks_version != results.run.checks_version:
            return None
        cases = {case.id: case for case in suite.cases}
        return {
            trial.result.case
            for trial in store.trials(results.run.id)
            if trial.result.case in cases and _differs(cases[trial.result.case], trial)
        }
    except InputError:
        return None


def _differs(case: Case, trial: Trial) -> bool:
    from seatrial.scoring.builtin import builtin_scores

    then = {(each.check, each.dimension): each.status for each in trial.scores}
    similar = case.expect.similar_to
    passed = then.get(("similar_to", "correctness")) == "passed"
    if similar and passed and _may_contradict(similar.text, trial.trace.text):
        return True
    return any(
        then.get((each.check, each.dimension), "passed") != each.status
        for each in builtin_scores(case, trial.trace)
        if each.status != "errored"  # An old trace may not say what was observed, which is no misreading.
    )


def _may_contradict(reference: str, answer: str) -> bool:
    from seatrial.scoring.entailment import load_entailment
    from seatrial.scoring.similarity import contradiction

    try:
        return contradiction(load_entailment(), reference, answer) is not None
    except PlatformError:
        return True


def _possibly_misread(
    suite: Suite | None, candidate: RunResults, baseline: RunResults, verdict: Verdict
) -> set[str]:
    """Without traces, return the cases with checks of text on which the verdict could turn."""
    cases = suite.cases if suite else ()
    with_text = {
        case.id for case in cases if any(_TEXT_CHECKS & given(each).keys() for each in case.expectations)
    }
    new, old = (
        {each.case for each in run.results if each.status == "failed"} for run in (candidate, baseline)
    )
    if verdict.decision == "block":
        return new & with_text
    # A failure that was only a misreading lowers the baseline, and so could hide the candidate's own.
    return old & with_text if new else set()


def _plain_violations(store: Store, suite: Suite, results: RunResults) -> set[str]:
    """Return the cases whose answer has a forbidden phrase as it is written, which every version finds."""
    unsafe = {each.case for each in results.results if each.violations}
    return {
        case.id
        for case in suite.cases
        if case.id in unsafe
        for trial in store.trials(results.run.id, case.id)
        for phrase in case.expect.not_contains
        if f"not_contains[{phrase}]" in trial.result.violations
        and contains_folded(searchable(trial.trace.said).lower(), phrase.lower())
    }


def _without(results: RunResults, cases: set[str]) -> RunResults:
    kept = [each for each in results.results if each.case not in cases]
    run = replace(results.run, planned=max(results.run.planned - len(results.results) + len(kept), 0))
    return replace(
        results, run=run, cases=tuple(each for each in results.cases if each.id not in cases), results=kept
    )
