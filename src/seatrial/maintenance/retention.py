"""Remove a team's old runs, except those that a verdict or a label needs, and clean up after kills.

A verdict is worked out afresh from a run and its baseline, so a run that stays keeps its baseline too. Where
each run was gated against the last, that would keep them all. So a run that stays only as another's baseline
is given a copy of its own baseline's results, which ends the chain.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple

import sqlalchemy as sa

from seatrial.authoring import golden_history
from seatrial.core.base import Record, batched
from seatrial.core.run import Run
from seatrial.history import cache
from seatrial.maintenance.transfer import pages
from seatrial.store import baselines, codec
from seatrial.store.database import Database
from seatrial.store.runs import NEWEST_FIRST, baseline_for_label, visible
from seatrial.store.schema import (
    baseline_labels,
    cached_replies,
    label_samples,
    labels,
    promotions,
    runs,
    scores,
    trials,
)
from seatrial.store.store import Store
from seatrial.store.trials import pack_folder, pack_path

DAYS = 365

KeepReason = Literal["baseline", "labelled", "gated_against", "in_use"]

_SUBJECT = re.compile(rb'"subject":"(\w+)"')
GRACE = timedelta(days=1)
"""How long unreferenced data is kept. A trace is written before its row, so a new one may soon have one."""
CLAIMED_AT_ONCE = 200


class Swept(Record, frozen=True, omit_defaults=False):
    imports: int
    rescorings: int
    packs: int


class Pruned(Record, frozen=True, omit_defaults=False):
    team: str
    dry_run: bool
    before: datetime
    removed: list[str]
    kept: dict[KeepReason, int]
    """How many runs were old enough to remove but were kept, by reason."""
    leftovers: Swept


class _ExpiredRun(NamedTuple):
    baseline: str | None
    """The baseline's id. None also if the run has a copy of its results."""
    judged: bool
    running: bool


def prune(store: Store, days: int = DAYS, *, dry_run: bool = False) -> Pruned:
    """Remove runs older than `days`, while others go on writing. An interruption leaves no partial run."""
    before = datetime.now(UTC) - timedelta(days)
    store.require_own_artifacts()
    with store.maintenance_lock():
        swept = sweep(store, dry_run=dry_run)
        pruning = _Pruning(store, before, dry_run)
        if not dry_run:
            for batch in batched(pruning.to_remove(), CLAIMED_AT_ONCE):
                pruning.remove(batch)
            _expire_caches(store.db, before)
    return Pruned(
        store.team, dry_run, before, pruning.to_remove(), dict(Counter(pruning.kept.values())), swept
    )


def _expire_caches(db: Database, before: datetime) -> None:
    cache.delete_expired(db)
    with db.write() as connection:
        connection.execute(
            cached_replies.delete().filter_by(team=db.team).where(cached_replies.c.made_at < before)
        )


