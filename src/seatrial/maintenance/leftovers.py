"""Sweep what killed processes left: half an import or a rescoring, and traces that no trial names.

Only this store's own runs are looked at. The files of any other may be another store's, and are left alone.
"""

from collections import defaultdict
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from seatrial.core.base import Record, batched
from seatrial.store.runs import visible
from seatrial.store.schema import runs, scores, trials
from seatrial.store.store import Store
from seatrial.store.trials import pack_folder, pack_path

GRACE = timedelta(days=1)
"""A trace is written before its row, so a new one that nothing names may be about to be named."""

CLAIMED_AT_ONCE = 200


class Swept(Record, frozen=True, omit_defaults=False):
    imports: int
    rescorings: int
    packs: int


def sweep(store: Store, *, dry_run: bool) -> Swept:
    return Swept(_imports(store, dry_run), _rescorings(store, dry_run), _packs(store, dry_run))


def _ids(store: Store, *conditions: sa.ColumnElement[bool]) -> list[str]:
    with store.db.read() as connection:
        return list(connection.scalars(sa.select(runs.c.id).where(runs.c.team == store.team, *conditions)))


def _imports(store: Store, dry_run: bool) -> int:
    count = 0
    for batch in batched(_ids(store, ~runs.c.visible), CLAIMED_AT_ONCE):
        with store.claim_free(batch) as free:
            # An import may have ended before it could be claimed.
            dead = _ids(store, ~runs.c.visible, runs.c.id.in_(free))
            count += len(dead)
            if not dry_run:
                store.erase_hidden(dead)
    return count


def _rescorings(store: Store, dry_run: bool) -> int:
    newest = sa.select(scores.c.run, scores.c.pending).where(scores.c.pending.is_not(None))
    stale = newest.group_by(scores.c.run, scores.c.pending).having(
        sa.func.max(scores.c.scored_at) < datetime.now(UTC) - GRACE
    )
    count = 0
    for batch in batched(_ids(store, runs.c.key.in_(stale.with_only_columns(scores.c.run))), CLAIMED_AT_ONCE):
        with store.claim_free(batch) as free, store.db.write() as connection:
            keys = sa.select(runs.c.key).where(runs.c.team == store.team, runs.c.id.in_(free))
            for run, name in connection.execute(stale.where(scores.c.run.in_(keys))).all():
                count += 1
                if not dry_run:
                    connection.execute(scores.delete().filter_by(run=run, pending=name))
    return count


def _packs(store: Store, dry_run: bool) -> int:
    old, settled = defaultdict(list), datetime.now(UTC) - GRACE
    for path, about in store.artifacts.files("traces"):
        if about["last_modified"] < settled:
            old[path.rpartition("/")[0]].append(path)

    def strays(run_ids: list[str]) -> dict[str, set[str]]:
        found = {id: set(old[pack_folder(id)]) for id in run_ids}
        named = sa.select(runs.c.id, trials.c.pack).join_from(runs, trials).where(runs.c.id.in_(run_ids))
        with store.db.read() as connection:
            for id, pack in connection.execute(named.where(runs.c.team == store.team).distinct()):
                found[id].discard(pack_path(id, pack))
        return {id: paths for id, paths in found.items() if paths}

    count = 0
    for batch in batched(
        (id for id in _ids(store, visible(store.db)) if pack_folder(id) in old), CLAIMED_AT_ONCE
    ):
        if suspects := list(strays(batch)):
            with store.claim_free(suspects) as free:
                paths = [path for each in strays(free).values() for path in each]
                count += len(paths)
                if not dry_run:
                    store.artifacts.delete(paths)
    return count
