"""Open a store, and read and write one team's runs, trials and scores."""

import os
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import compress
from pathlib import Path
from typing import Any, Self

from msgspec.structs import replace

from seatrial.core.base import Json, batched
from seatrial.core.case import Case, CaseInfo
from seatrial.core.errors import Conflict, InputError, PlatformError
from seatrial.core.judge import Judge
from seatrial.core.run import DEFAULT_TEAM, Run, RunResults, RunStatus
from seatrial.core.score import Result, Status, Trial
from seatrial.core.suite import Suite
from seatrial.store import baselines, codec, runs, schema
from seatrial.store.artifacts import (
    USERS,
    Artifacts,
    load_case,
    load_judge,
    load_suite,
    path_part,
    save_suite,
    suite_path,
)
from seatrial.store.database import Database, ensure_schema
from seatrial.store.location import Location, locate, locate_other
from seatrial.store.runs import ListedRun, RunPosition, Totals
from seatrial.store.trials import Rescoring, TrialRow, Trials, pack_folder, stream_results

_IMPORT_BATCH = 500


def open_store(
    location: str | Path | None = None, *, artifacts: str | Path | None = None, team: str | None = None
) -> "Store":
    """Open a store, creating it if necessary.

    The arguments default to SEATRIAL_STORE, SEATRIAL_ARTIFACTS and SEATRIAL_TEAM.
    """
    found = locate(location, artifacts)
    store = Store(found, Database(found.database, team or os.environ.get("SEATRIAL_TEAM") or DEFAULT_TEAM))
    try:
        ensure_schema(store.db)
    except BaseException:
        store.close()
        raise
    return store


def open_other(location: str, artifacts: str | None = None) -> "Store":
    """Open a second, existing store, ignoring the environment variables."""
    found = locate_other(location, artifacts)
    return open_store(location, artifacts=found.artifacts, team=DEFAULT_TEAM)


