"""Store human labels, the random samples drawn for labelling, and each judge's calibration."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar

import sqlalchemy as sa

from seatrial.core.base import Record
from seatrial.core.calibration import JudgeCalibration, Label, Sample
from seatrial.store import codec
from seatrial.store.database import LABELS_TOPIC, Database, renew_stamp
from seatrial.store.schema import calibrations, label_samples, labels

T = TypeVar("T")


class JudgeRecord(Record, frozen=True):
    standing: JudgeCalibration
    models: tuple[str, ...] = ()
    """The panel and the screen."""


class JudgeHistory(JudgeRecord, frozen=True):
    samples: tuple[Sample, ...] = ()


def all_labels(db: Database) -> dict[str, Label]:
    """Return the team's labels by `Judgement.subject`."""
    with db.once() as connection:
        rows = connection.execute(sa.select(labels.c.subject, labels.c.body).filter_by(team=db.team))
        return {subject: codec.decode(body, Label) for subject, body in rows}


def save_labels(db: Database, given: Mapping[str, Label]) -> None:
    rows = [{"team": db.team, "subject": key, "body": codec.encode(given[key])} for key in sorted(given)]
    with _label_transaction(db) as connection:
        connection.execute(db.upsert(labels), rows)


def remove_labels(db: Database, subjects: Collection[str]) -> None:
    with _label_transaction(db) as connection:
        connection.execute(labels.delete().where(labels.c.team == db.team, labels.c.subject.in_(subjects)))


def draw_sizes(db: Database, run_id: str) -> tuple[int, ...]:
    """Return the size of each random sample drawn from a run. A larger sample contains the smaller."""
    return _get(db, label_samples, tuple[int, ...], run_id=run_id) or ()


def add_draw(db: Database, run_id: str, size: int) -> None:
    _put(db, label_samples, sorted({*draw_sizes(db, run_id), size}), run_id=run_id)


def history_of(db: Database, judge: str) -> JudgeHistory | None:
    return _get(db, calibrations, JudgeHistory, judge=judge)


def other_judges(db: Database, judge: str | None) -> list[JudgeRecord]:
    query = sa.select(calibrations.c.body).filter_by(team=db.team).where(calibrations.c.judge != judge)
    with db.once() as connection:
        return [codec.decode(body, JudgeRecord) for body in connection.scalars(query)]


def save_history(db: Database, judge: str, history: JudgeHistory) -> None:
    _put(db, calibrations, history, judge=judge)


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
        yield connection
        renew_stamp(db, connection, LABELS_TOPIC)
