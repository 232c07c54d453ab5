"""Serve the pages that compare two runs, and one case in both."""

from fastapi import APIRouter, Request, Response

from seatrial.history.results import comparison_of
from seatrial.server.access import Viewer
from seatrial.server.pages.rendering import render
from seatrial.server.pages.timeline import divergence
from seatrial.server.pages.trials import MaybeNumber, Number, open_trial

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


@router.get("/compare/case")
def side_by_side_page(
    request: Request,
    caller: Viewer,
    baseline: str,
    candidate: str,
    case: str,
    baseline_repeat: MaybeNumber = None,
    candidate_repeat: MaybeNumber = None,
) -> Response:
    """Show a case's trial from each run. Unless repeats are given, prefer a pair with different outcomes."""
    store = caller.store
    new = open_trial(store, store.find_run(candidate), case, candidate_repeat)
    old = open_trial(
        store, store.find_run(baseline), case, baseline_repeat, best=new.trial.result.status != "passed"
    )
    return render(request, "side_by_side.html", old=old, new=new, parting=divergence(old.events, new.events))
