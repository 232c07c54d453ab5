"""Find the baseline of a run: by id, by label, from a file, or the promoted one."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from seatrial.analysis.blocked import BLOCKED, CLEARED, LAST_SHIPPED, EarlierBlock
from seatrial.analysis.edits import is_same_agent
from seatrial.analysis.evidence import NOT_PASSED, UNUSED
from seatrial.core.case import CaseInfo
from seatrial.core.errors import InputError, NotFound
from seatrial.core.run import Run, RunResults
from seatrial.files.project import enclosing_bundle
from seatrial.store import baselines
from seatrial.store.location import other_stores
from seatrial.store.runs import Totals
from seatrial.store.store import Store
from seatrial.verdict.baseline_file import PROMOTED, baselines_near, read_baseline, write_baseline
from seatrial.verdict.judge.judged import as_judged

BY_OWN_LABEL = "own-label:"
_RUNS_SEARCHED = 200


class CrashedBaseline(InputError):
    """The baseline commit's agent no longer runs. Any candidate would beat it."""

    def __init__(self, old: Run) -> None:
        commit = (old.git_commit or "")[:10]
        self.problem = f"The agent at commit {commit} crashed in most trials, so it is no baseline."
        self.advice = (
            f"See why with `seatrial show {old.id} --trials`. Resuming would keep those trials, so start a "
            "new run, against a commit that works or with --baseline RUN."
        )
        super().__init__(f"{self.problem} {self.advice}")


def crashed_baseline(store: Store, run: Run) -> CrashedBaseline | None:
    """Why a run against a commit can never finish, if that is so."""
    if not (run.baseline and run.settings.get("options", {}).get("baseline_ref")):
        return None
    totals = store.totals(run.baseline)
    if totals.passed * 2 >= totals.total:
        return None
    endings = Counter(trial.trace.ending for trial in store.trials(run.baseline))
    return CrashedBaseline(store.find_run(run.baseline)) if endings["crashed"] > endings.total() / 2 else None


def promoted_for(store: Store, run: Run) -> Run | None:
    """Return the promoted baseline for this run's suite and agent. Renaming either within its file keeps it."""
    promoted = baselines.promoted(store.db, run.suite, run.agent.name)
    if not promoted and run.suite_path:
        promoted = [each for each in baselines.promoted(store.db) if _only_renamed(each.run, run)]
    newest = max(promoted, key=lambda each: each.promoted_at, default=None)
    return newest.run if newest and newest.run.id != run.id else None


def _only_renamed(then: Run, now: Run) -> bool:
    """An agent with no name of its own takes its suite's."""
    unnamed = then.agent.name == then.suite and now.agent.name == now.suite
    same_agent = unnamed or then.agent.name == now.agent.name or then.agent.entry == now.agent.entry
    return then.suite_path == now.suite_path and same_agent


def with_unused_baseline(store: Store, run: Run, cases: Sequence[CaseInfo]) -> Run:
    """Mark a run that has no baseline, if a promoted one may have been lost, or an exported one forgotten."""
    if not run.suite_path:
        return run
    ids = {case.id for case in cases}
    found = [
        f"run {then.id} is promoted for suite {then.suite!r} and agent {then.agent.name!r}"
        for then in (each.run for each in baselines.promoted(store.db))
        if _may_have_become(store, then, run, ids)
    ] or [
        f"run {then.id} is promoted for this suite in another store. To use that, set SEATRIAL_STORE to {folder}"
        for folder in other_stores(store.paths, Path(run.suite_path).parent)
        for then in baselines.promoted_in(folder / "store.db")
        if then.suite_path == run.suite_path
    ]
    if found:
        return replace(run, settings=run.settings | {UNUSED: found[0]})
    for path, then in baselines_near(Path(run.suite_path).parent):
        if (then.run.suite, then.run.agent.name) == (run.suite, run.agent.name):
            which = f"{os.path.relpath(path)} is one of this suite, and cases that passed in it now fail"
            return replace(
                run, settings=run.settings | {UNUSED: which, NOT_PASSED: sorted(ids - _always_passed(then))}
            )
    return run


def _always_passed(run: RunResults) -> set[str]:
    passed = {each.case for each in run.results if each.status == "passed"}
    return passed - {each.case for each in run.results if each.status == "failed"}


def _may_have_become(store: Store, then: Run, now: Run, ids: set[str]) -> bool:
    """Whether it is of this suite file, or of one that is gone and had mostly these cases."""
    if not then.suite_path or then.suite_path == now.suite_path:
        return bool(then.suite_path)
    if enclosing_bundle(then.suite_path):  # Each submitted version has another path, so that tells nothing.
        gone = (
            then.agent.entry == now.agent.entry
            and Path(then.suite_path).name == Path(now.suite_path or "").name
        )
    else:
        gone = not os.path.exists(then.suite_path)
    return gone and sum(case.id in ids for case in store.cases_of(then.id)) * 2 > then.planned // then.repeats


