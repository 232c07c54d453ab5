"""Have the judges choose between two runs' answers, case by case."""

import asyncio
from collections import Counter
from contextlib import AsyncExitStack

from rich.console import Console

from seatrial.core.base import batched
from seatrial.core.errors import InputError
from seatrial.core.judgement import Preference, Preferences
from seatrial.core.score import Trial
from seatrial.core.text import counted
from seatrial.report.format import dollars, percent
from seatrial.report.terminal import plain, print_more, table
from seatrial.runner.project import ProjectAt
from seatrial.runner.rescore import same_tasks, suite_for
from seatrial.runner.standalone import open_own_scoring
from seatrial.stats.intervals import wilson
from seatrial.store.store import Store

_AT_ONCE = 32


async def prefer_runs(
    store: Store, a: str, b: str, suite_file: str | None, project_at: ProjectAt
) -> Preferences:
    """Compare the first trials of each case in which both runs were given the same task."""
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


_MOST_SHOWN = 10
_OUTCOMES = {None: "errored", "a": "A", "b": "B"}


def print_preferences(console: Console, found: Preferences) -> None:
    low, high = found.b_share_interval or (0, 1)
    clear = not found.errored and (low > 0.5 or high < 0.5)
    lead = f"The judges prefer {'B' if low > 0.5 else 'A'}." if clear else "No preference is shown."
    console.print(plain(lead, "bold"))
    console.print(
        f"Of {counted(len(found.cases), 'case')}, A ({found.a}) wins {found.a_wins:,} and B ({found.b}) wins "
        f"{found.b_wins:,}, with {found.ties:,} tied and {found.errored:,} errored."
    )
    if found.b_share_interval:
        share = percent(found.b_wins / (found.a_wins + found.b_wins))
        console.print(f"B's share of the wins is {share} (95% interval {percent(low)} to {percent(high)}).")
    if swayed := sum("order" in each.flags for each in found.cases.values()):
        console.print(
            f"In {counted(swayed, 'case')} a judge's choice changed with the order, and did not count."
        )
    if found.left_out:
        console.print(f"Left out, as the runs did not meet the same task: {counted(found.left_out, 'case')}.")
    console.print(f"Judging cost {dollars(found.judge_cost_usd)}.")
    rows = table("Case", "Winner", "Why")
    listed = [
        (case, outcome)
        for side, outcome in _OUTCOMES.items()
        for case, each in found.cases.items()
        if each.winner == side
    ]
    for case, outcome in listed[:_MOST_SHOWN]:
        rows.add_row(plain(case, most=60), outcome, plain(found.cases[case].reason, most=200))
    if listed:
        console.print()
        console.print(rows)
    print_more(console, len(listed) - _MOST_SHOWN)
