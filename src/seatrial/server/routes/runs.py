"""Runs: listing, starting and stopping them."""

from seatrial.server.access import Viewer
from seatrial.server.paging import Page, Paging
from seatrial.server.routing import api_router
from seatrial.store.runs import ListedRun

router = api_router("Runs")


@router.get("/runs")
def list_runs(caller: Viewer, paging: Paging, suite: str | None = None) -> Page[ListedRun]:
    """Newest first."""
    found = caller.store.list_runs(suite=suite, before=paging.after, limit=paging.limit + 1)
    return paging.fetched(found, lambda listed: listed.run.id)
