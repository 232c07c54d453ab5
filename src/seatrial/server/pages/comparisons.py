"""Serve the page that compares two runs."""

from contextlib import suppress

from fastapi import APIRouter, Request, Response

from seatrial.core.errors import NotFound
from seatrial.history.results import comparison_of
from seatrial.history.search import RunQuery, TrialQuery, find_runs
from seatrial.server.access import Viewer
from seatrial.server.pages.rendering import render
from seatrial.server.paging import Number
from seatrial.store import baselines

router = APIRouter()

_MOST_OFFERED = 100


@router.get("/compare")
def comparison_page(
    request: Request,
    caller: Viewer,
    baseline: str = "",
    candidate: str = "",
    search: str = "",
    page: Number = 0,
) -> Response:
    """Compare two runs. `search` narrows the runs that are offered, and so reaches the oldest."""
    store = caller.store
    new = store.find_run(candidate) if candidate else None
    suite = new.suite if new else None
    old = store.find_run(baseline, suite=suite, as_baseline=True) if baseline else None
    promoted = [each.run for each in baselines.promoted(store.db, suite)]
    marks = {run.id: "promoted" for run in promoted}
    own = None
    if new and new.baseline:
        with suppress(NotFound):  # It came from a file, or has been pruned.
            own = store.find_run(new.baseline)
            marks[own.id] = "the candidate's baseline"
    if new and not old:
        old = own or next(
            (run for run in promoted if run.agent.name == new.agent.name and run.id != new.id), None
        )
    found, more = find_runs(store, RunQuery(search), TrialQuery(), None, _MOST_OFFERED)
    listed = [each.run for each in found]
    if new:
        found, _ = find_runs(store, RunQuery(search, suite), TrialQuery(), None, _MOST_OFFERED)
    marked = [] if search else [run for run in (own, *promoted) if run]
    return render(
        request,
        "compare.html",
        baseline=old,
        candidate=new,
        baselines=list({run.id: run for run in (*marked, *(each.run for each in found))}.values()),
        candidates=list({run.id: run for run in (*listed, *(each.run for each in found))}.values()),
        marks=marks,
        search=search,
        has_more=bool(more),
        comparison=comparison_of(store, old, new) if old and new and old.id != new.id else None,
        page=page,
    )
