"""Store, read and rescore trials. Each result is a row; the traces of one commit share a pack file."""

import os
import sys
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from functools import cached_property
from itertools import accumulate, groupby
from operator import itemgetter
from typing import Any

import sqlalchemy as sa
from msgspec.structs import force_setattr, replace

from seatrial.core.base import Json, Record, as_text
from seatrial.core.case import CaseInfo
from seatrial.core.errors import InputError, NotFound
from seatrial.core.held_out import PREFIX, redacted, with_known_labels
from seatrial.core.run import Run, RunResults
from seatrial.core.score import Result, Score, Status, Trial
from seatrial.store import codec, runs, schema
from seatrial.store.artifacts import COMPRESSED, Artifacts, path_part
from seatrial.store.database import Database, matching
from seatrial.store.runs import Totals
from seatrial.store.schema import escape, scores, trials

_PACK_BYTES = 4 << 20
"""Reading one trial reads its whole pack, so a commit larger than this gets several."""
_SHORT_OUTPUT_BYTES = 2048
_PAGE = 1000
_LARGEST_INTEGER = 2**31 - 1

_WRITTEN = ("run", "position", "case_id", "repeat", "status", "result", "pack", "line", "short_output")
_LISTED = sa.func.substr(trials.c.case_id, 1, len(PREFIX)) != PREFIX
"""Held-out trials are counted, and never listed."""
_WITH_SCORES = sa.select(trials, scores.c.scorer, scores.c.body).outerjoin(
    scores, scores.c.key == trials.c.rescored
)
_TRIALS_AT_ONCE = 5000
_SAME_TRIAL = sa.and_(*(trials.c[name] == scores.c[name] for name in ("run", "case_id", "repeat")))


class TrialRow(Record, frozen=True):
    """A trial in a list."""

    number: int
    """Its place in the order of commits, counted from 1."""
    result: Result
    output: str
    """The answer as text; empty if `output_cut`."""
    output_cut: bool
    """Whether the answer is too long for a list. The trial itself has it."""


def pack_folder(run_id: str) -> str:
    return f"traces/{path_part(run_id)}"


def pack_path(run_id: str, pack: str) -> str:
    return f"{pack_folder(run_id)}/{pack}{COMPRESSED}"


