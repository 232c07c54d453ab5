"""Have the judges choose between two runs' answers, case by case."""

import asyncio
from collections import Counter
from contextlib import AsyncExitStack

from seatrial.core.base import batched
from seatrial.core.errors import InputError
from seatrial.core.judgement import Preference, Preferences
from seatrial.core.score import Trial
from seatrial.runner.project import ProjectAt
from seatrial.runner.rescore import same_tasks, suite_for
from seatrial.runner.standalone import open_own_scoring
from seatrial.stats.intervals import wilson
from seatrial.store.store import Store

_AT_ONCE = 32


async def prefer_runs(
    store: Store, a: str, b: str, suite_file: str | None, project_at: ProjectAt
) -> Preferences:
    """On the first trial of each case that set both runs the same task."""
    second = store.find_run(b)
    first = store.find_run(a, suite=second.suite, agent=second.agent.name)
    project, suite = suite_for(store, second, suite_file, project_at)
    if suite.judge is None:
        raise InputError("This needs a judge. Add `judge: {models: [openai:MODEL]}` to the suite.")
    tried = [
        {case for case, repeat in store.finished_trials(run.id) if not repeat} for run in (first, second)
    ]
    shared = set.intersection(*tried, *(same_tasks(store.suite_of(run.id), suite) for run in (first, second)))
    if not shared:
        raise InputError(
            f"Runs {first.id} and {second.id} share no case that the suite still sets as it did then."
        )
    cases, choices = {case.id: case for case in suite.cases}, dict[str, Preference]()
    async with AsyncExitStack() as stack:
        scoring, upstream = await open_own_scoring(stack, project, suite, store, second.id)

        async def choose(trial: Trial) -> None:
            case = trial.result.case
            choices[case] = await scoring.prefer(
                cases[case], next(store.trials(first.id, case)).trace, trial.trace
            )

        waiting = (
            each for each in store.trials(second.id) if not each.result.repeat and each.result.case in shared
        )
        for batch in batched(waiting, _AT_ONCE):
            await asyncio.gather(*map(choose, batch))
            if upstream.fatal:
                raise upstream.fatal
    wins = Counter(each.winner for each in choices.values())
    decided = wins["a"] + wins["b"]
    return Preferences(
        a=first.id,
        b=second.id,
        a_wins=wins["a"],
        b_wins=wins["b"],
        ties=wins["tie"],
        errored=wins[None],
        left_out=len(set.union(*tried) - shared),
        b_share_interval=wilson(wins["b"], decided) if decided else None,
        judge_cost_usd=None if upstream.meter.unpriced else upstream.meter.spent_usd,
        cases=dict(sorted(choices.items())),
    )
