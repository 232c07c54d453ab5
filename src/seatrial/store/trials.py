"""Trials: a row each for the result, and one pack of traces for each commit."""

import os
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import sqlalchemy as sa
from msgspec.structs import replace

from seatrial.core.base import Json, Record, as_text
from seatrial.core.held_out import PREFIX, redacted
from seatrial.core.run import Run
from seatrial.core.score import Result, Score, Status, Trial
from seatrial.store import codec, runs
from seatrial.store.artifacts import COMPRESSED, Artifacts, path_part
from seatrial.store.database import Database, matching
from seatrial.store.errors import NotFound
from seatrial.store.schema import escape, scores, trials
from seatrial.store.totals import Totals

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
        self, run_id: str, case: str | None, status: Status | None, after: int, limit: int
    ) -> list[TrialRow]:
        # Adding 0 keeps SQLite from walking the whole run in order to find one case.
        order = trials.c.position if case is None else trials.c.position + 0
        query = sa.select(*trials.c["position", "result", "short_output"]).order_by(order).limit(limit)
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
        """A page a transaction, so that a slow reader holds nothing open."""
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
    """Keeps the last pack, since trials stream in the order in which they were packed."""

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
        """With its newest scores."""
        trial = self.trial(row.pack, row.line)
        if row.rescored is None:
            return trial
        newest = codec.decode(row.body, tuple[Score, ...])
        return replace(trial, result=codec.decode(row.result, Result), scores=newest, scorer=row.scorer)