class Trials:
    """Writes and reads one team's trials."""

    def __init__(self, db: Database, artifacts: Artifacts) -> None:
        self._db = db
        self._artifacts = artifacts

    def add(self, run_id: str, batch: Sequence[Trial]) -> int:
        batch = [redacted(trial) for trial in batch]
        # Packs go first: a crash can leave a pack that nothing names, but never a trial without its trace.
        rows = [row for pack in _packs(batch) for row in self._write_pack(run_id, pack)]
        if not rows:
            return 0
        with self._db.write() as connection:
            run = runs.row_of(self._db, connection, run_id, lock=True)
            key, first = run.key, run.next_position
            placed = [(key, position, *row) for position, row in enumerate(rows, first)]
            if connection.exec_driver_sql(self._insert_sql, placed).rowcount != len(rows):
                kept = sa.select(trials.c.position).where(trials.c.run == key, trials.c.position >= first)
                batch = [batch[position - first] for position in connection.scalars(kept)]
            totals = codec.decode(run.totals, Totals).plus(
                codec.decode(run.body, Run), (trial.result for trial in batch)
            )
            runs.update(connection, key, next_position=first + len(rows), totals=codec.encode(totals))
        return len(batch)

    @cached_property
    def _insert_sql(self) -> str:
        return self._db.bulk_sql(self._db.insert(trials).on_conflict_do_nothing(), _WRITTEN)

    def _write_pack(self, run_id: str, pack: list[tuple[Trial, bytes]]) -> list[tuple[Any, ...]]:
        name = os.urandom(8).hex()
        self._artifacts.put(f"{pack_folder(run_id)}/{name}", b"\n".join([content for _, content in pack]))
        rows = []
        for line, (trial, _) in enumerate(pack):
            result, output = trial.result, codec.encode(trial.trace.output)
            short = output if len(output) <= _SHORT_OUTPUT_BYTES else None
            body = codec.encode_checked(result)
            rows.append((escape(result.case), result.repeat, result.status, body, name, line, short))
        return rows

    def keys(self, run_id: str) -> set[tuple[str, int]]:
        with self._db.read() as connection:
            key = runs.row_of(self._db, connection, run_id).key
            rows = connection.execute(sa.select(trials.c.case_id, trials.c.repeat).filter_by(run=key))
            return {(case, repeat) for case, repeat in rows}

    def stream(
        self, run_id: str, case: str | None, status: Status | None, among: Container[str] | None = None
    ) -> Iterator[Trial]:
        reader = _PackReader(self._artifacts, run_id)
        for row in self._rows(_WITH_SCORES, run_id, case, status):
            if among is None or row.case_id in among:
                yield reader.current(row)

    def one(self, run_id: str, case: str, repeat: int) -> Trial:
        rows = self._rows(_WITH_SCORES.where(trials.c.repeat == repeat), run_id, case, None)
        if not 0 <= repeat <= _LARGEST_INTEGER or (row := next(rows, None)) is None:
            raise NotFound(f"Run {run_id} has no repeat {repeat} of case {case!r}.")
        return _PackReader(self._artifacts, run_id).current(row)

    def page(
        self,
        run_id: str,
        case: str | None,
        status: Status | None,
        after: int,
        limit: int,
        numbers: Sequence[int],
    ) -> list[TrialRow]:
        # Adding 0 keeps SQLite from walking the whole run in order to find one case.
        order = trials.c.position if case is None else trials.c.position + 0
        query = sa.select(*trials.c["position", "result", "short_output"]).order_by(order).limit(limit)
        if numbers:
            query = query.where(trials.c.position.in_([number - 1 for number in numbers]))
        with self._db.read() as connection:
            key = runs.row_of(self._db, connection, run_id).key
            query = query.where(matching(trials, run=key, case_id=case, status=status), _LISTED)
            rows = connection.execute(query.where(order >= min(after, _LARGEST_INTEGER))).all()
        return [
            TrialRow(
                place + 1,
                codec.decode(result, Result),
                as_text(short and codec.decode(short, object)),
                not short,
            )
            for place, result, short in rows
        ]

    def outputs(self, run_id: str, case: str | None, status: Status | None) -> Iterator[tuple[Result, Json]]:
        reader = _PackReader(self._artifacts, run_id)
        query = sa.select(*trials.c["result", "short_output", "pack", "line", "position", "repeat"])
        for result, short, pack, line, _, _ in self._rows(query, run_id, case, status):
            output = reader.trial(pack, line).trace.output if short is None else codec.decode(short, object)
            yield codec.decode(result, Result), output

    def _rows(self, query: Any, run_id: str, case: str | None, status: Status | None) -> Iterator[Any]:
        """Yield rows using one transaction for each page, so that a slow reader holds nothing open."""
        with self._db.read() as connection:
            query = query.where(_LISTED, trials.c.run == runs.row_of(self._db, connection, run_id).key)
        if status is not None:
            query = query.where(trials.c.status == status)
        order = trials.c.position
        if case is not None:
            query, order = query.where(trials.c.case_id == case), trials.c.repeat
        last = -1
        while True:
            with self._db.read() as connection:
                rows = connection.execute(query.where(order > last).order_by(order).limit(_PAGE)).all()
            yield from rows
            if len(rows) < _PAGE:
                return
            last = getattr(rows[-1], order.name)


def _packs(batch: Iterable[Trial]) -> Iterator[list[tuple[Trial, bytes]]]:
    pack, size = [], 0
    for trial in batch:
        content = codec.encode(trial)
        pack.append((trial, content))
        size += len(content)
        if size >= _PACK_BYTES:
            yield pack
            pack, size = [], 0
    if pack:
        yield pack


