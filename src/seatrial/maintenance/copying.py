"""Merge one store into another. The schema drives the copy, so a new table is not forgotten."""

from collections.abc import Callable, Collection
from functools import cache
from typing import Any

import sqlalchemy as sa
from msgspec.structs import replace

from seatrial.core.run import DEFAULT_TEAM, Run
from seatrial.maintenance.backup import require_finished
from seatrial.maintenance.transfer import Row, Transfer, copy_files, pages, require_apart, teams
from seatrial.store import codec, schema
from seatrial.store.database import renew_stamp
from seatrial.store.runs import row_of, visible
from seatrial.store.schema import promotions, quarantine, runs, scores, spend, trials
from seatrial.store.store import Store

_OWN_RULES = (runs, promotions, quarantine, spend)
_COPIED = "-copied"


def copy_store(source: Store, target: Store) -> Transfer:
    """Copy `source` into `target`. Its default team becomes the target's team; others keep their names.

    Nothing that was made or changed in the target is replaced, so it is safe to repeat or to cut short.
    """
    require_apart(source, target)
    require_finished(source)
    report = Transfer()
    with target.maintenance_lock(), source.maintenance_lock(), source.db.read() as source_connection:
        for team in teams(source_connection):
            into = target if team == DEFAULT_TEAM else target.of_team(team)
            copy_files(source.of_team(team), source_connection, into, report)
            _TeamCopy(source.of_team(team), source_connection, into, report).everything()
    return report


def copied_tables() -> tuple[list[sa.Table], list[sa.Table]]:
    """Return the tables whose rows belong to a team, and those whose rows belong to a run."""
    of_team, of_run = [], []
    for table in schema.metadata.sorted_tables:
        if table in _OWN_RULES or not table.info.get("copied", True):
            continue
        if "run" in table.c and table.c.run.references(runs.c.key):
            of_run.append(table)
        else:
            assert "team" in table.primary_key.columns, f"Key {table.name} by team, or mark it NOT_COPIED."
            of_team.append(table)
    # A trial names its newest scores.
    return of_team, sorted(of_run, key=lambda table: table is not scores)


