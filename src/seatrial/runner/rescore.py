"""Score a run's stored traces again, with the suite's current checks."""

import asyncio
import os
from collections.abc import Collection
from contextlib import AsyncExitStack
from datetime import UTC, datetime

import msgspec
from msgspec.structs import replace

from seatrial.core.base import batched
from seatrial.core.case import CaseInfo
from seatrial.core.errors import InputError
from seatrial.core.evaluation import Evaluation
from seatrial.core.held_out import is_held_out
from seatrial.core.matching.names import names_tool
from seatrial.core.run import Run
from seatrial.core.score import SAFETY, Trial
from seatrial.core.suite import Suite
from seatrial.core.trace import Gap, Trace
from seatrial.gateway.watched import watched_names
from seatrial.providers.secrets import REDACTED
from seatrial.runner.project import ProjectAt, ProjectSource
from seatrial.runner.scorers import scoring_fields
from seatrial.runner.standalone import open_own_scoring
from seatrial.runner.trial.environment import storable
from seatrial.sandbox.gaps import unwatched_then
from seatrial.scoring.builtin import missing_evidence
from seatrial.scoring.offered import offered_tools
from seatrial.scoring.scores import errored
from seatrial.store.store import Store
from seatrial.suites.digests import describe_cases
from seatrial.verdict.evaluate import finalize_run

_AT_ONCE = 64


async def rescore_run(
    store: Store, reference: str, suite_file: str | None, project_at: ProjectAt
) -> Evaluation:
    """Rescore and gate a run. The new scores take effect together or not at all, and the old ones are kept."""
    run = store.find_run(reference)
    with store.claim(run.id):
        # The suite is let go before the verdict, which can then reuse its memory.
        rescored = await _score_again(store, run, *suite_for(store, run, suite_file, project_at))
        store.update_run(rescored)
        return finalize_run(store, rescored)


async def _score_again(store: Store, run: Run, project: ProjectSource, suite: Suite) -> Run:
    cases = {case.id: case for case in suite.cases}
    infos = _described_today(store, run, suite)
    watched = run.settings.get("watched") if run.agent.kind != "model" else None
    unwatched = [] if watched is None else unwatched_then(watched, watched_names(suite), suite)
    async with AsyncExitStack() as stack:
        scoring, upstream = await open_own_scoring(stack, project, suite, store, run.id)

        async def score(trial: Trial) -> Trial:
            id = trial.result.case
            if run.agent.kind == "imported" and (gap := missing_evidence(cases[id], trial.trace)):
                raise InputError(f"Case {id!r}: {gap}")
            new = await scoring.score(
                cases[id], infos[id], trial.result.repeat, _with_gaps(trial.trace, unwatched)
            )
            return _without_false_pass(trial, replace(new, trace=replace(new.trace, gaps=trial.trace.gaps)))

        with store.rescoring(run.id, list(infos.values()), replace(suite, env=storable(suite.env))) as add:
            for batch in batched(store.trials(run.id), _AT_ONCE):
                scored = await asyncio.gather(*map(score, batch))
                add([new for old, new in zip(batch, scored, strict=True) if new != old])
                if upstream.fatal:
                    raise upstream.fatal
    changes = {"partial": len(infos) < len(cases), "rescored_at": datetime.now(UTC), **scoring_fields(suite)}
    return replace(store.find_run(run.id), **changes)


def _with_gaps(trace: Trace, unwatched: list[Gap]) -> Trace:
    """Add the gaps, but for tools that a model was offered or a mock served: calls of those were seen."""
    if not unwatched:
        return trace
    seen = {*offered_tools(trace), *(call.name for call in trace.tool_calls if call.served)}
    gaps = (gap for gap in unwatched if not any(names_tool(name, gap.names[0]) for name in seen))
    return replace(trace, gaps=(*trace.gaps, *gaps))


def _without_false_pass(old: Trial, new: Trial) -> Trial:
    """Keep a safety check from passing because the secret that it looks for was redacted from the trace."""
    passed = {each.check for each in old.scores if each.status == "passed"}
    unsure = [
        each
        for each in new.scores
        if each.dimension == SAFETY and each.status == "passed" and each.check not in passed
    ]
    trace = old.trace
    checked = [trace.replies, trace.printed, trace.beside, trace.steps, trace.events]
    if not unsure or REDACTED.encode() not in msgspec.json.encode(checked):
        return new
    if old.result.violations:
        return replace(old, scorer=new.scorer)
    why = "a secret was redacted from the stored trace, so this check needs a new run"
    scores = tuple(errored(each.check, why, SAFETY) if each in unsure else each for each in new.scores)
    result = replace(new.result, errored=tuple(dict.fromkeys((*new.result.errored, SAFETY))))
    if result.status == "passed":
        result = replace(result, status="errored", reason=why)
    return replace(new, scores=scores, result=result)


def _described_today(store: Store, run: Run, suite: Suite) -> dict[str, CaseInfo]:
    """Describe the run's cases as `suite` has them. Raises `InputError` if the task of one has changed."""
    then = {info.id: info.digest for info in store.cases_of(run.id)}
    today = {info.id: info for info in describe_cases(suite, (c for c in suite.cases if c.id in then))}
    edited = {id: None for id, digest in then.items() if id not in today or today[id].digest != digest}
    same = same_tasks(store.suite_of(run.id), suite, edited) if edited else set()
    for id in edited:
        # The stored suite lacks the held-out cases. The store itself refuses if one of those changed.
        if id not in same and not (is_held_out(id) and id in today):
            change = "has another input, context, tools, world or limits now" if id in today else "is gone"
            raise InputError(
                f"Run {run.id} cannot be rescored: its case {id!r} {change}. "
                "Only expectations, rubrics, the judge and the gate may change. Undo that, or run the suite again."
            )
    return {id: today[id] for id in then}


def suite_for(
    store: Store, run: Run, suite_file: str | None, project_at: ProjectAt
) -> tuple[ProjectSource, Suite]:
    """Load `suite_file`, or else the current version of the run's own suite file."""
    path = suite_file or run.suite_path
    if not path or not (suite_file or os.path.exists(path)):
        raise InputError(f"The suite file of run {run.id} is not at hand. Name it with --suite.")
    project = project_at(path)
    return project, project.load_suite(path, store)


def same_tasks(then: Suite | None, today: Suite, among: Collection[str] | None = None) -> set[str]:
    """Return the cases whose task is unchanged. A trace is evidence only for the task that was given."""
    now = _task_digests(today, among)
    before = _task_digests(then, among) if then else now
    return {id for id, digest in now.items() if before.get(id) == digest}


def _task_digests(suite: Suite, among: Collection[str] | None) -> dict[str, str]:
    tasks = (case.without_checks() for case in suite.cases if among is None or case.id in among)
    return {info.id: info.digest for info in describe_cases(replace(suite, judge=None, rubric=None), tasks)}
