"""Offer the commands `run`, `gate`, `accept`, `compare`, `label` and `labels` as Python functions."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seatrial.core.comparison import Comparison
from seatrial.core.evaluation import ProgressListener
from seatrial.core.run import Run
from seatrial.objects import Evaluation, with_store
from seatrial.runner import block_on
from seatrial.runner.options import RunOptions
from seatrial.runner.project import SuiteLike
from seatrial.runner.run import run_suite
from seatrial.store.store import open_store
from seatrial.verdict.evaluate import accept_run, compare_runs, gate_run

if TYPE_CHECKING:
    from seatrial.labels.people import ListedLabel


class _Started(ProgressListener):
    id = ""

    def started(self, run: Run, done: int) -> None:
        self.id = run.id  # The candidate comes after its baseline.


def run(
    suite: SuiteLike, *, store: str | Path | None = None, resume: str | None = None, **options: Any
) -> Evaluation:
    """Run a suite, store its trials and gate it. `options` are those of `seatrial run`.

    `suite` is a file, a loaded suite, or what its YAML would hold, with paths from the current folder.
    Agents, tools and scorers may be functions. It works in a notebook too, and can be interrupted and resumed.
    """
    started = _Started()
    work = run_suite(suite, RunOptions.from_keywords(**options), store=store, resume=resume, progress=started)
    try:
        return with_store(block_on(work), store)
    except KeyboardInterrupt as interrupt:
        if started.id:
            interrupt.add_note(f"Finished trials are stored. To go on, run again with resume={started.id!r}.")
        raise


async def arun(
    suite: SuiteLike, *, store: str | Path | None = None, resume: str | None = None, **options: Any
) -> Evaluation:
    """`run`, for async code."""
    found = await run_suite(suite, RunOptions.from_keywords(**options), store=store, resume=resume)
    return with_store(found, store)


def gate(
    run: str, *, baseline: str | None = None, policy: str | None = None, store: str | Path | None = None
) -> Evaluation:
    """Say whether a stored run, named by its id or label, may ship."""
    with open_store(store) as opened:
        return with_store(gate_run(opened, run, baseline, policy), store)


def accept(
    run: str,
    reason: str,
    *,
    by: str | None = None,
    baseline: str | None = None,
    policy: str | None = None,
    store: str | Path | None = None,
) -> Evaluation:
    """Turn a stored run's review into a ship, and record who decided and why. `by` defaults to $USER."""
    with open_store(store) as opened:
        return with_store(accept_run(opened, run, reason, _person(by), baseline, policy), store)


def label(
    run: str,
    answer: str,
    score: float | None,
    *,
    comment: str | None = None,
    by: str | None = None,
    store: str | Path | None = None,
) -> Evaluation:
    """Give a judged answer, named by its id or case, a score from 1 to 5. None withdraws it. `by` defaults to $USER."""
    from seatrial.files.validate import validate
    from seatrial.labels.files import LabelRow
    from seatrial.labels.giving import give_labels, settle, withdraw_label

    with open_store(store) as opened:
        found = opened.find_run(run)
        if score is None:
            withdraw_label(opened, found, answer, _person(by))
        else:
            row = validate({"id": answer, "label": score, "comment": comment}, LabelRow)
            give_labels(opened, found, [(None, row)], _person(by))
        return with_store(settle(opened, found), store)


def list_labels(
    run: str | None = None, *, by: str | None = None, store: str | Path | None = None
) -> "list[ListedLabel]":
    """List people's labels, newest first. Each has `id`, `case`, `score`, `by`, `at`, `comment` and `disputed`."""
    from seatrial.labels import people

    with open_store(store) as opened:
        return people.list_labels(opened, opened.find_run(run) if run else None, by)


def _person(by: str | None) -> str:
    return by or os.environ.get("USER") or "local"


def compare(baseline: str, candidate: str, *, store: str | Path | None = None) -> Comparison:
    """Compare two stored runs case by case."""
    with open_store(store) as opened:
        return compare_runs(opened, baseline, candidate)
