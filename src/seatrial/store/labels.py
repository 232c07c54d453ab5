"""Store human labels, the random samples drawn for labelling, and each judge's calibration."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from typing import TypeVar

import sqlalchemy as sa

from seatrial.core.base import Record, batched
from seatrial.core.calibration import JudgeCalibration, Label, Sample
from seatrial.store import codec
from seatrial.store.database import LABELS_TOPIC, Database, new_stamp, renew_stamp
from seatrial.store.schema import calibrations, label_samples, labels, pending_labels

T = TypeVar("T")
LONGEST_NAME = 200
_STEPS_KEPT = 20
_LEARNT = " learnt"


class JudgeRecord(Record, frozen=True):
    standing: JudgeCalibration
    models: tuple[str, ...] = ()
    """The panel and the screen."""


class JudgeHistory(JudgeRecord, frozen=True):
    samples: tuple[Sample, ...] = ()
    by_question: bool = False
    """False if Seatrial 0.1 wrote it, which did not keep each label's question."""


class LabelHistory(Record, frozen=True):
    """One person's labels of one answer."""

    at: datetime
    """When it last changed. An undo names it, so that one sent twice takes back only one change."""
    steps: tuple[Label | None, ...]
    """Oldest first. None is a withdrawal."""

    @property
    def label(self) -> Label | None:
        return self.steps[-1] if self.steps else None

    @property
    def before(self) -> Label | None:
        """What an undo would give back."""
        return self.steps[-2] if self.steps[1:] else None

    def then(self, label: Label | None) -> "LabelHistory":
        return LabelHistory(datetime.now(UTC), (*self.steps[-_STEPS_KEPT:], label))


Whose = tuple[str, str]
"""A `Judgement.subject`, and a person's name."""
Change = Callable[[LabelHistory], LabelHistory]


def all_labels(db: Database) -> dict[str, list[Label]]:
    """Return each person's label, by `Judgement.subject`."""
    query = sa.select(labels.c.subject, labels.c.body).filter_by(team=db.team)
    found: dict[str, list[Label]] = {}
    with db.once() as connection:
        for subject, body in connection.execute(query.order_by(*labels.primary_key)).all():
            if label := _decoded(body).label:
                found.setdefault(subject, []).append(label)
    return found


def histories_of(db: Database, subject: str) -> dict[str, LabelHistory]:
    """Return what each person has done to one answer, withdrawals too."""
    query = sa.select(labels.c.person, labels.c.body).filter_by(team=db.team, subject=subject)
    with db.once() as connection:
        return {person: _decoded(body) for person, body in connection.execute(query)}


def save_labels(db: Database, given: Sequence[tuple[str, Label]], run_id: str | None = None) -> None:
    """Store each subject's label as its giver's own. Giving the same score and comment again changes nothing."""

    def change(label: Label, history: LabelHistory) -> LabelHistory:
        held = history.label
        is_same = held and (held.score, held.comment) == (label.score, label.comment)
        return history if is_same else history.then(label)

    _change(db, {(subject, label.by): partial(change, label) for subject, label in given}, run_id)


def withdraw_label(db: Database, whose: Whose, run_id: str) -> None:
    _change(db, {whose: lambda history: history.then(None) if history.label else history}, run_id)


def undo_label(db: Database, whose: Whose, run_id: str, changed_at: datetime | None) -> None:
    """Take back the last change. With `changed_at`, do so only if it is the change that was made then."""

    def change(history: LabelHistory) -> LabelHistory:
        is_meant = history.steps and changed_at in (None, history.at)
        return LabelHistory(datetime.now(UTC), history.steps[:-1]) if is_meant else history

    _change(db, {whose: change}, run_id)


def _change(db: Database, changes: Mapping[Whose, Change], run_id: str | None) -> None:
    with _label_transaction(db) as connection:
        held: dict[Whose, LabelHistory] = {}
        for subjects in batched({subject for subject, _ in changes}, 500):
            query = sa.select(labels).filter_by(team=db.team).where(labels.c.subject.in_(subjects))
            held |= {(row.subject, row.person): _decoded(row.body) for row in connection.execute(query)}
        rows = []
        for (subject, by), change in changes.items():
            person = by[:LONGEST_NAME]
            before = held.get((subject, person)) or LabelHistory(datetime.now(UTC), ())
            if (after := change(before)) is not before:
                rows.append(
                    {"team": db.team, "subject": subject, "person": person, "body": codec.encode(after)}
                )
        if rows:
            connection.execute(db.upsert(labels), rows)
        if run_id:
            values = {"team": db.team, "run_id": run_id, "stamp": new_stamp()}
            connection.execute(db.upsert(pending_labels), values)


