"""Narrowing a run to the cases that an earlier one did not pass."""

from collections import Counter
from pathlib import Path

from msgspec.structs import replace

from seatrial.core.errors import InputError
from seatrial.core.evaluation import ProgressListener
from seatrial.core.held_out import is_held_out
from seatrial.core.run import RunResults
from seatrial.core.suite import Suite
from seatrial.core.text import counted
from seatrial.runner.options import RunOptions
from seatrial.store.store import open_store
from seatrial.suites.select import Selection, select
from seatrial.verdict.judge.judged import current_results


def only_failed(
    store: str | Path | None, suite: Suite, options: RunOptions, watcher: ProgressListener
) -> RunOptions:
    """The options with those cases named, so that a resume makes the same ones."""
    assert options.failed
    with open_store(store) as opened:
        run = opened.find_run(options.failed, suite=suite.name)
        if run.suite != suite.name:
            raise InputError(f"Run {run.id} is of suite {run.suite!r}, not {suite.name!r}.")
        unpassed = _unpassed(current_results(opened, run.id))
    # Rerunning a held-out case would tell which of them failed.
    wanted = {case for case in unpassed if not is_held_out(case)}
    if gone := wanted - {case.id for case in suite.cases}:
        watcher.note(f"The suite no longer has {counted(len(gone), 'case')} that run {run.id} did not pass.")
    if any(is_held_out(case.id) for case in suite.cases):
        watcher.note("Held-out cases are never rerun alone.")
    ids = tuple(case.id for case in select(suite, options.selection) if case.id in wanted)
    if not ids:
        why = "none of the cases that it did not pass can be chosen" if unpassed else "every case passed"
        raise InputError(f"There is nothing to rerun from run {run.id}: {why}. Leave out --failed.")
    return replace(options, failed=None, selection=Selection(ids=ids))


def _unpassed(results: RunResults) -> set[str]:
    """A case with a trial that failed, errored or was never made."""
    made = Counter(each.case for each in results.results)
    unfinished = {case.id for case in results.cases if made[case.id] < results.run.repeats}
    return unfinished | {each.case for each in results.results if each.status != "passed"}