class Store:
    """One team's runs and trials. Threads may share it; each process must open its own."""

    def __init__(self, location: Location, db: Database) -> None:
        self.team = db.team
        self.location = location
        self.paths = location.paths
        """The store's local folders, which agents must not see."""
        self.db = db
        self.artifacts = Artifacts(location.artifacts, db.team)
        self._trials = Trials(self.db, self.artifacts)
        self._teams = {self.team: self}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.db.engine.dispose()

    def of_team(self, team: str) -> "Store":
        """Return this store scoped to another team. Closing either closes both."""
        if team not in self._teams:  # Kept, since each has its own connections to S3.
            self._teams[team] = Store(self.location, self.db.of_team(team))
        return self._teams[team]

    def create_run(self, run: Run, cases: Sequence[CaseInfo], suite: Suite | None) -> None:
        self.mark_artifacts()
        runs.insert(
            self.db, replace(run, team=self.team), cases, save_suite(self.artifacts, suite), visible=True
        )

    def update_run(self, run: Run) -> None:
        with self.db.write() as connection:
            key = runs.row_of(self.db, connection, run.id).key
            runs.update(connection, key, **runs.columns(replace(run, team=self.team)))

    def end_run(self, run: Run) -> None:
        """Like `update_run`, once the run's files are on disk, so that a power cut cannot lose what has ended."""
        self._flush_files(run.id)
        with self.db.write_to_disk() as connection:
            key = runs.row_of(self.db, connection, run.id).key
            runs.update(connection, key, **runs.columns(replace(run, team=self.team)))

    def _flush_files(self, run_id: str) -> None:
        if isinstance(self.artifacts.location, Path):
            paths = [path for path, _ in self.artifacts.files(pack_folder(run_id))]
            digest = self._row(run_id).suite_digest
            self.artifacts.flush([*paths, suite_path(digest)] if digest else paths)

    def mark_artifacts(self) -> None:
        """Leave this store's name with its files, if they are kept where another store's could be."""
        if mark := self._mark():
            self.artifacts.write(mark, self.db.name.encode(errors="replace"))

    def require_own_artifacts(self) -> None:
        """Raise `InputError` if another store keeps traces in the same place. A copy of a database has its runs."""
        if mark := self._mark():
            for path in sorted({path for path, _ in self.artifacts.files(USERS)} - {mark}):
                other = self.artifacts.read(path).decode(errors="replace")
                raise InputError(
                    f"Another store, {other!r}, also keeps traces in {self.location.artifacts}, and may need those "
                    "that would be deleted. Give each store a place of its own. If that store is gone, or has "
                    f"moved and is now this one, delete {self.artifacts.place_of(path)}."
                )

    def _mark(self) -> str | None:
        place, file = self.location.artifacts, self.db.file
        is_beside = file and isinstance(place, Path) and place.parent == file.parent
        return None if is_beside else f"{USERS}/{path_part(self.db.identity())}"

    def add_trials(self, run_id: str, trials: Sequence[Trial]) -> int:
        """Commit trials in one transaction, and return how many were new. Duplicates are ignored."""
        return self._trials.add(run_id, trials)

    def import_run(
        self, run: Run, cases: Sequence[CaseInfo], trials: Iterable[Trial], suite: Suite | None = None
    ) -> None:
        """Store a whole run or nothing, also if `trials` raises part of the way through."""
        self.mark_artifacts()
        with self.claim(run.id):
            runs.insert(
                self.db,
                replace(run, team=self.team),
                cases,
                save_suite(self.artifacts, suite),
                visible=False,
            )
            try:
                for batch in batched(trials, _IMPORT_BATCH):
                    self.add_trials(run.id, batch)
            except BaseException:
                with suppress(PlatformError):
                    self.erase_hidden([run.id])
                raise
            with self.db.write() as connection:
                runs.update(connection, runs.row_of(self.db, connection, run.id).key, visible=True)

    def erase_hidden(self, run_ids: Sequence[str]) -> None:
        """Delete hidden runs. Files go first, so that the row still leads to whatever a kill leaves."""
        self.artifacts.delete_under(*map(pack_folder, run_ids), *map(baselines.copies_folder, run_ids))
        with self.db.write() as connection:
            hidden = schema.runs.delete().filter_by(team=self.team, visible=False)
            connection.execute(hidden.where(schema.runs.c.id.in_(run_ids)))

    @contextmanager
    def rescoring(
        self, run_id: str, cases: Sequence[CaseInfo] | None = None, suite: Suite | None = None
    ) -> Iterator[Callable[[Sequence[Trial]], None]]:
        """Yield a function that takes batches of new scores. They take effect together as the block ends.

        The run's verdict is cleared, and the traces of the trials given are ignored.
        `cases` and `suite` replace the run's own in the same step. A trial may keep its old scores only
        if the digest of its case is unchanged.
        """
        rescoring = Rescoring(self.db, run_id)
        try:
            yield rescoring.add
            rescoring.commit(cases, save_suite(self.artifacts, suite))
        except BaseException:
            with suppress(PlatformError):
                rescoring.discard()
            raise

    @contextmanager
    def claim(self, run_id: str) -> Iterator[None]:
        """Lock a run, or raise `Conflict`. The lock is released if the process dies."""
        with self.claim_free([run_id]) as won:
            if not won:
                raise Conflict(f"Another process is working on run {run_id}. Wait for it, or stop it.")
            yield

    @contextmanager
    def claim_free(self, run_ids: Sequence[str]) -> Iterator[list[str]]:
        """Lock those runs that no other process has locked, and yield their ids."""
        with self.db.locks([repr((self.team, id)) for id in run_ids], wait=False) as won:
            yield list(compress(run_ids, won))

    def maintenance_lock(self) -> AbstractContextManager[bool]:
        """Serialize copies, backups and pruning, so that none deletes a file that another needs."""
        return self.db.lock("upkeep", wait=True)

    def find_run(
        self,
        reference: str,
        *,
        suite: str | None = None,
        agent: str | None = None,
        whole: bool = False,
        as_baseline: bool = False,
    ) -> Run:
        """Return the run with this id, else the newest with this label, else the one with this id prefix.

        `suite` and `agent` narrow the search for a label. With `whole`, a label skips partial and unfinished
        runs. `as_baseline` skips those too, and prefers runs that were not blocked or sent to review against
        a baseline of their own.
        """
        return runs.find(self.db, reference, suite, agent, whole=whole, as_baseline=as_baseline)

    def list_runs(
        self,
        *,
        suite: str | None = None,
        agent: str | None = None,
        label: str | None = None,
        status: RunStatus | None = None,
        verdict: str | None = None,
        whole: bool = False,
        before: str | None = None,
        limit: int = 50,
    ) -> list[ListedRun]:
        """Return a page of runs with their totals, newest first.

        `whole` skips partial and unfinished runs. For the next page, pass this page's last id as `before`.
        """
        where = runs.visible(self.db, suite=suite, agent=agent, label=label, status=status, verdict=verdict)
        return runs.page(self.db, where & runs.WHOLE if whole else where, before=before, limit=limit)

    def totals(self, run_id: str) -> Totals:
        return codec.decode(self._row(run_id).totals, Totals)

    def position_of(self, run_id: str) -> RunPosition:
        """Return how far a run has got, for callers that poll it."""
        row = self._row(run_id)
        return RunPosition(row.stamp, row.next_position, row.status != "running")

    def finished_trials(self, run_id: str) -> set[tuple[str, int]]:
        """Return the case id and repeat of each stored trial."""
        return self._trials.keys(run_id)

    def results(self, run_id: str) -> RunResults:
        """Return the run, its cases and every result, without traces, in order of case and repeat."""
        return next(self.results_of([run_id]))

    def results_of(self, run_ids: Sequence[str]) -> Iterator[RunResults]:
        """Yield the `results` of each run in turn, using far fewer queries."""
        return stream_results(self.db, run_ids)

    def cases_of(self, run_id: str) -> tuple[CaseInfo, ...]:
        """Return the id, digest and tags of each case of a run."""
        with self.db.read() as connection:
            return runs.load_cases(self.db, connection, runs.row_of(self.db, connection, run_id).case_list)

    def trials(
        self,
        run_id: str,
        case: str | None = None,
        status: Status | None = None,
        *,
        among: Container[str] | None = None,
    ) -> Iterator[Trial]:
        """Stream whole trials in the order of their commits, or one case's in the order of its repeats."""
        return self._trials.stream(run_id, case, status, among)

    def judged_trials(self, run_id: str) -> Iterator[Trial]:
        """Stream the trials of the cases that have a judge."""
        return self._trials.stream(
            run_id, None, None, {case.id for case in self.cases_of(run_id) if case.judge}
        )

    def trial(self, run_id: str, case: str, repeat: int = 0) -> Trial:
        """Return one trial, with its trace."""
        return self._trials.one(run_id, case, repeat)

    def trial_page(
        self,
        run_id: str,
        *,
        case: str | None = None,
        status: Status | None = None,
        after: int = 0,
        limit: int = 50,
        numbers: Sequence[int] = (),
    ) -> list[TrialRow]:
        """Return a page of trials in commit order, without traces. `after` is the last number seen.

        `numbers`, if any, are the only trials wanted.
        """
        return self._trials.page(run_id, case, status, after, limit, numbers)

    def outputs(
        self, run_id: str, case: str | None = None, status: Status | None = None
    ) -> Iterator[tuple[Result, Json]]:
        """Stream each trial's result and answer. A trace is read only for an answer too long for its row."""
        return self._trials.outputs(run_id, case, status)

    def suite_of(self, run_id: str) -> Suite | None:
        """Return the suite as the run was scored, or None for results made elsewhere."""
        digest = self._row(run_id).suite_digest
        return load_suite(self.artifacts, digest) if digest else None

    def case_of(self, run_id: str, case_id: str) -> Case | None:
        """Return one case of the run's suite, without decoding the others."""
        digest = self._row(run_id).suite_digest
        return load_case(self.artifacts, digest, case_id) if digest else None

    def judge_of(self, run_id: str) -> Judge | None:
        """Return the judge of the run's suite, without decoding the cases."""
        digest = self._row(run_id).suite_digest
        return load_judge(self.artifacts, digest) if digest else None

    def _row(self, run_id: str) -> Any:
        with self.db.once() as connection:
            return runs.row_of(self.db, connection, run_id)