def _decoded(body: bytes) -> LabelHistory:
    if body.startswith(b'{"score"'):  # Seatrial 0.1 stored the bare label.
        label = codec.decode(body, Label)
        return LabelHistory(label.at, (label,))
    return codec.decode(body, LabelHistory)


def pending_runs(db: Database, *, unlearnt: bool = False) -> dict[str, str]:
    """Return the runs that were labelled since their verdict was recorded, each with its last label's stamp.

    `unlearnt` leaves out those on which the judge has been calibrated since.
    """
    query = sa.select(pending_labels.c.run_id, pending_labels.c.stamp).filter_by(team=db.team)
    with db.once() as connection:
        rows = connection.execute(query).all()
    return {
        id: stamp.removesuffix(_LEARNT) for id, stamp in rows if not (unlearnt and stamp.endswith(_LEARNT))
    }


def mark_learnt(db: Database, run_id: str, stamp: str) -> None:
    row = pending_labels.update().filter_by(team=db.team, run_id=run_id, stamp=stamp)
    with db.write() as connection:
        connection.execute(row.values(stamp=stamp + _LEARNT))


def teams_with_pending_runs(db: Database) -> list[str]:
    with db.once() as connection:
        return list(connection.scalars(sa.select(pending_labels.c.team).distinct()))


def clear_pending(db: Database, run_id: str, stamp: str) -> None:
    """A label that came after `stamp` leaves the run pending."""
    row = pending_labels.delete().filter_by(team=db.team, run_id=run_id)
    with db.write() as connection:
        connection.execute(row.where(pending_labels.c.stamp.in_([stamp, stamp + _LEARNT])))


def draw_sizes(db: Database, run_id: str) -> tuple[int, ...]:
    """Return the size of each random sample drawn from a run. A larger sample contains the smaller."""
    return _get(db, label_samples, tuple[int, ...], run_id=run_id) or ()


def add_draw(db: Database, run_id: str, size: int) -> None:
    _change_draws(db, run_id, lambda sizes: {*sizes, size})


def cancel_draws(db: Database, run_id: str, larger_than: int) -> None:
    _change_draws(db, run_id, lambda sizes: {size for size in sizes if size <= larger_than})


def _change_draws(db: Database, run_id: str, change: Callable[[tuple[int, ...]], set[int]]) -> None:
    with db.lock(repr((db.team, "draws", run_id)), wait=True):
        _put(db, label_samples, sorted(change(draw_sizes(db, run_id))), run_id=run_id)


def history_of(db: Database, judge: str) -> JudgeHistory | None:
    return _get(db, calibrations, JudgeHistory, judge=judge)


def other_judges(db: Database, judge: str | None) -> list[JudgeRecord]:
    query = sa.select(calibrations.c.body).filter_by(team=db.team).where(calibrations.c.judge != judge)
    with db.once() as connection:
        return [codec.decode(body, JudgeRecord) for body in connection.scalars(query)]


def save_history(db: Database, judge: str, history: JudgeHistory) -> None:
    _put(db, calibrations, history, judge=judge)


def replace_history(db: Database, judge: str, old: JudgeHistory, new: JudgeHistory) -> None:
    """Save `new`, unless another process has already replaced `old`."""
    query = sa.select(calibrations.c.body).filter_by(team=db.team, judge=judge)
    with _label_transaction(db) as connection:
        if codec.decode(connection.execute(query).scalar_one(), JudgeHistory) == old:
            connection.execute(
                db.upsert(calibrations), {"team": db.team, "judge": judge, "body": codec.encode(new)}
            )


def _get(db: Database, table: sa.Table, kind: type[T], **key: str) -> T | None:
    with db.once() as connection:
        body = connection.scalar(sa.select(table.c.body).filter_by(team=db.team, **key))
    return None if body is None else codec.decode(body, kind)


def _put(db: Database, table: sa.Table, value: object, **key: str) -> None:
    with _label_transaction(db) as connection:
        connection.execute(db.upsert(table), {"team": db.team, "body": codec.encode(value), **key})


@contextmanager
def _label_transaction(db: Database) -> Iterator[sa.Connection]:
    with db.write() as connection:
        # This comes first, so that on PostgreSQL the row's lock makes a team's changes take turns.
        renew_stamp(db, connection, LABELS_TOPIC)
        yield connection
