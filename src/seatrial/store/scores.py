"""Later scores of stored trials. They are appended, and the newest is current."""

import os
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from msgspec.structs import replace

from seatrial.core.case import CaseInfo
from seatrial.core.errors import InputError
from seatrial.core.run import Run
from seatrial.core.score import Result, Trial
from seatrial.store import codec, runs
from seatrial.store.database import Database
from seatrial.store.schema import scores, trials
from seatrial.store.totals import Totals

_SAME_TRIAL = sa.and_(*(trials.c[name] == scores.c[name] for name in ("run", "case_id", "repeat")))


class Rescoring:
    """New scores that stay out of sight until `commit` makes them all current at once."""

    def __init__(self, db: Database, run_id: str) -> None:
        self._db = db
        self._run_id = run_id
        self._name = os.urandom(8).hex()
        with db.read() as connection:
            self._run: int = runs.row_of(db, connection, run_id).key
        self._mine = sa.and_(scores.c.run == self._run, scores.c.pending == self._name)

    def add(self, batch: Sequence[Trial]) -> None:
        shared = {"run": self._run, "pending": self._name, "scored_at": datetime.now(UTC)}
        rows = [shared | _columns(trial) for trial in batch]
        if rows:
            with self._db.write() as connection:
                connection.execute(scores.insert(), rows)

    def commit(self, cases: Sequence[CaseInfo] | None = None, suite_digest: str | None = None) -> None:
        with self._db.write() as connection:
            row = runs.row_of(self._db, connection, self._run_id, lock=True)
            self._refuse_strays(connection)
            # The recorded verdict rested on the old scores.
            run = replace(codec.decode(row.body, Run), verdict=None)
            changes = runs.columns(run)
            if cases is not None:
                self._refuse_mixture(connection, runs.load_cases(self._db, connection, row.case_list), cases)
                changes["case_list"] = runs.save_cases(self._db, connection, cases)
            if suite_digest is not None:
                changes["suite_digest"] = suite_digest
            totals = self._make_current(connection, run, codec.decode(row.totals, Totals))
            runs.update(connection, self._run, totals=codec.encode(totals), **changes)

    def discard(self) -> None:
        with self._db.write() as connection:
            connection.execute(scores.delete().where(self._mine))

    def _make_current(self, connection: sa.Connection, run: Run, totals: Totals) -> Totals:
        newest = sa.select(sa.func.max(scores.c.key)).where(self._mine)
        chosen = scores.c.key.in_(newest.group_by(scores.c.case_id, scores.c.repeat).correlate(None))
        pairs = sa.select(trials.c.result, scores.c.result).where(_SAME_TRIAL, chosen)
        for page in connection.execute(pairs).partitions(1000):
            totals = totals.plus(run, (codec.decode(old, Result) for old, _ in page), sign=-1)
            totals = totals.plus(run, (codec.decode(new, Result) for _, new in page))
        current = {"status": scores.c.status, "result": scores.c.result, "rescored": scores.c.key}
        connection.execute(trials.update().where(_SAME_TRIAL, chosen).values(current))
        connection.execute(scores.update().where(self._mine).values(pending=None))
        return totals

    def _refuse_strays(self, connection: sa.Connection) -> None:
        strays = sa.select(scores.c.case_id, scores.c.repeat).where(
            self._mine, ~sa.exists().where(_SAME_TRIAL)
        )
        if stray := connection.execute(strays.limit(1)).first():
            raise InputError(f"Run {self._run_id} has no repeat {stray.repeat} of case {stray.case_id!r}.")

    def _refuse_mixture(
        self, connection: sa.Connection, old: Sequence[CaseInfo], new: Sequence[CaseInfo]
    ) -> None:
        unchanged = {case for case, _ in {(c.id, c.digest) for c in old} & {(c.id, c.digest) for c in new}}
        left = sa.select(trials.c.case_id).where(
            trials.c.run == self._run, ~sa.exists().where(_SAME_TRIAL, self._mine)
        )
        with connection.scalars(left) as cases:
            stale = next((case for case in cases if case not in unchanged), None)
        if stale is not None:
            raise InputError(
                f"Case {stale!r} changed or was removed, but a trial of it in run {self._run_id} was not "
                "scored again. The run keeps its earlier scores."
            )


def _columns(trial: Trial) -> dict[str, Any]:
    return {
        "case_id": trial.result.case,
        "repeat": trial.result.repeat,
        "scorer": trial.scorer,
        "status": trial.result.status,
        "result": codec.encode_checked(trial.result),
        "body": codec.encode(trial.scores),
    }
