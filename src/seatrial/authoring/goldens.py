"""Record reviews of goldens (the expectations of cases), and list those that are due for review."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import sqlalchemy as sa

from seatrial.authoring.editor.editable import EditableSuite
from seatrial.authoring.editor.editing import written_case
from seatrial.core.base import Record, digest_bytes
from seatrial.core.case import CaseInfo
from seatrial.core.held_out import is_held_out
from seatrial.core.text import counted
from seatrial.files.documents import paused_gc
from seatrial.store import codec, runs, schema
from seatrial.store.database import Database
from seatrial.store.schema import golden_reviews, pruned_uses
from seatrial.store.store import Store

if TYPE_CHECKING:
    from rich.console import Console


REVIEW_DAYS = 90


class GoldenReview(Record, frozen=True, gc=False):
    """The last review of a case. `golden` is the digest of the expectations that were reviewed."""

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


_cached_ages: WeakKeyDictionary[EditableSuite, tuple[object, list[DueGolden]]] = WeakKeyDictionary()


def due_goldens(store: Store, editable: EditableSuite, owner: str | None = None) -> DueGoldens:
    """Return the goldens that have not been reviewed for `REVIEW_DAYS`. Held-out ones are only counted."""
    due = _due(store, editable, owner)
    listed = [each for each in due if not is_held_out(each.case)]
    return DueGoldens(editable.suite.name, listed, len(due) - len(listed))


def mark_reviewed(store: Store, editable: EditableSuite, ids: Collection[str], reviewer: str) -> int:
    """Record a review of these cases. Returns how many."""
    for id in ids:
        written_case(editable, id)
    return _mark(store, editable, ids, reviewer)


def mark_all_due(store: Store, editable: EditableSuite, owner: str | None, reviewer: str) -> int:
    """Record a review of every golden that is due, held-out ones included. Returns how many."""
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
    known = _cached_ages.get(editable)
    if known is None or known[0] != basis:
        with paused_gc():
            known = _cached_ages[editable] = basis, _ages(store, editable, uses)
    return [each for each in known[1] if each.since < cutoff and owner in (None, each.owner)]


def _ages(store: Store, editable: EditableSuite, uses: tuple[tuple[str, datetime], ...]) -> list[DueGolden]:
    """Return every golden whose age is known, oldest first. Changing a golden resets its age."""
    reviews = reviews_of(store.db, editable.suite.name)
    first_run: dict[str, datetime] = {}
    for info, at in cases_used(store.db, uses):
        if info.id not in first_run and editable.goldens.get(info.id) == info.golden:
            first_run[info.id] = at
    ages = []
    for id, origin in editable.origins.items():
        dataset, review = origin.dataset, reviews.get(id)
        owner = dataset.owner if dataset else editable.suite.owner
        if review and review.golden == editable.goldens[id]:
            ages.append(DueGolden(id, owner, review.at, review.by))
        elif known := [at for at in (first_run.get(id), dataset and dataset.published_at) if at]:
            ages.append(DueGolden(id, owner, min(known), None))
    return sorted(ages, key=lambda each: each.since)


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


def print_due(console: "Console", found: Sequence[DueGoldens]) -> None:
    from seatrial.report.terminal import plain, print_rows

    for suite in found:
        held_out = f", {suite.held_out:,} of them held out" if suite.held_out else ""
        console.print(plain(f"{suite.suite}: {counted(suite.total, 'golden')} due for review{held_out}."))
        if suite.cases:
            rows = ([each.case, each.owner or "-", f"{each.since:%F}"] for each in suite.cases)
            print_rows(console, ["Case", "Owner", "Not reviewed since"], rows)
