"""Whole runs' results, without their traces."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby
from operator import itemgetter
from typing import Any

import sqlalchemy as sa
from msgspec.structs import force_setattr

from seatrial.core.case import CaseInfo
from seatrial.core.held_out import with_known_labels
from seatrial.core.run import Run, RunResults
from seatrial.core.score import Result
from seatrial.store import codec, runs, schema
from seatrial.store.database import Database
from seatrial.store.schema import trials

_PAGE = 1000
_TRIALS_AT_ONCE = 5000


def of_runs(db: Database, run_ids: Sequence[str]) -> Iterator[RunResults]:
    """In the order given. Small runs are read several at a time, and large ones alone."""
    while run_ids:
        wanted = schema.runs.select().filter_by(team=db.team).where(schema.runs.c.id.in_(run_ids[:_PAGE]))
        with db.read() as connection:
            found = {row.id: row for row in connection.execute(wanted)}
            rows = [found.get(id) or runs.row_of(db, connection, id) for id in run_ids[:_PAGE]]
            group = read(db, connection, first_with(_TRIALS_AT_ONCE, rows))
        run_ids = run_ids[len(group) :]
        yield from group


def first_with(count: int, rows: Sequence[Any]) -> Sequence[Any]:
    """As many of these rows of `runs` as it takes to have so many trials."""
    return rows[: 1 + sum(total < count for total in accumulate(row.next_position for row in rows))]


def read(db: Database, connection: sa.Connection, rows: Sequence[Any]) -> list[RunResults]:
    """For each of these rows of `runs`."""
    cases = {digest: runs.load_cases(db, connection, digest) for digest in {row.case_list for row in rows}}
    places = {digest: {case.id: at for at, case in enumerate(each)} for digest, each in cases.items()}
    results: dict[int, list[Result]] = defaultdict(list)
    for key, bodies in _pages(db, connection, {row.key for row in rows}):
        results[key] += _decoded(bodies)
    return [
        RunResults(
            codec.decode(row.body, Run),
            cases[row.case_list],
            with_known_labels(_in_order(results[row.key], cases[row.case_list], places[row.case_list])),
        )
        for row in rows
    ]


def _pages(db: Database, connection: sa.Connection, keys: set[int]) -> Iterator[tuple[int, Sequence[bytes]]]:
    if not db.file:  # The server takes runs for larger than they are, and would read every trial.
        connection.exec_driver_sql("SET LOCAL enable_seqscan = off")
    query = sa.select(trials.c.run, trials.c.result).where(trials.c.run.in_(keys))
    for page in connection.execute(query.order_by(*trials.primary_key)).partitions(_PAGE):
        yield from ((key, [body for _, body in same]) for key, same in groupby(page, itemgetter(0)))


def _decoded(bodies: Sequence[bytes]) -> list[Result]:
    page = codec.decode(b"[%b]" % b",".join(bodies), list[Result])
    # Most results have one of a few sets of values, and a copy each is half of their memory.
    shared: dict[object, dict[str, float]] = {}
    for each in page:
        force_setattr(each, "dimensions", shared.setdefault((*each.dimensions.items(),), each.dimensions))
    return page


def _in_order(results: list[Result], cases: Sequence[CaseInfo], places: dict[str, int]) -> list[Result]:
    def place_of(result: Result) -> int:
        if (place := places.get(result.case)) is None:
            return len(cases) << 32 | result.repeat
        force_setattr(result, "case", cases[place].id)  # One string serves the case and all its results.
        return place << 32 | result.repeat

    return sorted(results, key=place_of)
