"""Score a run's stored traces again, with today's checks."""

import asyncio
import os
from contextlib import AsyncExitStack
from datetime import UTC, datetime
from itertools import islice

from msgspec.structs import replace

from seatrial.core.errors import InputError
from seatrial.core.evaluation import Evaluation
from seatrial.core.held_out import is_held_out
from seatrial.core.run import Run
from seatrial.core.score import Trial
from seatrial.core.suite import Suite
from seatrial.runner.loading import load_suite
from seatrial.runner.results.importing import missing_evidence
from seatrial.runner.results.verdict import conclude
from seatrial.runner.scorers import open_own_scoring, rules_of
from seatrial.runner.trial.environment import storable
from seatrial.store.store import Store
from seatrial.suites.digests import describe_cases

_AT_ONCE = 64


async def rescore_run(store: Store, reference: str, suite_file: str | None = None) -> Evaluation:
    """The new scores take effect together or not at all. The old ones stay in the store."""
    run = store.find_run(reference)
    suite = suite_for(run, suite_file)
    today = {case.id: case for case in suite.cases}
    case_ids = [info.id for info in store.results(run.id).cases]
    _require_same_tasks(run, case_ids, store.suite_of(run.id), suite)
    infos = {info.id: info for info in describe_cases(suite, [today[id] for id in case_ids])}
    async with AsyncExitStack() as stack:
        stack.enter_context(store.claim(run.id))
        scoring, upstream = await open_own_scoring(stack, suite, store, run.id)

        async def score(trial: Trial) -> Trial:
            case = trial.result.case
            if run.agent.kind == "imported" and (gap := missing_evidence(today[case], trial.trace)):
                raise InputError(f"Case {case!r}: {gap}")
            return await scoring.score(today[case], infos[case], trial.result.repeat, trial.trace)

        stored = store.trials(run.id)
        with store.rescoring(run.id, list(infos.values()), replace(suite, env=storable(suite.env))) as add:
            while batch := list(islice(stored, _AT_ONCE)):
                add(await asyncio.gather(*map(score, batch)))
                if upstream.fatal:
                    raise upstream.fatal
        changes = {"partial": len(infos) < len(today), "rescored_at": datetime.now(UTC), **rules_of(suite)}
        rescored = replace(store.find_run(run.id), **changes)
        store.update_run(rescored)
        return conclude(store, rescored)


def suite_for(run: Run, suite_file: str | None) -> Suite:
    path = suite_file or run.suite_path
    if not path or not (suite_file or os.path.exists(path)):
        raise InputError(f"The suite file of run {run.id} is not at hand. Name it with --suite.")
    return load_suite(path, team=run.team)


def same_tasks(then: Suite | None, today: Suite) -> set[str]:
    """The cases whose task is unchanged: a trace is evidence only for the task that the agent was given."""
    now = _task_digests(today)
    before = _task_digests(then) if then else now
    return {id for id, digest in now.items() if before.get(id) == digest}


def _require_same_tasks(run: Run, case_ids: list[str], then: Suite | None, today: Suite) -> None:
    same = same_tasks(then, today)
    for id in case_ids:
        if id not in same and not is_held_out(id):  # The store refuses if a held-out case changed.
            kept = any(case.id == id for case in today.cases)
            change = "has another input, context, tools, world or limits now" if kept else "is gone"
            raise InputError(
                f"Run {run.id} cannot be rescored: its case {id!r} {change}. "
                "Only expectations, rubrics, the judge and the gate may change. Undo that, or run the suite again."
            )


def _task_digests(suite: Suite) -> dict[str, str]:
    tasks = [case.without_checks() for case in suite.cases]
    return {info.id: info.digest for info in describe_cases(replace(suite, judge=None, rubric=None), tasks)}
