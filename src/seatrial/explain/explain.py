"""Explain a stored run: check that its change is still on disk, search it, and put the result into words."""

import os
from collections.abc import Iterator
from contextlib import AsyncExitStack
from itertools import groupby
from pathlib import Path

from msgspec.structs import asdict, replace

from seatrial.core.evaluation import ProgressListener
from seatrial.core.run import Run
from seatrial.core.text import counted, some_of
from seatrial.explain.diff import Diff, Edit
from seatrial.explain.explanation import Culprit, Explanation, FileChange, Lines, Tally
from seatrial.explain.inputs import inputs_of
from seatrial.explain.search import BASELINE, Searched, Stopped, Version, search
from seatrial.explain.symptoms import Symptoms
from seatrial.explain.versions import Versions
from seatrial.providers.secrets import Scrubber
from seatrial.runner.agents.base import kind_of
from seatrial.runner.git.checkout import Checkout, check_out
from seatrial.runner.git.dependencies import changed_dependencies
from seatrial.runner.identity import OF_THE_MACHINE, PARTS, first_change, identify, project_files
from seatrial.runner.project import LocalProject, load_suite
from seatrial.runner.scorers import scoring_fields
from seatrial.runner.trial.runner import HostContext, TrialRunner
from seatrial.store.store import Store
from seatrial.suites.digests import describe_cases
from seatrial.verdict.evaluate import evaluate

MOST_TRIALS = 600
_OFTEN = 1 / 3


async def explain_run(
    store: Store,
    reference: str,
    progress: ProgressListener,
    most_trials: int = MOST_TRIALS,
    budget: float | None = None,
) -> Explanation:
    """Find the lines that made a run worse than its baseline. Raises `InputError` if it has no diff to search."""
    run = store.find_run(reference)
    baseline, commit, options, path = inputs_of(store, run)
    symptoms = Symptoms(store, evaluate(store, run), baseline)
    if not symptoms.cases:
        summary = (
            "No case did worse than in the baseline, leaving aside any that are held out or were edited."
        )
        return Explanation(run.id, "no_regression", summary, commit)
    blank = Explanation(run.id, "undecided", "", commit, cases=tuple(symptoms.cases))
    suite = load_suite(path, store=store)
    if usd := budget or options.budget:
        suite = replace(suite, budget=replace(suite.budget, run_usd=usd))
    private = (*store.paths, *map(Path, filter(None, [options.record])))
    host = HostContext(LocalProject(suite.source.folder), private, os.environ)
    options = replace(options, record=None, live=False, budget=None)
    async with AsyncExitStack() as stack:
        today = TrialRunner(suite, options, host)
        stack.push_async_callback(today.close)
        identity = identify(today)
        if change := _change_since(store, run, today, identity, symptoms.cases):
            summary = f"Since run {run.id}, {change}. Undo that, or run the suite again and explain that run."
            return replace(blank, outcome="changed_since", summary=summary)
        with check_out(suite, commit) as checkout:
            diff = Diff(checkout, [*today.visibility.private, *today.visibility.withheld])
            outside = list(_outside_the_diff(checkout, today, identity, baseline.run))
        hunks = counted(len(set(diff.hunks)), "hunk")
        progress.note(
            f"Trying {counted(len(symptoms.cases), 'case')} on parts of {hunks} since {commit[:10]}."
        )
        versions = Versions(store, today, options, host, commit, diff, symptoms, progress)
        stack.push_async_callback(versions.close)
        searched = await _searched(versions, diff, symptoms, most_trials)
    found = replace(
        blank,
        culprits=tuple(_culprits(searched, diff, today.scrubber)),
        baseline=Tally(*searched.baseline),
        whole_change=Tally(*searched.whole),
        without_culprits=Tally(*searched.rest),
        trials=searched.trials,
        cost_usd=versions.cost_usd,
    )
    if not found.culprits:
        return _without_culprits(found, searched, versions.last_error, outside)
    notes = [f"There may be another cause. {searched.stopped}"] if searched.stopped else []
    if searched.failing_anyway:
        notes.append(
            f"The commit itself now fails {some_of(searched.failing_anyway, 3)}. The diff did not cause that."
        )
    if (regressed := len(symptoms.regressed)) > len(symptoms.cases):
        notes.append(f"It tried {len(symptoms.cases)} of the {regressed:,} regressed cases.")
    causes = counted(len(searched.findings), "cause")
    summary = f"Found {causes} of the regression in run {run.id}, in the change since {commit[:10]}."
    return replace(found, outcome="found", summary=summary, notes=tuple(notes))


def _change_since(
    store: Store, run: Run, today: TrialRunner, identity: dict[str, str], cases: list[str]
) -> str | None:
    """Say how the working copy differs from what the run tested. Its diff would then not be the run's."""
    now = describe_cases(today.suite, (case for case in today.suite.cases if case.id in cases))
    stored = {info.id: info for info in store.cases_of(run.id)}
    if edited := sorted(set(cases) - {info.id for info in now if info == stored[info.id]}):
        return f"the case {edited[0]!r} changed"
    if scoring_fields(today.suite)["judge"] != run.judge:
        return "the judge changed"
    change = first_change(run.settings["identity"], identity, ("image", *OF_THE_MACHINE))
    if change and change.startswith(PARTS["files"]) and (names := _written_since(run, today)):
        return f"{change} (written since it began: {some_of(names, 5)})"
    return change


