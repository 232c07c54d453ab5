"""Paginate lists for the API and the dashboard."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Generic, TypeVar

from fastapi import Depends, Query

from seatrial.core.base import Record
from seatrial.core.errors import InputError
from seatrial.history.current import PresentRun, current_runs, mark_killed_runs
from seatrial.history.search import RunQuery, TrialQuery, find_runs
from seatrial.store.store import Store

T = TypeVar("T")
U = TypeVar("U")

MOST_ITEMS = 500
_MOST_DIGITS = 9
_SECONDS_TO_GATE = 0.1
"""One label can outdate every judged run. Each request catches up on some, and gives the rest no verdict."""


class Page(Record, Generic[T], frozen=True):
    items: list[T]
    next: str | None
    """Give it as `after` to get the next page. Null on the last."""

    def map(self, convert: Callable[[T], U]) -> "Page[U]":
        return Page([convert(item) for item in self.items], self.next)


@dataclass
class Window:
    """The `limit` and `after` parameters of a request for a list."""

    limit: Annotated[int, Query(ge=1, le=MOST_ITEMS, description="The most items to give.")] = 50
    after: Annotated[str | None, Query(description="The `next` of the page before.")] = None

    @property
    def number(self) -> int:
        """Return the cursor as a number, for lists that are paged by position. It is 0 at the start."""
        after = self.after or "0"
        if not (after.isascii() and after.isdigit() and len(after) <= _MOST_DIGITS):
            raise InputError(f"`after` must be the `next` of the page before, not {after!r}.")
        return int(after)

    def of(self, everything: Sequence[T]) -> Page[T]:
        """Return the requested page of a complete list."""
        end = self.number + self.limit
        return Page(list(everything[self.number : end]), str(end) if end < len(everything) else None)

    def fetched(self, items: Sequence[T], cursor: Callable[[T], str]) -> Page[T]:
        """Build a page from a query for `limit + 1` items. The extra item only shows that there are more."""
        shown = list(items[: self.limit])
        return Page(shown, cursor(shown[-1]) if len(items) > self.limit else None)


Paging = Annotated[Window, Depends()]
Number = Annotated[int, Query(ge=0, le=10**9)]
MaybeNumber = Annotated[int | None, Query(ge=0, le=10**9)]


def page_of_runs(store: Store, paging: Window, query: RunQuery, having: TrialQuery) -> Page[PresentRun]:
    """Return a page of the runs that match the filters, with their current verdicts."""
    mark_killed_runs(store)
    found, last = find_runs(store, query, having, paging.after, paging.limit)
    return Page(current_runs(store, found, query.verdict, _SECONDS_TO_GATE), last)