class _PackReader:
    """Reads traces, caching the last pack, since trials stream in the order in which they were packed."""

    def __init__(self, artifacts: Artifacts, run_id: str) -> None:
        self._artifacts = artifacts
        self._folder = pack_folder(run_id)
        self._name = ""
        self._lines: list[bytes] = []

    def trial(self, pack: str, line: int) -> Trial:
        if pack != self._name:
            self._name, self._lines = pack, self._artifacts.get(f"{self._folder}/{pack}").split(b"\n")
        return codec.decode(self._lines[line], Trial)

    def current(self, row: Any) -> Trial:
        """Return the row's trial with its newest scores."""
        trial = self.trial(row.pack, row.line)
        if row.rescored is None:
            return trial
        newest = codec.decode(row.body, tuple[Score, ...])
        return replace(trial, result=codec.decode(row.result, Result), scores=newest, scorer=row.scorer)


def stream_results(db: Database, run_ids: Sequence[str]) -> Iterator[RunResults]:
    """Yield each run's results, without traces, in the order given. Small runs are read in batches."""
    while run_ids:
        wanted = schema.runs.select().filter_by(team=db.team).where(schema.runs.c.id.in_(run_ids[:_PAGE]))
        with db.read() as connection:
            found = {row.id: row for row in connection.execute(wanted)}
            rows = [found.get(id) or runs.row_of(db, connection, id) for id in run_ids[:_PAGE]]
            group = read_results(db, connection, first_runs_with(_TRIALS_AT_ONCE, rows))
        run_ids = run_ids[len(group) :]
        yield from group


def first_runs_with(count: int, rows: Sequence[Any]) -> Sequence[Any]:
    """Return the shortest prefix of these `runs` rows that holds `count` trials."""
    return rows[: 1 + sum(total < count for total in accumulate(row.next_position for row in rows))]


def read_results(db: Database, connection: sa.Connection, rows: Sequence[Any]) -> list[RunResults]:
    """Return the results of each of these `runs` rows."""
    cases = {digest: runs.load_cases(db, connection, digest) for digest in {row.case_list for row in rows}}
    places = {digest: {case.id: at for at, case in enumerate(each)} for digest, each in cases.items()}
    results: dict[int, list[Result]] = defaultdict(list)
    for key, bodies in _result_pages(db, connection, {row.key for row in rows}):
        results[key] += _decode_results(bodies)
    return [
        RunResults(
            codec.decode(row.body, Run),
            cases[row.case_list],
            with_known_labels(_in_order(results[row.key], cases[row.case_list], places[row.case_list])),
        )
        for row in rows
    ]


def _result_pages(
    db: Database, connection: sa.Connection, keys: set[int]
) -> Iterator[tuple[int, Sequence[bytes]]]:
    if not db.file:  # The server takes runs for larger than they are, and would read every trial.
        connection.exec_driver_sql("SET LOCAL enable_seqscan = off")
    query = sa.select(trials.c.run, trials.c.result).where(trials.c.run.in_(keys))
    for page in connection.execute(query.order_by(*trials.primary_key)).partitions(_PAGE):
        yield from ((key, [body for _, body in same]) for key, same in groupby(page, itemgetter(0)))


def _decode_results(bodies: Sequence[bytes]) -> list[Result]:
    page = codec.decode(b"[%b]" % b",".join(bodies), list[Result])
    # Most results have one of a few sets of values, and a copy each is half of their memory.
    shared: dict[object, dict[str, float]] = {}
    for each in page:
        force_setattr(each, "dimensions", shared.setdefault((*each.dimensions.items(),), each.dimensions))
        force_setattr(each, "settled", each.settled and sys.intern(each.settled))
    return page


def _in_order(results: list[Result], cases: Sequence[CaseInfo], places: dict[str, int]) -> list[Result]:
    def place_of(result: Result) -> int:
        if (place := places.get(result.case)) is None:
            return len(cases) << 32 | result.repeat
        force_setattr(result, "case", cases[place].id)  # One string serves the case and all its results.
        return place << 32 | result.repeat

    return sorted(results, key=place_of)


