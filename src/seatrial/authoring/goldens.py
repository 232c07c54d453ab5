"""Record reviews of goldens (the expectations of cases), and list those that are due for review."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from seatrial.authoring.editor.editable import EditableSuite
from seatrial.authoring.editor.editing import written_case
from seatrial.authoring.golden_history import (
    GoldenReview,
    add_reviews,
    cases_used,
    first_uses,
    reviews_of,
    reviews_stamp,
)
from seatrial.core.base import Record
from seatrial.core.errors import InputError
from seatrial.core.held_out import is_held_out
from seatrial.core.text import counted
from seatrial.files.documents import paused_gc
from seatrial.store.store import Store

if TYPE_CHECKING:
    from rich.console import Console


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


_cached_ages: WeakKeyDictionary[EditableSuite, tuple[object, list[DueGolden]]] = WeakKeyDictionary()


def due_goldens(store: Store, editable: EditableSuite, owner: str | None = None) -> DueGoldens:
    """Return the goldens that have not been reviewed for `REVIEW_DAYS`. Held-out ones are only counted."""
    due = _due(store, editable, owner)
    listed = [each for each in due if not is_held_out(each.case)]
    return DueGoldens(editable.suite.name, listed, len(due) - len(listed))


def mark_reviewed(store: Store, editable: EditableSuite, ids: Collection[str], reviewer: str) -> int:
    """Record a review of these cases. Returns how many."""
    for id in ids:
        if written_case(editable, id).case.get("drafted_by"):
            raise InputError(f"{id!r} is a model's draft. Keep it first, with `seatrial case keep`.")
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
        if id not in editable.goldens:  # A draft.
            continue
        dataset, review = origin.dataset, reviews.get(id)
        owner = dataset.owner if dataset else editable.suite.owner
        if review and review.golden == editable.goldens[id]:
            ages.append(DueGolden(id, owner, review.at, review.by))
        elif known := [at for at in (first_run.get(id), dataset and dataset.published_at) if at]:
            ages.append(DueGolden(id, owner, min(known), None))
    return sorted(ages, key=lambda each: each.since)


def print_due(console: "Console", found: Sequence[DueGoldens]) -> None:
    from seatrial.report.terminal import plain, print_rows

    for suite in found:
        held_out = f", {suite.held_out:,} of them held out" if suite.held_out else ""
        console.print(plain(f"{suite.suite}: {counted(suite.total, 'golden')} due for review{held_out}."))
        if suite.cases:
            rows = ([each.case, each.owner or "-", f"{each.since:%F}"] for each in suite.cases)
            print_rows(console, ["Case", "Owner", "Not reviewed since"], rows)
