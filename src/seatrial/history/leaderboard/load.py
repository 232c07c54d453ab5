"""Select a leaderboard's runs from the store, and cache the leaderboard."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from statistics import median_high

import sqlalchemy as sa

from seatrial.core.errors import NotFound
from seatrial.core.run import Run
from seatrial.history.cache import cached
from seatrial.history.leaderboard.report import LEAST_COVERAGE, Leaderboard
from seatrial.history.runs import no_complete_run, recounted_results, resolve_suite
from seatrial.store import codec, schema
from seatrial.store.database import Database
from seatrial.store.runs import NEWEST_FIRST, WHOLE, page, visible
from seatrial.store.store import Store

MOST_ENTRIES = 200
"""The limit on entries, since every pair is tested and a team may label each pull request."""
_MOST_PASSED_OVER = 20


def leaderboard_of(store: Store, suite: str | None, references: Sequence[str] = ()) -> Leaderboard:
    """Rank the given runs, or else the newest complete run of each agent and label."""
    if references:
        name = resolve_suite(store, suite) if suite else None
        found = (store.find_run(reference, suite=name, whole=True) for reference in references)
        runs = list({run.id: run for run in found}.values())
    else:
        name = resolve_suite(store, suite)
        runs = contenders(store.db, name, MOST_ENTRIES)
        if not runs:
            raise no_complete_run(name)
        runs = _without_small_runs(store, runs)

    def compute() -> Leaderboard:
        from seatrial.history.leaderboard.ranking import leaderboard

        return leaderboard(recounted_results(store, runs if references else _usual_first(store, runs)))

    return cached(store, "leaderboard", runs, Leaderboard, compute, bool(references))


def _without_small_runs(store: Store, newest: list[Run]) -> list[Run]:
    """Where an entry's newest run is too small to be ranked, take its last run that is large enough."""

    def choose() -> dict[str, str]:
        sizes = {run.id: len(store.cases_of(run.id)) for run in newest}
        least, chosen = LEAST_COVERAGE * median_high(sizes.values()), {}
        for run in newest:
            earlier = (
                each.id for each in _earlier_of_entry(store, run) if len(store.cases_of(each.id)) >= least
            )
            if sizes[run.id] < least and (found := next(earlier, None)):
                chosen[run.id] = found
        return chosen

    chosen = cached(store, "leaderboard entries", newest, dict[str, str], choose)

    def of_entry(run: Run) -> Run:
        with suppress(NotFound):  # It may have been pruned since.
            return store.find_run(chosen[run.id]) if run.id in chosen else run
        return run

    return sorted(map(of_entry, newest), key=lambda run: run.started_at, reverse=True)


def _earlier_of_entry(store: Store, run: Run) -> Iterator[Run]:
    def stands_alone(each: Run) -> bool:
        return each.agent.kind == "imported" and each.agent.name == each.suite and not each.label

    if not stands_alone(run):
        where = (
            visible(store.db, suite=run.suite, agent=run.agent.name)
            & WHOLE
            & (schema.runs.c.label == run.label)
        )
        listed = page(store.db, where, before=run.id, limit=_MOST_PASSED_OVER)
        yield from (each.run for each in listed if not stands_alone(each.run))


def _usual_first(store: Store, runs: Sequence[Run]) -> list[Run]:
    """Put first the newest run of about the usual size, so that one odd run cannot change the board's cases."""
    sizes = [len(store.cases_of(run.id)) for run in runs]
    usual = median_high(sizes)
    first = next(
        place for place, size in enumerate(sizes) if min(size, usual) >= LEAST_COVERAGE * max(size, usual)
    )
    return [runs[first], *runs[:first], *runs[first + 1 :]]


def contenders(db: Database, suite: str, limit: int) -> list[Run]:
    """Return the newest complete run of each agent and label, newest first.

    Imports with neither name may each be of another agent, so each is an entry.
    """
    columns = schema.runs.c
    where, last = (visible(db, suite=suite), WHOLE), sa.func.max(columns.started_at).label("last")
    lines = sa.select(columns.agent, columns.label, last).where(*where).group_by(columns.agent, columns.label)
    newest: dict[tuple[str, str | None], bytes] = {}
    with db.read() as connection:
        found = connection.execute(lines.order_by(last.desc()).limit(limit))
        starts = {(agent, label): start for agent, label, start in found}
        query = sa.select(*columns["agent", "label", "started_at", "body"]).where(
            *where, columns.started_at.in_(set(starts.values()))
        )
        for agent, label, start, body in connection.execute(query.order_by(*NEWEST_FIRST)):
            if starts.get((agent, label)) == start:
                newest.setdefault((agent, label), body)
        query = sa.select(columns.body).where(*where, columns.agent == suite, columns.label.is_(None))
        nameless = [
            codec.decode(body, Run) for body in connection.scalars(query.order_by(*NEWEST_FIRST).limit(limit))
        ]
    runs = [codec.decode(body, Run) for body in newest.values()]
    runs += [run for run in nameless if run.agent.kind == "imported"]
    runs += [run for run in nameless if run.agent.kind != "imported"][:1]
    return sorted({run.id: run for run in runs}.values(), key=lambda run: run.started_at, reverse=True)[
        :limit
    ]