class _TeamCopy:
    """Copies one team's rows."""

    def __init__(
        self, source: Store, source_connection: sa.Connection, target: Store, report: Transfer
    ) -> None:
        self._source, self._source_connection, self._db, self._report = (
            source.db,
            source_connection,
            target.db,
            report,
        )
        self._of_team, self._of_run = copied_tables()
        self._label_for = cache(self._new_label)

    def everything(self) -> None:
        for table in self._of_team:
            self._add_missing(table)
        self._raise_spend()
        for page in pages(
            self._source_connection, runs.select().where(visible(self._source)).order_by(runs.c.key)
        ):
            for run in page:
                with self._db.write() as connection:
                    self._copy_run(connection, run)
        self._copy_gates()

    def _read(self, table: sa.Table, **equal: str) -> Any:
        for page in pages(self._source_connection, table.select().filter_by(team=self._source.team, **equal)):
            yield [row | {"team": self._db.team} for row in page]

    def _add_missing(self, table: sa.Table, **equal: str) -> None:
        """Copy the rows that the target lacks, skipping any series on which the two stores disagree."""
        names = table.primary_key.columns.keys()
        key_of = _values_of(names)
        whole_of = _values_of(names[:-1]) if table.info.get("series") else key_of
        with self._db.write() as connection:
            new, disputed = set(), set()
            for page in self._read(table, **equal):
                same_keys = table.select().where(sa.tuple_(*table.primary_key).in_(list(map(key_of, page))))
                held = {key_of(row): row for rows in pages(connection, same_keys) for row in rows}
                new |= {key_of(row) for row in page} - held.keys()
                disputed |= {whole_of(row) for row in page if held.get(key_of(row), row) != row}
            for page in self._read(table, **equal):
                if rows := [row for row in page if key_of(row) in new and whole_of(row) not in disputed]:
                    connection.execute(self._db.insert(table).on_conflict_do_nothing(), rows)
                    self._report.count(table, len(rows))
            if new:
                for topic in self._source_connection.scalars(
                    sa.select(schema.stamps.c.topic).filter_by(team=self._source.team)
                ):
                    renew_stamp(self._db, connection, topic)
        if not table.info.get("interchangeable"):
            self._report.notes += [
                f"Kept this store's own entry in {table.name} for {' / '.join(key[1:])}, which differs."
                for key in sorted(disputed)
            ]

    def _raise_spend(self) -> None:
        """Raise spending to the source's amount, not by it, so that a second copy adds nothing."""
        insert = self._db.insert(spend)
        higher = insert.on_conflict_do_update(
            index_elements=spend.primary_key,
            set_={"usd": insert.excluded.usd},
            where=spend.c.usd < insert.excluded.usd,
        )
        for page in self._read(spend):
            with self._db.write() as connection:
                connection.execute(higher, page)

    def _copy_run(self, connection: sa.Connection, run: Row) -> None:
        """Copy a run that is new, or was resumed or rescored since the last copy."""
        same = runs.select().filter_by(team=self._db.team, id=run["id"]).with_for_update()
        held = connection.execute(same).first()
        if held and held.visible and held.copied_stamp == run["stamp"]:
            return
        if held and held.visible and not self._can_overwrite(connection, run, held):
            self._report.notes.append(f"Kept this store's own run {run['id']}, which differs.")
            return
        label = held.label if held else self._label_for(run["suite"], run["agent"], run["label"])
        body = codec.encode(replace(codec.decode(run["body"], Run), team=self._db.team, label=label))
        values = run | {"team": self._db.team, "label": label, "body": body}
        values |= {"copied_stamp": run["stamp"], "exported": False}
        del values["key"]
        if held:
            connection.execute(runs.update().filter_by(key=held.key), values)
            for table in self._of_run:
                connection.execute(table.delete().filter_by(run=held.key))
        key = (
            held.key if held else connection.execute(runs.insert().returning(runs.c.key), values).scalar_one()
        )
        self._report.runs += 1
        self._copy_rows_of_run(connection, run["key"], key)

    def _new_label(self, suite: str, agent: str, label: str | None) -> str | None:
        """Rename a label that the target uses, or `--baseline main` could come to mean one person's run."""
        if not (label and self._is_shared(suite=suite, agent=agent, label=label)):
            return label
        self._report.notes.append(
            f"Runs of suite {suite!r} labelled {label!r} are now {label + _COPIED!r}, as this store has others."
        )
        return label + _COPIED

    def _is_shared(self, **equal: str) -> bool:
        """Return whether the target has matching runs that the source lacks."""
        ids = sa.select(runs.c.id)
        own = set(self._source_connection.scalars(ids.where(visible(self._source, **equal))))
        with self._db.read() as connection:
            return not own.issuperset(
                connection.scalars(ids.where(visible(self._db, **equal)).limit(len(own) + 1))
            )

    def _can_overwrite(self, connection: sa.Connection, run: Row, held: Any) -> bool:
        """Return whether the target's copy is unchanged, and the source has all its trials and scores."""
        count = sa.select(sa.func.count()).where(
            scores.c.pending.is_(None), scores.c.run == sa.bindparam("key")
        )
        return bool(
            held.stamp == held.copied_stamp
            and run["next_position"] >= held.next_position
            and self._source_connection.execute(count, run).scalar_one()
            >= connection.execute(count, {"key": held.key}).scalar_one()
        )

    def _copy_rows_of_run(self, connection: sa.Connection, source_key: int, key: int) -> None:
        score_keys: dict[int, int] = {}
        for table in self._of_run:
            query = table.select().filter_by(run=source_key).order_by(*table.primary_key)
            for page in pages(
                self._source_connection, query.filter_by(pending=None) if table is scores else query
            ):
                old_keys = [row.pop("key", None) for row in page]
                for row in page:
                    row["run"] = key
                    if table is trials and row["rescored"]:
                        row["rescored"] = score_keys[row["rescored"]]
                if table is scores:
                    insert = scores.insert().returning(scores.c.key, sort_by_parameter_order=True)
                    score_keys.update(zip(old_keys, connection.scalars(insert, page), strict=True))
                else:
                    connection.execute(table.insert(), page)
                self._report.count(table, len(page))

    def _copy_gates(self) -> None:
        """Copy baselines and quarantines, except where they would move the gate of a suite that others run."""
        gates = (
            sa.select(*table.c["suite", "agent"]).filter_by(team=self._source.team)
            for table in (promotions, quarantine)
        )
        for suite, agent in sorted(self._source_connection.execute(sa.union(*gates))):
            if self._is_shared(suite=suite, agent=agent):
                self._report.notes.append(
                    f"Left the baseline and quarantine of suite {suite!r}, agent {agent!r}, as they were, "
                    "since this store has other runs of it."
                )
            else:
                self._add_missing(quarantine, suite=suite, agent=agent)
                self._add_promotions(suite, agent)

    def _add_promotions(self, suite: str, agent: str) -> None:
        owner = {"team": self._db.team, "suite": suite, "agent": agent}
        theirs = promotions.select().filter_by(**owner | {"team": self._source.team}).join(runs)
        made = theirs.with_only_columns(promotions.c.promoted_at, runs.c.id).order_by(promotions.c.key)
        with self._db.write() as connection:
            last = connection.scalar(sa.select(sa.func.max(promotions.c.promoted_at)).filter_by(**owner))
            for at, id in self._source_connection.execute(made):
                if last is None or at > last:
                    run = row_of(self._db, connection, id).key
                    connection.execute(promotions.insert().values(run=run, promoted_at=at, **owner))
                    self._report.other_rows += 1


def _values_of(names: Collection[str]) -> Callable[[Row], tuple[Any, ...]]:
    return lambda row: tuple(row[name] for name in names)
