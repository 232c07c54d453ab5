"""Serve the page that compares two runs."""

from fastapi import APIRouter, Request, Response

from seatrial.history.results import comparison_of
from seatrial.server.access import Viewer
from seatrial.server.pages.rendering import render
from seatrial.server.paging import Number

router = APIRouter()

_MOST_OFFERED = 100


@router.get("/compare")
def comparison_page(
    request: Request, caller: Viewer, baseline: str = "", candidate: str = "", page: Number = 0
) -> Response:
    store = caller.store
    new = store.find_run(candidate) if candidate else None
    suite = new.suite if new else None
    old = store.find_run(baseline, suite=suite, as_baseline=True) if baseline else None
    listed = [each.run for each in store.list_runs(suite=suite, limit=_MOST_OFFERED)]
    return render(
        request,
        "compare.html",
        baseline=old,
        candidate=new,
        offered=list({run.id: run for run in (*listed, new, old) if run}.values()),
        comparison=comparison_of(store, old, new) if old and new and old.id != new.id else None,
        page=page,
    )