class Rescoring:
    """Appends new scores, which stay hidden until `commit` makes them all current at once."""

    def __init__(self, db: Database, run_id: str) -> None:
        self._db = db
        self._run_id = run_id
        self._name = os.urandom(8).hex()
        with db.read() as connection:
            self._run: int = runs.row_of(db, connection, run_id).key
        self._pending = sa.and_(scores.c.run == self._run, scores.c.pending == self._name)

    def add(self, batch: Sequence[Trial]) -> None:
        shared = {"run": self._run, "pending": self._name, "scored_at": datetime.now(UTC)}
        rows = [shared | _score_columns(trial) for trial in batch]
        if rows:
            with self._db.write() as connection:
                connection.execute(scores.insert(), rows)

    def commit(self, cases: Sequence[CaseInfo] | None = None, suite_digest: str | None = None) -> None:
        with self._db.write() as connection:
            row = runs.row_of(self._db, connection, self._run_id, lock=True)
            self._require_known_trials(connection)
            # The recorded verdict rested on the old scores.
            run = replace(codec.decode(row.body, Run), verdict=None, accepted=None)
            changes = runs.columns(run)
            if cases is not None:
                self._require_changed_cases_rescored(
                    connection, runs.load_cases(self._db, connection, row.case_list), cases
                )
                changes["case_list"] = runs.save_cases(self._db, connection, cases)
            if suite_digest is not None:
                changes["suite_digest"] = suite_digest
            totals = self._make_current(connection, run, codec.decode(row.totals, Totals))
            runs.update(connection, self._run, totals=codec.encode(totals), **changes)

    def discard(self) -> None:
        with self._db.write() as connection:
            connection.execute(scores.delete().where(self._pending))

    def _make_current(self, connection: sa.Connection, run: Run, totals: Totals) -> Totals:
        newest = sa.select(sa.func.max(scores.c.key)).where(self._pending)
        chosen = scores.c.key.in_(newest.group_by(scores.c.case_id, scores.c.repeat).correlate(None))
        pairs = sa.select(trials.c.result, scores.c.result).where(_SAME_TRIAL, chosen)
        for page in connection.execute(pairs).partitions(1000):
            totals = totals.plus(run, (codec.decode(old, Result) for old, _ in page), sign=-1)
            totals = totals.plus(run, (codec.decode(new, Result) for _, new in page))
        current = {"status": scores.c.status, "result": scores.c.result, "rescored": scores.c.key}
        connection.execute(trials.update().where(_SAME_TRIAL, chosen).values(current))
        connection.execute(scores.update().where(self._pending).values(pending=None))
        return totals

    def _require_known_trials(self, connection: sa.Connection) -> None:
        unknown = sa.select(scores.c.case_id, scores.c.repeat).where(
            self._pending, ~sa.exists().where(_SAME_TRIAL)
        )
        if first := connection.execute(unknown.limit(1)).first():
            raise InputError(f"Run {self._run_id} has no repeat {first.repeat} of case {first.case_id!r}.")

    def _require_changed_cases_rescored(
        self, connection: sa.Connection, old: Sequence[CaseInfo], new: Sequence[CaseInfo]
    ) -> None:
        unchanged = {case for case, _ in {(c.id, c.digest) for c in old} & {(c.id, c.digest) for c in new}}
        left = sa.select(trials.c.case_id).where(
            trials.c.run == self._run, ~sa.exists().where(_SAME_TRIAL, self._pending)
        )
        with connection.scalars(left) as cases:
            stale = next((case for case in cases if case not in unchanged), None)
        if stale is not None:
            raise InputError(
                f"Case {stale!r} changed or was removed, but a trial of it in run {self._run_id} was not "
                "scored again. The run keeps its earlier scores."
            )


def _score_columns(trial: Trial) -> dict[str, Any]:
    return {
        "case_id": trial.result.case,
        "repeat": trial.result.repeat,
        "scorer": trial.scorer,
        "status": trial.result.status,
        "result": codec.encode_checked(trial.result),
        "body": codec.encode(trial.scores),
    }
