"""Goldens that nobody has looked at for too long."""

from collections.abc import Collection, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from weakref import WeakKeyDictionary

import sqlalchemy as sa

from seatrial.authoring.editor.editable import EditableSuite
from seatrial.authoring.editor.editing import written_case
from seatrial.core.base import Record, digest_bytes
from seatrial.core.case import CaseInfo
from seatrial.core.held_out import is_held_out
from seatrial.files.documents import paused_gc
from seatrial.store import codec, runs, schema
from seatrial.store.database import Database
from seatrial.store.schema import golden_reviews, pruned_uses
from seatrial.store.store import Store

REVIEW_DAYS = 90


class GoldenReview(Record, frozen=True, gc=False):
    golden: str
    at: datetime
    by: str


class DueGolden(Record, frozen=True, gc=False):
    case: str
    owner: str | None
    """Its dataset's owner, else its suite's."""
    since: datetime
    """When it was last reviewed; if never, when it was first run or published."""
    reviewed_by: str | None


class DueGoldens(Record, frozen=True):
    suite: str
    cases: list[DueGolden]
    held_out: int
    """How many held-out cases are due too."""

    @property
    def total(self) -> int:
        return len(self.cases) + self.held_out


_known_clocks: WeakKeyDictionary[EditableSuite, tuple[object, list[DueGolden]]] = WeakKeyDictionary()


def due_goldens(store: Store, editable: EditableSuite, owner: str | None = None) -> DueGoldens:
    due = _due(store, editable, owner)
    listed = [each for each in due if not is_held_out(each.case)]
    return DueGoldens(editable.suite.name, listed, len(due) - len(listed))


def mark_reviewed(store: Store, editable: EditableSuite, ids: Collection[str], reviewer: str) -> int:
    for id in ids:
        written_case(editable, id)
    return _mark(store, editable, ids, reviewer)


def mark_all_due(store: Store, editable: EditableSuite, owner: str | None, reviewer: str) -> int:
    return _mark(store, editable, [each.case for each in _due(store, editable, owner)], reviewer)


def _mark(store: Store, editable: EditableSuite, ids: Collection[str], reviewer: str) -> int:
    now = datetime.now(UTC)
    reviews = {id: GoldenReview(editable.goldens[id], now, reviewer) for id in ids}
    add_reviews(store.db, editable.suite.name, reviews)
    return len(reviews)


def _due(store: Store, editable: EditableSuite, owner: str | None) -> list[DueGolden]:
    cutoff = datetime.now(UTC) - timedelta(days=REVIEW_DAYS)
    suite = editable.suite.name
    uses = first_uses(store.db, suite, cutoff)
    basis = uses, reviews_stamp(store.db, suite)
    known = _known_clocks.get(editable)
    if known is None or known[0] != basis:
        with paused_gc():
            known = _known_clocks[editable] = basis, _clocks(store, editable, uses)
    return [each for each in known[1] if each.since < cutoff and owner in (None, each.owner)]


def _clocks(store: Store, editable: EditableSuite, uses: tuple[tuple[str, datetime], ...]) -> list[DueGolden]:
    """Every golden whose age is known, oldest first. One that has changed starts again."""
    reviews = reviews_of(store.db, editable.suite.name)
    first_run: dict[str, datetime] = {}
    for info, at in cases_used(store.db, uses):
        if info.id not in first_run and editable.goldens.get(info.id) == info.golden:
            first_run[info.id] = at
    clocks = []
    for id, origin in editable.origins.items():
        dataset, review = origin.dataset, reviews.get(id)
        owner = dataset.owner if dataset else editable.suite.owner
        if review and review.golden == editable.goldens[id]:
            clocks.append(DueGolden(id, owner, review.at, review.by))
        elif known := [at for at in (first_run.get(id), dataset and dataset.published_at) if at]:
            clocks.append(DueGolden(id, owner, min(known), None))
    return sorted(clocks, key=lambda each: each.since)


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
