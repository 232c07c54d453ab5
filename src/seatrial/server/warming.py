"""Precompute the cached results of large runs and the verdicts that labels leave pending, in a separate process."""

import os
import select
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from seatrial.core.errors import SeatrialError
from seatrial.core.run import Run
from seatrial.history import cache
from seatrial.history.breakdown import breakdown_of
from seatrial.history.cache import code_digest
from seatrial.history.flaky import TRIALS, flakiness_of
from seatrial.history.leaderboard.load import leaderboard_of
from seatrial.history.results import calibration_of, comparison_of, gate_of, report_of
from seatrial.history.trend.load import trend_of
from seatrial.history.trial_index import index_of, texts_of
from seatrial.labels.answers import answers_of
from seatrial.labels.giving import settle_pending
from seatrial.store.store import Store, open_store
from seatrial.team.processes import module_command

_PAUSE_SECONDS = 1
_LARGE, _MEDIUM = 2000, 100
"""Numbers of trials. Below the first, a run's results are quick to compute; below the second, so is a trend."""
_NEWEST = 500


@contextmanager
def background_warming(store: Store) -> Iterator[None]:
    """Run the cache-warming process for the duration of the block."""
    command = module_command(__name__)
    environment = os.environ | store.location.variables
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment, start_new_session=True) as process:
        try:
            yield
        finally:
            process.terminate()


def warm(store: Store) -> None:
    """Fill the cache for every team. A result that is up to date costs only a lookup."""
    for work in _wanted(store):
        # Whoever asks for it will be told what is wrong.
        with suppress(SeatrialError):
            work()


def _wanted(store: Store) -> Iterator[Callable[[], object]]:
    for run in cache.large_runs(store.db, _LARGE, _NEWEST):
        yield from _of_run(store.of_team(run.team), run)
    runs = cache.large_runs(store.db, _MEDIUM, _NEWEST)
    for team, suite, agent in dict.fromkeys((run.team, run.suite, run.agent.name) for run in runs):
        yield partial(trend_of, store.of_team(team), suite, agent=agent)
        yield partial(leaderboard_of, store.of_team(team), suite)


def _of_run(store: Store, run: Run) -> Iterator[Callable[[], object]]:
    yield partial(report_of, store, run)
    yield partial(breakdown_of, store, run)
    yield partial(index_of, store, run)
    yield partial(texts_of, store, run)
    yield partial(gate_of, store, run, None)
    if run.baseline:
        yield partial(_own_comparison, store, run.baseline, run)
    if run.repeats >= TRIALS:
        yield partial(flakiness_of, store, run)
    if run.judge:
        yield partial(answers_of, store, run)
        yield partial(calibration_of, store, run)


def _own_comparison(store: Store, baseline: str, run: Run) -> None:
    comparison_of(store, store.find_run(baseline), run)


def main() -> None:
    os.nice(10)
    code_digest()
    with open_store() as store:
        seen = ""
        # Standard input closes when the server ends, however it ends.
        while not select.select([sys.stdin], [], [], _PAUSE_SECONDS)[0]:
            with suppress(SeatrialError):
                settle_pending(store)
                if (state := cache.large_runs_version(store.db, _MEDIUM)) != seen:
                    seen = state
                    cache.delete_expired(store.db)
                    warm(store)


if __name__ == "__main__":
    main()
