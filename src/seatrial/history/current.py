"""Read runs and trials as they are now, after any later labels, quarantines and changes to a baseline."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

import sqlalchemy as sa
from msgspec.structs import asdict, replace

from seatrial.core.base import Json, Record
from seatrial.core.case import Case
from seatrial.core.errors import InputError, SeatrialError, did_you_mean
from seatrial.core.run import Run
from seatrial.core.score import Result, Status, Trial
from seatrial.core.summary import TrialCounts
from seatrial.core.verdict import Acceptance
from seatrial.history.cache import cached
from seatrial.store import codec, schema
from seatrial.store.database import LABELS_TOPIC, Database, quarantine_topic
from seatrial.store.runs import ListedRun
from seatrial.store.store import Store
from seatrial.store.trials import TrialRow
from seatrial.verdict.judge.judged import recounted, recounter
from seatrial.verdict.judge.ratings import Key, key_of

_ROWS_AT_ONCE = 500
_MOST_TRIALS_WITH_DEADLINE = 2000


class PresentRun(ListedRun, frozen=True):
    outdated: bool = False
    """The verdict may have changed and has not been recomputed, so it is null here. Get the run to see it."""


class _Outcome(Record, frozen=True):
    decision: str
    trials: TrialCounts
    accepted: Acceptance | None


class _OutOfTime(Exception):
    pass


def mark_if_killed(store: Store, run: Run) -> Run:
    """Mark a run as interrupted if its process died without recording that. Returns the run."""
    if run.status == "running" and run.claimed:
        # A user with read-only access to the store must still see the run.
        with suppress(SeatrialError), store.claim_free([run.id]) as free:
            # It may have ended since it was read.
            if free and (run := store.find_run(run.id)).status == "running" and run.claimed:
                run = replace(run, status="interrupted", stopped="Its process was killed.")
                store.update_run(run)
    return run


def mark_killed_runs(store: Store) -> None:
    for each in store.list_runs(status="running", limit=_ROWS_AT_ONCE):
        mark_if_killed(store, each.run)


def current_runs(
    store: Store, listed: Sequence[ListedRun], verdict: str | None = None, seconds: float = math.inf
) -> list[PresentRun]:
    """Bring the runs' verdicts and counts up to date, and drop those that no longer match `verdict`.

    A run that cannot be evaluated again within `seconds` is returned as `outdated`.
    """
    outdated, deadline = (
        possibly_outdated(store.db, [each.run for each in listed]),
        time.monotonic() + seconds,
    )
    found = (
        _reevaluated(store, each, deadline) if each.run.id in outdated else PresentRun(each.run, each.totals)
        for each in listed
    )
    return [each for each in found if each.outdated or verdict in (None, each.run.verdict)]


def _reevaluated(store: Store, listed: ListedRun, deadline: float) -> PresentRun:
    from seatrial.history import results  # It imports the gate, which most lists do not need.

    run = listed.run

    def compute() -> _Outcome:
        too_large = deadline < math.inf and listed.totals.total > _MOST_TRIALS_WITH_DEADLINE
        find = results.peek_report if too_large else results.report_of
        if time.monotonic() >= deadline or not (report := find(store, run)):
            raise _OutOfTime
        return _Outcome(report.verdict.decision, report.summary.trials, report.verdict.accepted)

    try:
        outcome = cached(store, "outcome", [run], _Outcome, compute)
    except (_OutOfTime, SeatrialError):
        return PresentRun(replace(run, verdict=None, accepted=None), listed.totals, outdated=True)
    totals = replace(listed.totals, **asdict(outcome.trials))
    return PresentRun(
        replace(run, verdict=run.verdict and outcome.decision, accepted=outcome.accepted), totals
    )


def find_case(store: Store, run: Run, case_id: str) -> Case | None:
    """Return the case as it was scored, or None for imported results, which come without their cases."""
    if next(store.outputs(run.id, case_id), None) is None:
        tried = {case for case, _ in store.finished_trials(run.id)}
        raise InputError(f"Run {run.id} has no trial of case {case_id!r}.{did_you_mean(case_id, tried)}")
    return store.case_of(run.id, case_id)


def current_trials(store: Store, run: Run, case: str, status: Status | None) -> Iterator[Trial]:
    """Like `Store.trials`, with the current labels applied."""
    trials = map(recounter(store, run), store.trials(run.id, case))
    return (each for each in trials if status in (None, each.result.status))


def current_outputs(store: Store, run: Run, status: Status | None = None) -> Iterator[tuple[Result, Json]]:
    """Like `Store.outputs`, with the current labels applied."""
    revised = _revised(store, run)
    for stored, output in store.outputs(run.id, status=None if revised else status):
        result = revised.get((stored.case, stored.repeat), stored)
        if status in (None, result.status):
            yield result, output


def current_page(
    store: Store,
    run: Run,
    *,
    case: str | None,
    status: Status | None = None,
    after: int = 0,
    limit: int,
    numbers: Sequence[int] = (),
) -> list[TrialRow]:
    """Like `Store.trial_page`, with the current labels applied."""
    if not (revised := _revised(store, run, case)):
        return store.trial_page(run.id, case=case, status=status, after=after, limit=limit, numbers=numbers)
    rows = (
        replace(row, result=revised.get((row.result.case, row.result.repeat), row.result))
        for row in _rows(store, run, case, after, numbers)
    )
    return list(islice((row for row in rows if status in (None, row.result.status)), limit))


def _rows(store: Store, run: Run, case: str | None, after: int, numbers: Sequence[int]) -> Iterator[TrialRow]:
    while rows := store.trial_page(run.id, case=case, after=after, limit=_ROWS_AT_ONCE, numbers=numbers):
        yield from rows
        after = rows[-1].number


def _revised(store: Store, run: Run, case: str | None = None) -> dict[Key, Result]:
    """Return the results that labels have changed.

    A label given through another run affects this run's verdict, but not its stored scores.
    """
    if not (run.judge and possibly_outdated(store.db, [run])):
        return {}
    if case is not None:
        return {key_of(each): each.result for each in current_trials(store, run, case, None)}

    def compute() -> list[Result]:
        stored = store.results(run.id)
        pairs = zip(stored.results, recounted(store, stored).results, strict=True)
        return [now for then, now in pairs if now != then]

    return {(each.case, each.repeat): each for each in cached(store, "revised", [run], list[Result], compute)}


def possibly_outdated(db: Database, runs: Sequence[Run]) -> set[str]:
    """Return the ids of the runs whose verdict a label, a quarantine or a changed baseline may have altered."""
    wanted = schema.runs.c.id.in_({run.baseline for run in runs if run.baseline})
    with db.read() as connection:
        topics = set(connection.scalars(sa.select(schema.stamps.c.topic).filter_by(team=db.team)))
        bodies = connection.scalars(sa.select(schema.runs.c.body).filter_by(team=db.team).where(wanted))
        baselines = {each.id: each for each in (codec.decode(body, Run) for body in bodies)}

    def affected(run: Run) -> bool:
        baseline = baselines.get(run.baseline or "")
        judged = run.judge or (baseline and baseline.judge)
        return bool(
            quarantine_topic(run.suite) in topics
            or (judged and LABELS_TOPIC in topics)
            or (baseline and _changed_after(baseline, run))
        )

    return {run.id for run in runs if run.status != "running" and affected(run)}


def _changed_after(baseline: Run, run: Run) -> bool:
    ended = run.finished_at or run.started_at
    moments = (baseline.finished_at, baseline.rescored_at, baseline.topped_up_at)
    return baseline.status == "running" or any(each > ended for each in moments if each)
