"""What the store knows of a suite's cases: their earlier forms, and how old their goldens are."""

from collections.abc import Iterator, Mapping
from datetime import datetime

import sqlalchemy as sa
from msgspec.structs import replace

from seatrial.core.base import Json, Record, digest_bytes
from seatrial.core.case import CaseInfo
from seatrial.store import codec, runs, schema
from seatrial.store.database import Database
from seatrial.store.schema import case_revisions, golden_reviews, pruned_uses


class Revision(Record, frozen=True):
    """A case as it once stood."""

    number: int
    at: datetime
    by: str | None
    """None where it was found so in the file."""
    case: dict[str, Json] | None
    """None where it was removed."""
    note: str = ""

    @property
    def summary(self) -> str:
        if self.by is None:
            return "As found in the file"
        return f"{self.note or ('Saved' if self.case else 'Removed')}, by {self.by}"


class GoldenReview(Record, frozen=True, gc=False):
    golden: str
    at: datetime
    by: str


def revisions_of(db: Database, suite: str, case_id: str) -> list[Revision]:
    """The newest first."""
    query = sa.select(case_revisions.c.body).filter_by(team=db.team, suite=suite, case_id=case_id)
    with db.read() as connection:
        bodies = connection.scalars(query.order_by(case_revisions.c.number.desc()))
        return [codec.decode(body, Revision) for body in bodies]


def add_revision(db: Database, suite: str, case_id: str, revision: Revision) -> None:
    """Gives it the next number."""
    key = {"team": db.team, "suite": suite, "case_id": case_id}
    with db.lock(repr(key), wait=True), db.write() as connection:
        count = sa.select(sa.func.count()).select_from(case_revisions).filter_by(**key)
        number = connection.execute(count).scalar_one() + 1
        body = codec.encode(replace(revision, number=number))
        connection.execute(case_revisions.insert().values(number=number, body=body, **key))


def reviews_of(db: Database, suite: str) -> dict[str, GoldenReview]:
    """The last review of each case."""
    body = _reviews(db, suite)
    return codec.decode(codec.decompress(body), dict[str, GoldenReview]) if body else {}


def reviews_stamp(db: Database, suite: str) -> str:
    """Differs after any review."""
    return digest_bytes(_reviews(db, suite))


def _reviews(db: Database, suite: str) -> bytes:
    with db.read() as connection:
        return connection.scalar(sa.select(golden_reviews.c.body).filter_by(team=db.team, suite=suite)) or b""


def add_reviews(db: Database, suite: str, reviews: Mapping[str, GoldenReview]) -> None:
    with db.lock(repr((db.team, "reviews", suite)), wait=True):
        body = codec.compress(codec.encode(reviews_of(db, suite) | dict(reviews)))
        with db.write() as connection:
            connection.execute(db.upsert(golden_reviews), {"team": db.team, "suite": suite, "body": body})


def first_uses(db: Database, suite: str, before: datetime) -> tuple[tuple[str, datetime], ...]:
    """The digest of each list of cases that was run before then, with its first run's start. Oldest first."""
    uses = sa.union_all(
        sa.select(*schema.runs.c["case_list", "started_at"]).where(runs.visible(db, suite=suite)),
        sa.select(*pruned_uses.c["case_list", "started_at"]).filter_by(team=db.team, suite=suite),
    ).subquery()
    first = sa.func.min(uses.c.started_at)
    query = sa.select(uses.c.case_list, first).where(uses.c.started_at < before).group_by(uses.c.case_list)
    with db.read() as connection:
        return tuple((digest, at) for digest, at in connection.execute(query.order_by(first)))


def remember_uses(db: Database, connection: sa.Connection, going: sa.ColumnElement[bool]) -> None:
    """Call it before removing runs, or their goldens would look younger."""
    same_list = schema.runs.c["team", "suite", "case_list"]
    firsts = sa.select(*same_list, sa.func.min(schema.runs.c.started_at)).where(going).group_by(*same_list)
    insert = db.insert(pruned_uses).from_select(pruned_uses.c.keys(), firsts)
    start = insert.excluded.started_at
    connection.execute(
        insert.on_conflict_do_update(
            index_elements=pruned_uses.primary_key,
            set_={"started_at": start},
            where=start < pruned_uses.c.started_at,
        )
    )


def cases_used(db: Database, uses: tuple[tuple[str, datetime], ...]) -> Iterator[tuple[CaseInfo, datetime]]:
    for digest, at in uses:
        with db.read() as connection:
            cases = runs.load_cases(db, connection, digest)
        yield from ((case, at) for case in cases)
