"""From the store to a trend or a leaderboard."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from seatrial.core.errors import InputError, did_you_mean
from seatrial.core.run import Run, RunResults
from seatrial.history import queries
from seatrial.history.cache.cached import cached
from seatrial.history.records import Leaderboard, Trend
from seatrial.store.errors import NotFound
from seatrial.store.store import Store
from seatrial.verdict.judge.judged import recounted

MOST_ENTRIES = 200
"""Every pair on a leaderboard is tested, and a team may label each pull request."""


def trend_of(
    store: Store, suite: str | None, *, agent: str | None = None, label: str | None = None, last: int = 30
) -> Trend:
    name = _suite_name(store, suite)
    agents = queries.agent_names(store.db, name, label)
    if not agents:
        raise _no_whole_run(name, label)
    agent = _choose("agent", agent, agents, "with --agent")
    listed = store.list_runs(suite=name, agent=agent, label=label, whole=True, limit=last)
    runs = [each.run for each in reversed(listed)]

    def work_out() -> Trend:
        from seatrial.history.trend import trend

        return trend(_current(store, runs))

    return cached(store, "trend", runs, Trend, work_out)


def leaderboard_of(store: Store, suite: str | None, references: Sequence[str] = ()) -> Leaderboard:
    """Of the given runs, or else of the newest whole run of each agent and label."""
    if references:
        name = _suite_name(store, suite) if suite else None
        found = (store.find_run(reference, suite=name, whole=True) for reference in references)
        runs = list({run.id: run for run in found}.values())
    else:
        name = _suite_name(store, suite)
        runs = queries.contenders(store.db, name, MOST_ENTRIES)
        if not runs:
            raise _no_whole_run(name)

    def work_out() -> Leaderboard:
        from seatrial.history.leaderboard import leaderboard

        return leaderboard(_current(store, runs))

    return cached(store, "leaderboard", runs, Leaderboard, work_out)


def named_or_loaded(store: Store, given: str | None) -> str | None:
    """For the command line alone, since it reads a file unless a stored suite has that name."""
    return suite_name(given) if given and not store.list_runs(suite=given, limit=1) else given


def suite_name(given: str) -> str:
    """People name a suite by its file as readily as by its name."""
    if not Path(given).is_file():
        return given
    from seatrial.runner.project import load_suite

    return load_suite(given).name


def _current(store: Store, runs: Sequence[Run]) -> Iterator[RunResults]:
    return (recounted(store, each) for each in store.results_of([run.id for run in runs]))


def _suite_name(store: Store, given: str | None) -> str:
    if given and store.list_runs(suite=given, limit=1):
        return given
    names = queries.suite_names(store.db)
    if not names:
        raise NotFound(f"The store {store.db.name} has no runs. SEATRIAL_STORE names the store.")
    return _choose("suite", given, names, "after the command")


def _choose(kind: str, given: str | None, names: Sequence[str], how: str) -> str:
    if given is None and len(names) == 1:
        return names[0]
    if given is not None and given in names:
        return given
    fault = f"No run has the {kind} {given!r}.{did_you_mean(given, names)}" if given else f"Which {kind}?"
    kind_of_error = NotFound if given else InputError
    raise kind_of_error(f"{fault} Name one of these {how}:", *(f"  {name!r}" for name in names))


def _no_whole_run(suite: str, label: str | None = None) -> InputError:
    labelled = f" labelled {label!r}" if label else ""
    return NotFound(f"Suite {suite!r} has no finished run of all its cases{labelled}. See `seatrial runs`.")
