"""Find the ways of weakening a test that only the store shows: looser checks, and a quarantine of what broke."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import zip_longest

from msgspec.structs import replace

from seatrial.analysis.edits import APPROVE, is_same_agent
from seatrial.analysis.metrics import PASS_RATE, case_means, review
from seatrial.core.case import Case
from seatrial.core.errors import NotFound
from seatrial.core.held_out import is_held_out
from seatrial.core.run import RunResults
from seatrial.core.text import counted
from seatrial.core.verdict import Reason
from seatrial.store import quarantine
from seatrial.store.store import Store

_OF_EDITS = ("cases_changed", "protected_case_changed")


def weakenings(
    store: Store, candidate: RunResults, baseline: RunResults, given: Iterable[Reason]
) -> Iterator[Reason]:
    """Yield reasons for review, leaving out the edited cases that the `given` ones already name."""
    if candidate.run.status != "finished" or is_same_agent(candidate.run, baseline.run):
        return
    named = {case for each in given if each.code in _OF_EDITS for case in each.cases}
    if loosened := _needing_the_edit(store, candidate, baseline, named):
        yield review(
            "checks_weakened",
            f"The checks of {counted(len(loosened), 'case')} were edited, and the agent is not known to pass "
            "them as they were.",
            APPROVE,
            loosened,
        )
    before, now = baseline.run.indirect_code, candidate.run.indirect_code
    if edited := [name for name in before if now.get(name, before[name]) != before[name]]:
        message = f"Code that {edited[0]} takes from the agent's files, or loads with importlib, was edited."
        if ":" not in edited[0]:
            message = f"The query {edited[0]}, which is newer than its snapshot, was edited."
        yield review("checks_weakened", message, APPROVE)
    recordings = {each.run.settings.get("recorded_services") for each in (baseline, candidate)}
    if len(recordings - {None}) > 1:
        yield review(
            "checks_weakened", "The recorded replies of services changed since the baseline ran.", APPROVE
        )
    if hidden := _quarantined_losses(store, candidate, baseline):
        yield review(
            "quarantine_hides_loss",
            f"{counted(len(hidden), 'case')} got worse, and went into quarantine on a later agent than the baseline.",
            "Release them, or run `seatrial flaky` on the baseline's agent.",
            hidden,
        )


def _needing_the_edit(
    store: Store, candidate: RunResults, baseline: RunResults, named: set[str]
) -> list[str]:
    """Score the passing trials of each edited case with its earlier checks, and return the cases that fail."""
    run, earlier = candidate.run, dict[str, Case | None]()
    if run.edits:
        known = {case.id: case for case in run.edits.earlier}
        earlier = {id: known.get(id) for id in run.edits.rechecked}
    goldens = {case.id: case.golden for case in baseline.cases}
    if edited := [case.id for case in candidate.cases if goldens.get(case.id, case.golden) != case.golden]:
        stored = _stored_cases(store, baseline)
        earlier |= {id: stored.get(id) for id in edited}
    if not earlier:
        return []
    passed = {each.case for each in candidate.results if each.status == "passed"} - named
    today = _stored_cases(store, candidate)
    return [
        id
        for id, old in earlier.items()
        if id in passed and not (old and id in today and _still_passes(store, run.id, old, today[id]))
    ]


def _stored_cases(store: Store, results: RunResults) -> dict[str, Case]:
    """Return the run's cases by id. There are none for a baseline file whose run is elsewhere."""
    with suppress(NotFound):
        if store.cases_of(results.run.id) == results.cases and (suite := store.suite_of(results.run.id)):
            return {case.id: case for case in suite.cases if not is_held_out(case.id)}
    return {}


def _still_passes(store: Store, run_id: str, old: Case, new: Case) -> bool:
    from seatrial.core.expect import CHECKS, NO_CHECKS
    from seatrial.scoring.builtin import builtin_scores

    if old.input != new.input:
        return True  # The earlier checks were of the answer to another question.
    before, after = ([case.expect, *(turn.expect for turn in case.script)] for case in (old, new))
    for then, now in zip_longest(before, after, fillvalue=NO_CHECKS):
        for name, check in CHECKS.items():
            # A judge or a scorer is not run again here, so an edit of one cannot be cleared.
            if check.external and (was := getattr(then, name)) and was != getattr(now, name):
                return False
    checks = replace(new, expect=old.expect, turns=old.turns)
    trials = store.trials(run_id, new.id, "passed")
    return all(score.status == "passed" for each in trials for score in builtin_scores(checks, each.trace))


def _quarantined_losses(store: Store, candidate: RunResults, baseline: RunResults) -> list[str]:
    """`flaky` on a broken agent quarantines the very cases that show the bug."""
    run, then = candidate.run, baseline.run
    digests = {case.id: case.digest for case in candidate.cases}
    suspects = []
    for each in quarantine.entries(store.db, run.suite, run.agent.name):
        with suppress(NotFound):
            agent = store.find_run(each.run).agent.digest
            is_later = agent != then.agent.digest and (
                agent == run.agent.digest or each.since > then.started_at
            )
            if is_later and digests.get(each.finding.case) == each.finding.digest:
                suspects.append(each.finding.case)
    if not suspects:
        return []
    before, after = (case_means(side.results, PASS_RATE) for side in (baseline, candidate))
    return [case for case in suspects if before.get(case) == 1 and after.get(case, 1) < 1]