def with_blocked_baseline(
    store: Store, run: Run, cases: Sequence[CaseInfo], baseline: Run | RunResults, *, by_own_label: bool
) -> Run:
    """Mark a run whose baseline was blocked and never promoted."""
    then = baseline if isinstance(baseline, Run) else baseline.run
    if then.verdict != "block" or then.settings.get(PROMOTED) or baselines.was_promoted(store.db, then.id):
        return run
    if not (run.agent.digest and run.agent.digest == then.agent.digest):
        return _with_block(run, EarlierBlock(then.id, "retry" if by_own_label else "other_version"))
    then_cases = store.cases_of(then.id) if isinstance(baseline, Run) else baseline.cases
    return _with_block(run, _retry_of(then, then_cases, run, cases, by_own_label))


def with_earlier_block(store: Store, run: Run, cases: Sequence[CaseInfo]) -> Run:
    """Mark a run against a commit with the very same agent with that agent's last real verdict, if it has one."""
    listed = store.list_runs(suite=run.suite, agent=run.agent.name, limit=_RUNS_SEARCHED)
    same = [each.run for each in listed if each.run.agent.digest == run.agent.digest and not each.run.partial]
    # A comparison of the agent with itself neither blocks nor clears it.
    decided = (
        each for each in same if each.verdict in ("ship", "block") and not _against_itself(store, each)
    )
    then = next(decided, None)
    if (then and then.verdict == "ship") or any(baselines.was_promoted(store.db, each.id) for each in same):
        return replace(run, settings=run.settings | {CLEARED: True})
    shipped = (each.run for each in listed if each.run.verdict == "ship")
    if last := next((each for each in shipped if not _against_itself(store, each)), None):
        before = store.results(last.id)
        passed = _always_passed(before) & {case.id for case in {*cases} & {*before.cases}}
        not_passed = sorted({case.id for case in cases} - passed)
        run = replace(run, settings=run.settings | {LAST_SHIPPED: {"run": last.id, "not_passed": not_passed}})
    return _with_block(run, _retry_of(then, store.cases_of(then.id), run, cases)) if then else run


def _against_itself(store: Store, run: Run) -> bool:
    with suppress(NotFound):
        return bool(run.baseline) and is_same_agent(run, store.find_run(run.baseline or ""))
    return False


def _retry_of(
    then: Run, then_cases: Sequence[CaseInfo], run: Run, cases: Sequence[CaseInfo], by_own_label: bool = False
) -> EarlierBlock:
    same_test = then.gate == run.gate and {*cases} <= {*then_cases}
    if then.baseline and same_test:
        return EarlierBlock(then.id, "retry_of_comparison")
    return EarlierBlock(then.id, "retry" if by_own_label else "same_agent")


def _with_block(run: Run, earlier: EarlierBlock) -> Run:
    return replace(run, settings=run.settings | {BLOCKED: msgspec.to_builtins(earlier)})


def find_baseline(store: Store, reference: str, candidate: Run) -> Run | RunResults:
    """A stored run, by its id or a label of the candidate's suite and agent; or all that an exported file holds."""
    path = Path(reference)
    if path.suffix.lower() != ".json":
        try:
            return store.find_run(
                reference, suite=candidate.suite, agent=candidate.agent.name, as_baseline=True
            )
        except InputError as error:
            if not path.is_file():
                if isinstance(error, NotFound) and _may_be_a_commit(reference, candidate):
                    hint = f"To compare with a git commit or branch, use --baseline-ref {reference}."
                    raise NotFound(f"{error}\n{hint}") from None
                raise
    baseline = read_baseline(path)
    baselines.require_whole(baseline.run, Totals().plus(baseline.run, baseline.results))
    return baseline


def _may_be_a_commit(reference: str, candidate: Run) -> bool:
    """In a repository any name could be a branch's, but twelve hexadecimal digits are a run's id."""
    in_git = bool(candidate.git_commit) or reference.startswith("HEAD")
    return in_git and not re.fullmatch(r"[0-9a-f]{12}", reference)


def pinned_reference(found: Run, reference: str, label: str | None) -> str:
    """Return a reference to the stored run that `reference` found, for a candidate with this label.

    The server passes this on in place of a request's text, which could name a file. An id alone would accept
    a run that was held back, so the result also says whether the candidate's own label found it.
    """
    return BY_OWN_LABEL + found.id if reference == label else found.id


def results_of(store: Store, baseline: Run | RunResults) -> RunResults:
    return store.results(baseline.id) if isinstance(baseline, Run) else baseline


def export_baseline(
    store: Store, reference: str | None, path: Path, *, suite: str | None = None, agent: str | None = None
) -> RunResults:
    """Write a run to a file; with no `reference`, the promoted baseline."""
    if reference is None:
        run = _only_promoted(store, suite, agent).run
    else:
        run = store.find_run(reference, suite=suite, agent=agent, as_baseline=True)
    baselines.require_whole(run, store.totals(run.id))
    results = as_judged(store, store.results(run.id))
    write_baseline(results, path, promoted=baselines.was_promoted(store.db, run.id))
    return results


def _only_promoted(store: Store, suite: str | None, agent: str | None) -> baselines.Promotion:
    promoted = baselines.promoted(store.db, suite, agent)
    if not promoted:
        raise InputError("There is no promoted baseline. Name a run, or use `seatrial baseline promote RUN`.")
    if len(promoted) > 1:
        choices = (f"  suite {each.run.suite!r}, agent {each.run.agent.name!r}" for each in promoted)
        raise InputError("Say with --suite and --agent which baseline you mean:", *choices)
    return promoted[0]
