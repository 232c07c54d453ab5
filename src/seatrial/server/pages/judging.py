"""Serve the review queue and the judge calibration page."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from seatrial.core.run import Run
from seatrial.history.results import calibration_of, report_of, review_queue_of
from seatrial.labels import calibration as wording
from seatrial.labels.files import LabelRow
from seatrial.labels.review import give_labels, review_items, withdraw_label
from seatrial.report import links
from seatrial.server.access import Editor, NamedRun, Viewer
from seatrial.server.pages.rendering import Field, Flag, redirect, render
from seatrial.server.paging import MOST_ITEMS
from seatrial.store.store import Store

router = APIRouter()


@router.get("/review")
def review_page(
    request: Request, caller: Viewer, run: str = "", item: str = "", done: str = "", every: bool = False
) -> Response:
    """Show the next score to label. `done` is the item that was just labelled."""
    runs, chosen = _judged_runs(caller.store, run)
    items = review_queue_of(caller.store, chosen, every=every) if chosen else []
    return render(
        request,
        "review.html",
        runs=runs,
        run=chosen,
        verdict=chosen and report_of(caller.store, chosen).verdict,
        items=items,
        place=next((place for place, each in enumerate(items) if each.id == item), 0),
        done=done,
        every=every or None,
    )


@router.post("/runs/{run}/label")
def label_from_form(
    caller: Editor,
    run: NamedRun,
    item: Field,
    score: Annotated[int, Form(ge=1, le=5)],
    then: Field = "",
    every: Flag = False,
) -> Response:
    give_labels(caller.store, run, [(None, LabelRow(score, id=item))], caller.name)
    return redirect(links.at("/review", run=run.id, item=then, done=item, every=every or None))


@router.post("/runs/{run}/unlabel")
def withdraw_from_form(caller: Editor, run: NamedRun, item: Field, every: Flag = False) -> Response:
    withdraw_label(caller.store, run, item)
    return redirect(links.at("/review", run=run.id, item=item, every=every or None))


@router.post("/runs/{run}/sample")
def draw_from_form(
    caller: Editor, run: NamedRun, trials: Annotated[int, Form(ge=1, le=MOST_ITEMS)]
) -> Response:
    review_items(caller.store, run, sample=trials)
    return redirect(links.at("/review", run=run.id))


@router.get("/calibration")
def calibration_page(request: Request, caller: Viewer, run: str = "") -> Response:
    runs, chosen = _judged_runs(caller.store, run)
    report = calibration_of(caller.store, chosen) if chosen and chosen.judge else None
    return render(request, "calibration.html", runs=runs, run=chosen, report=report, wording=wording)


def _judged_runs(store: Store, reference: str) -> tuple[list[Run], Run | None]:
    """Return the recent judged runs, and the one that is named or else the newest."""
    runs = [each.run for each in store.list_runs(limit=MOST_ITEMS) if each.run.judge]
    return runs, store.find_run(reference) if reference else next(iter(runs), None)