class _Pruning:
    def __init__(self, store: Store, before: datetime, dry_run: bool) -> None:
        self._store, self._db, self._dry_run = store, store.db, dry_run
        self._old = self._old_runs(before)
        self._subjects = self._labelled_subjects()
        self.kept: dict[str, KeepReason] = {}
        with self._db.read() as connection:
            promoted = connection.scalars(self._promoted()).all()
            gatings = connection.execute(self._gatings()).all()
        self._keep([*promoted, *self._label_baselines(before)], "baseline")
        self._keep(self._labelled(self.to_remove(), self._subjects), "labelled")
        self._keep([id for id in self.to_remove() if self._old[id].running and self._is_active(id)], "in_use")
        self._keep(
            [baseline for id, baseline in gatings if id in self.kept or id not in self._old], "gated_against"
        )
        for id in [id for id, why in self.kept.items() if why == "gated_against"]:
            self._end_chain_at(id)
        self._keep_baselines()

    def to_remove(self) -> list[str]:
        """Return the runs to remove, newest first, so that a run goes before its baseline."""
        return [id for id in self._old if id not in self.kept]

    def remove(self, batch: list[str]) -> None:
        """Lock these runs, check again every reason to keep them, and delete the rest."""
        with self._store.claim_free(batch) as free:
            self._keep(set(batch) - set(free), "in_use")
            if any(self._old[id].judged for id in free):
                self._keep(self._labelled(free, self._labelled_subjects() - self._subjects), "labelled")
            with self._db.write() as connection:
                mine = runs.c.team == self._db.team
                statuses = sa.select(runs.c.id, runs.c.status).where(mine, runs.c.id.in_(free))
                found = connection.execute(statuses.with_for_update()).all()
                self._keep(
                    [id for id, now in found if now == "running" and not self._old[id].running], "in_use"
                )
                self._keep(connection.scalars(self._promoted().where(runs.c.id.in_(free))), "baseline")
                gated = connection.execute(self._gatings().where(runs.c.baseline.in_(free))).all()
                self._keep([baseline for id, baseline in gated if id not in self._old], "gated_against")
                self._keep_baselines()
                going = [id for id in free if id not in self.kept]
                golden_history.remember_uses(self._db, connection, mine & runs.c.id.in_(going))
                connection.execute(runs.update().where(mine, runs.c.id.in_(going)).values(visible=False))
                connection.execute(
                    label_samples.delete()
                    .filter_by(team=self._db.team)
                    .where(label_samples.c.run_id.in_(going))
                )
            self._store.erase_hidden(going)

    def _keep(self, ids: Iterable[str], why: KeepReason) -> None:
        self.kept |= {id: why for id in ids if id in self._old and id not in self.kept}

    def _keep_baselines(self) -> None:
        """Keep the baselines of the old runs that are kept, and their baselines in turn."""
        for id in list(self.kept):
            while (id := self._old[id].baseline or "") in self._old and id not in self.kept:
                self.kept[id] = "gated_against"

    def _end_chain_at(self, run_id: str) -> None:
        old = self._old[run_id]
        if old.baseline not in self._old or old.baseline in self.kept or old.running:
            return
        with self._store.claim_free([run_id]) as free:
            if free and not self._dry_run:
                run, baseline = self._store.find_run(run_id), self._store.results(old.baseline)
                self._store.update_run(baselines.with_copy(self._store.artifacts, run, baseline))
        if free:
            self._old[run_id] = old._replace(baseline=None)

    def _old_runs(self, before: datetime) -> dict[str, _ExpiredRun]:
        rescored = sa.exists().where(scores.c.run == runs.c.key).label("rescored")
        query = sa.select(runs.c.body, rescored).where(visible(self._db), runs.c.started_at < before)
        old = {}
        with self._db.read() as connection:
            for page in pages(connection, query.order_by(*NEWEST_FIRST)):
                for row in page:
                    run = codec.decode(row["body"], Run)
                    if (run.finished_at or run.started_at) < before:
                        baseline = None if baselines.COPY in run.settings else run.baseline
                        old[run.id] = _ExpiredRun(
                            baseline, bool(run.judge or row["rescored"]), run.status == "running"
                        )
        return old

    def _promoted(self) -> sa.Select[str]:
        return sa.select(runs.c.id).join_from(promotions, runs).where(promotions.c.team == self._db.team)

    def _gatings(self) -> sa.Select[str, str]:
        return sa.select(runs.c.id, runs.c.baseline).where(visible(self._db), runs.c.baseline.is_not(None))

    def _label_baselines(self, before: datetime) -> list[str]:
        """Return the run that `--baseline LABEL` would pick, for each label that has been used so."""
        gated = runs.alias()
        served = sa.exists().where(gated.c.team == runs.c.team, gated.c.baseline == runs.c.id)
        shown = sa.select(*runs.c["team", "suite", "agent", "label"]).where(
            visible(self._db), runs.c.started_at < before, runs.c.label.is_not(None), served
        )
        with self._db.read() as connection:
            lines = connection.execute(
                shown.union(baseline_labels.select().filter_by(team=self._db.team))
            ).all()
        if lines and not self._dry_run:
            with self._db.write() as connection:
                connection.execute(
                    self._db.insert(baseline_labels).on_conflict_do_nothing(),
                    [row._asdict() for row in lines],
                )
        with self._db.read() as connection:
            meant = (baseline_for_label(self._db, connection, *line[1:]) for line in lines)
            return [row.id for row in meant if row]

    def _labelled_subjects(self) -> set[bytes]:
        with self._db.read() as connection:
            subjects = connection.scalars(sa.select(labels.c.subject).filter_by(team=self._db.team))
            return {subject.encode() for subject in subjects}

    def _labelled(self, ids: Iterable[str], subjects: set[bytes]) -> list[str]:
        return [id for id in ids if subjects and self._old[id].judged and self._has_any(id, subjects)]

    def _has_any(self, run_id: str, subjects: set[bytes]) -> bool:
        """Search every scoring of a run for these subjects, since a label may be of one since replaced."""
        artifacts = self._store.artifacts
        packs = (codec.decompress(artifacts.read(path)) for path, _ in artifacts.files(pack_folder(run_id)))
        if any(subjects.intersection(_SUBJECT.findall(pack)) for pack in packs):
            return True
        later = sa.select(scores.c.body).join_from(scores, runs).filter_by(team=self._db.team, id=run_id)
        with self._db.read() as connection, connection.scalars(later) as bodies:
            return any(subjects.intersection(_SUBJECT.findall(body)) for body in bodies)

    def _is_active(self, run_id: str) -> bool:
        """Return whether a run has recent traces. Workers hold no lock, so only these show their work."""
        files = self._store.artifacts.files(pack_folder(run_id))
        return any(about["last_modified"] > datetime.now(UTC) - GRACE for _, about in files)