def _written_since(run: Run, today: TrialRunner) -> list[str]:
    """A run keeps one digest of all its files, so only their times can show which changed."""
    paths = {name: today.config.project / name for name in sorted(project_files(today))}
    start = run.started_at.timestamp()
    return [name for name, path in paths.items() if path.exists() and path.stat().st_mtime > start]


def _outside_the_diff(
    checkout: Checkout, today: TrialRunner, identity: dict[str, str], baseline: Run
) -> Iterator[str]:
    """Name what else may differ from the baseline, and is the same in every version that the search runs."""
    if baseline.git_dirty:
        yield "the baseline ran with uncommitted edits, which its commit lacks"
    then = baseline.settings.get("identity", identity)
    yield from (f"{PARTS[part]} changed" for part in OF_THE_MACHINE if then.get(part) != identity[part])
    top, config = checkout.repository, today.config
    folders = [each.relative_to(top) for each in (config.project, config.folder) if each.is_relative_to(top)]
    if libraries := changed_dependencies(checkout.copy, top, folders, kind_of(config.agent).languages):
        yield f"every version ran with today's {some_of(libraries, 3)}"
    if untracked := [str(path.relative_to(top)) for path in checkout.untracked]:
        yield f"every version was given the untracked {some_of(untracked, 3)}"


async def _searched(versions: Versions, diff: Diff, symptoms: Symptoms, most_trials: int) -> Searched:
    whole = frozenset(range(len(diff.edits)))
    try:
        for version, name in (
            (BASELINE, "The baseline's commit"),
            (whole, "That commit with the whole change"),
        ):
            if not await versions.starts(version):
                raise Stopped(f"{name} does not start: {versions.why_not_started[version]}")
    except Stopped as error:
        return Searched(stopped=str(error))
    return await search(versions, [diff.related_hunks(), diff.hunks], symptoms.cases, most_trials)


def _without_culprits(
    found: Explanation, searched: Searched, last_error: str, outside: list[str]
) -> Explanation:
    commit = found.commit[:10]
    notes = tuple(f"It may matter that {each}." for each in outside)
    if searched.stopped or not searched.baseline.trials:
        why = searched.stopped or f"Commit {commit} crashes on these cases."
        notes = (*filter(None, [last_error and f"The last trial without a result: {last_error}"]), *notes)
        return replace(found, summary=f"It cannot tell which lines did it. {why}", notes=notes)
    if searched.baseline.rate > _OFTEN:
        summary = (
            f"The cause is not in the diff: commit {commit} now fails {found.baseline} trials of these cases too. "
            "The model or something else outside the repository changed, or the cases are flaky."
        )
        return replace(found, outcome="not_in_diff", summary=summary, notes=notes)
    with_change = (
        f"{found.whole_change} trials failed with the change, and " if found.whole_change.trials else ""
    )
    summary = (
        f"The regression did not come back: {with_change}{found.baseline} failed at commit {commit}. "
        "It was chance, a passing fault, or too slight to trace."
    )
    return replace(found, outcome="not_reproduced", summary=summary, notes=notes)


def _culprits(searched: Searched, diff: Diff, scrubber: Scrubber) -> Iterator[Culprit]:
    for cause, finding in enumerate(searched.findings, 1):
        needs = tuple(_lines(finding.needs, diff, scrubber))
        for part in sorted(finding.parts, key=lambda each: min(each.edits)):
            present, absent = Tally(*part.present), Tally(*part.absent)
            for lines in _lines(part.edits, diff, scrubber):
                yield Culprit(
                    **asdict(lines),
                    cause=cause,
                    cases=finding.cases,
                    present=present,
                    absent=absent,
                    needs=needs,
                )


def _lines(version: Version, diff: Diff, scrubber: Scrubber) -> Iterator[Lines]:
    """Join the edits that are next to each other."""
    numbered = enumerate(sorted(version))
    for _, run in groupby(numbered, lambda each: (each[1] - each[0], diff.edits[each[1]].hunk)):
        edits = [diff.edits[number] for _, number in run]
        file = edits[0].file
        added, removed = (
            scrubber.text(b"".join(lines).decode(errors="replace").replace("\r\n", "\n").removesuffix("\n"))
            for lines in ([each.added for each in edits], [each.removed for each in edits])
        )
        yield Lines(
            file=_shown(file.path),
            added=added,
            removed=removed,
            line=next((each.new + 1 for each in edits if each.new is not None), None),
            old_file=file.old_path and _shown(file.old_path),
            old_line=next((each.old + 1 for each in edits if each.old is not None), None),
            file_was=_what_happened(edits[0]),
        )


def _what_happened(edit: Edit) -> FileChange | None:
    old, new = edit.file.old_path, edit.file.new_path
    if not edit.is_of_file:
        return None
    return "deleted" if not new else "added" if not old else "changed" if old == new else "renamed"


def _shown(name: str) -> str:
    return os.fsencode(name).decode(errors="replace")
