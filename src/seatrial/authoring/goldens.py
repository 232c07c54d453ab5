"""Goldens that nobody has looked at for too long."""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from weakref import WeakKeyDictionary

from seatrial.authoring.editor.case_records import (
    GoldenReview,
    add_reviews,
    cases_used,
    first_uses,
    reviews_of,
    reviews_stamp,
)
from seatrial.authoring.editor.casebook import Casebook
from seatrial.authoring.editor.editing import written_case
from seatrial.core.base import Record
from seatrial.core.held_out import is_held_out
from seatrial.files.documents import paused_gc
from seatrial.store.store import Store

REVIEW_DAYS = 90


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


_known_clocks: WeakKeyDictionary[Casebook, tuple[object, list[DueGolden]]] = WeakKeyDictionary()


def due_goldens(store: Store, book: Casebook, owner: str | None = None) -> DueGoldens:
    due = _due(store, book, owner)
    listed = [each for each in due if not is_held_out(each.case)]
    return DueGoldens(book.suite.name, listed, len(due) - len(listed))


def mark_reviewed(store: Store, book: Casebook, ids: Collection[str], reviewer: str) -> int:
    for id in ids:
        written_case(book, id)
    return _mark(store, book, ids, reviewer)


def mark_all_due(store: Store, book: Casebook, owner: str | None, reviewer: str) -> int:
    return _mark(store, book, [each.case for each in _due(store, book, owner)], reviewer)


def _mark(store: Store, book: Casebook, ids: Collection[str], reviewer: str) -> int:
    now = datetime.now(UTC)
    reviews = {id: GoldenReview(book.goldens[id], now, reviewer) for id in ids}
    add_reviews(store.db, book.suite.name, reviews)
    return len(reviews)


def _due(store: Store, book: Casebook, owner: str | None) -> list[DueGolden]:
    cutoff = datetime.now(UTC) - timedelta(days=REVIEW_DAYS)
    suite = book.suite.name
    uses = first_uses(store.db, suite, cutoff)
    basis = uses, reviews_stamp(store.db, suite)
    known = _known_clocks.get(book)
    if known is None or known[0] != basis:
        with paused_gc():
            known = _known_clocks[book] = basis, _clocks(store, book, uses)
    return [each for each in known[1] if each.since < cutoff and owner in (None, each.owner)]


def _clocks(store: Store, book: Casebook, uses: tuple[tuple[str, datetime], ...]) -> list[DueGolden]:
    """Every golden whose age is known, oldest first. One that has changed starts again."""
    reviews = reviews_of(store.db, book.suite.name)
    first_run: dict[str, datetime] = {}
    for info, at in cases_used(store.db, uses):
        if info.id not in first_run and book.goldens.get(info.id) == info.golden:
            first_run[info.id] = at
    clocks = []
    for id, origin in book.origins.items():
        dataset, review = origin.dataset, reviews.get(id)
        owner = dataset.owner if dataset else book.suite.owner
        if review and review.golden == book.goldens[id]:
            clocks.append(DueGolden(id, owner, review.at, review.by))
        elif known := [at for at in (first_run.get(id), dataset and dataset.published_at) if at]:
            clocks.append(DueGolden(id, owner, min(known), None))
    return sorted(clocks, key=lambda each: each.since)