def sweep(store: Store, *, dry_run: bool) -> Swept:
    """Remove what killed processes left: partial imports and rescorings, and traces that no trial names.

    Files of runs that this store does not know may be another store's, and are left alone.
    """
    return Swept(
        _sweep_imports(store, dry_run), _sweep_rescorings(store, dry_run), _sweep_packs(store, dry_run)
    )


def _run_ids(store: Store, *conditions: sa.ColumnElement[bool]) -> list[str]:
    with store.db.read() as connection:
        return list(connection.scalars(sa.select(runs.c.id).where(runs.c.team == store.team, *conditions)))


def _sweep_imports(store: Store, dry_run: bool) -> int:
    count = 0
    for batch in batched(_run_ids(store, ~runs.c.visible), CLAIMED_AT_ONCE):
        with store.claim_free(batch) as free:
            # An import may have ended before it could be claimed.
            dead = _run_ids(store, ~runs.c.visible, runs.c.id.in_(free))
            count += len(dead)
            if not dry_run:
                store.erase_hidden(dead)
    return count


def _sweep_rescorings(store: Store, dry_run: bool) -> int:
    newest = sa.select(scores.c.run, scores.c.pending).where(scores.c.pending.is_not(None))
    stale = newest.group_by(scores.c.run, scores.c.pending).having(
        sa.func.max(scores.c.scored_at) < datetime.now(UTC) - GRACE
    )
    count = 0
    for batch in batched(
        _run_ids(store, runs.c.key.in_(stale.with_only_columns(scores.c.run))), CLAIMED_AT_ONCE
    ):
        with store.claim_free(batch) as free, store.db.write() as connection:
            keys = sa.select(runs.c.key).where(runs.c.team == store.team, runs.c.id.in_(free))
            for run, name in connection.execute(stale.where(scores.c.run.in_(keys))).all():
                count += 1
                if not dry_run:
                    connection.execute(scores.delete().filter_by(run=run, pending=name))
    return count


def _sweep_packs(store: Store, dry_run: bool) -> int:
    old, cutoff = defaultdict(list), datetime.now(UTC) - GRACE
    for path, about in store.artifacts.files("traces"):
        if about["last_modified"] < cutoff:
            old[path.rpartition("/")[0]].append(path)

    def orphans(run_ids: list[str]) -> dict[str, set[str]]:
        found = {id: set(old[pack_folder(id)]) for id in run_ids}
        named = sa.select(runs.c.id, trials.c.pack).join_from(runs, trials).where(runs.c.id.in_(run_ids))
        with store.db.read() as connection:
            for id, pack in connection.execute(named.where(runs.c.team == store.team).distinct()):
                found[id].discard(pack_path(id, pack))
        return {id: paths for id, paths in found.items() if paths}

    count = 0
    for batch in batched(
        (id for id in _run_ids(store, visible(store.db)) if pack_folder(id) in old), CLAIMED_AT_ONCE
    ):
        if suspects := list(orphans(batch)):
            with store.claim_free(suspects) as free:
                paths = [path for each in orphans(free).values() for path in each]
                count += len(paths)
                if not dry_run:
                    store.artifacts.delete(paths)
    return count
