"""Store the reviews of goldens and when they were first run. Pruning uses this without loading the editor."""

from collections.abc import Iterator, Mapping
from datetime import datetime

import sqlalchemy as sa

from seatrial.core.base import Record, digest_bytes
from seatrial.core.case import CaseInfo
from seatrial.store import codec, runs, schema
from seatrial.store.database import Database
from seatrial.store.schema import golden_reviews, pruned_uses


class GoldenReview(Record, frozen=True, gc=False):
    """The last review of a case. `golden` is the digest of the expectations that were reviewed."""

    golden: str
    at: datetime
    by: str


def reviews_of(db: Database, suite: str) -> dict[str, GoldenReview]:
    """Return the last review of each case."""
    body = _reviews(db, suite)
    return codec.decode(codec.decompress(body), dict[str, GoldenReview]) if body else {}


def reviews_stamp(db: Database, suite: str) -> str:
    """Return a digest that changes with every review."""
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
    """Return the digest and first run time of each case list that was run before `before`, oldest first."""
    uses = sa.union_all(
        sa.select(*schema.runs.c["case_list", "started_at"]).where(runs.visible(db, suite=suite)),
        sa.select(*pruned_uses.c["case_list", "started_at"]).filter_by(team=db.team, suite=suite),
    ).subquery()
    first = sa.func.min(uses.c.started_at)
    query = sa.select(uses.c.case_list, first).where(uses.c.started_at < before).group_by(uses.c.case_list)
    with db.read() as connection:
        return tuple((digest, at) for digest, at in connection.execute(query.order_by(first)))


def remember_uses(db: Database, connection: sa.Connection, going: sa.ColumnElement[bool]) -> None:
    """Save the first uses of runs that are about to be deleted, so that their goldens keep their age."""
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
    """Yield each case of these case lists, with the time of the list's first use."""
    for digest, at in uses:
        with db.read() as connection:
            cases = runs.load_cases(db, connection, digest)
        yield from ((case, at) for case in cases)
