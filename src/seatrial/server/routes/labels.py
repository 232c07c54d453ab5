"""Routes for human labels and judge calibration."""

from datetime import datetime
from typing import Annotated

import msgspec
from fastapi import Query
from msgspec.structs import replace

from seatrial.core.base import Spec
from seatrial.history.results import Report, as_report, calibration_of
from seatrial.labels.answers import answers_of
from seatrial.labels.calibration import CalibrationReport
from seatrial.labels.files import Comment, LabelRow, Rating
from seatrial.labels.giving import give_labels, settle, undo_label, withdraw_label
from seatrial.labels.people import ListedLabel, list_labels
from seatrial.labels.review import ReviewItem, View, cancel_sample, items_of, queue_of, review_items
from seatrial.server.access import Editor, NamedRun, Viewer
from seatrial.server.paging import MOST_ITEMS, Page, Paging
from seatrial.server.routing import api_router
from seatrial.store.labels import LabelHistory, histories_of

router = api_router("Labels and calibration")


class Draw(Spec, frozen=True):
    trials: Annotated[int, msgspec.Meta(ge=1, le=MOST_ITEMS)]


class Labels(Spec, frozen=True):
    labels: Annotated[tuple[LabelRow, ...], msgspec.Meta(min_length=1, max_length=10_000)]


class OwnLabel(Spec, frozen=True):
    label: Rating
    comment: Comment | None = None
    """Left out, your earlier comment stays."""


class Undo(Spec, frozen=True):
    at: datetime
    """The `at` of the change to take back, as saving the label gave it. A later change is left alone."""


@router.get("/runs/{run}/review")
def list_review_queue(
    caller: Viewer,
    run: NamedRun,
    paging: Paging,
    every: Annotated[bool, Query(description="Every judged score, with any label that it has.")] = False,
    view: Annotated[
        View, Query(description="`others` is what others have labelled and you have not.")
    ] = "waiting",
) -> Page[ReviewItem]:
    """List the judged scores that await a human label, as `seatrial review` does."""
    queue = queue_of(caller.store, run)
    page = paging.of(queue.of("every" if every else view, caller.name))
    by = caller.name if view in ("others", "mine") else None
    return Page(items_of(caller.store, run, queue, page.items, by), page.next)


@router.post("/runs/{run}/sample")
def draw_sample(caller: Editor, run: NamedRun, body: Draw) -> list[ReviewItem]:
    """Draw trials at random, to calibrate on. The same number draws the same trials again."""
    return review_items(caller.store, run, sample=body.trials)


@router.delete("/runs/{run}/sample")
def give_up_sample(caller: Editor, run: NamedRun) -> CalibrationReport:
    """Give up a random sample that is not labelled in full. Its labels stay."""
    cancel_sample(caller.store, run)
    return calibration_of(caller.store, run)


@router.get("/labels")
def list_given_labels(
    caller: Viewer, paging: Paging, run: str | None = None, by: str | None = None
) -> Page[ListedLabel]:
    """List people's labels, newest first, as `seatrial labels` does."""
    return paging.of(list_labels(caller.store, caller.store.find_run(run) if run else None, by))


@router.post("/runs/{run}/labels")
def label_answers(caller: Editor, run: NamedRun, body: Labels) -> Report:
    """Store all the labels or none, and gate the run again. With sign-in, `by` is always the token's name."""
    rows = [replace(row, by=None) if caller.site.sign_in else row for row in body.labels]
    give_labels(caller.store, run, [(None, row) for row in rows], caller.name)
    return as_report(settle(caller.store, run))


@router.put("/runs/{run}/labels/{item}")
def label_one_answer(caller: Editor, run: NamedRun, item: str, body: OwnLabel) -> LabelHistory:
    """Store your label without waiting for the new verdict, which a large run takes seconds to reach."""
    give_labels(caller.store, run, [(None, LabelRow(body.label, item, comment=body.comment))], caller.name)
    return histories_of(caller.store.db, answers_of(caller.store, run).named(item).subject)[caller.name]


@router.post("/runs/{run}/labels/{item}/undo")
def undo_own_label(caller: Editor, run: NamedRun, item: str, body: Undo) -> Report:
    """Give your label back what it was before a change."""
    undo_label(caller.store, run, item, caller.name, body.at)
    return as_report(settle(caller.store, run))


@router.delete("/runs/{run}/labels/{item}")
def remove_label(
    caller: Editor,
    run: NamedRun,
    item: str,
    by: Annotated[
        str | None, Query(description="Whose label, if not yours. It needs the admin role.")
    ] = None,
) -> Report:
    """Withdraw your label. `item` is the `id` that the review queue gives."""
    if by not in (None, caller.name):
        caller.require("admin", "Withdrawing another person's label")
    withdraw_label(caller.store, run, item, by or caller.name, or_only=not (by or caller.site.sign_in))
    return as_report(settle(caller.store, run))


@router.get("/runs/{run}/calibration")
def show_calibration(caller: Viewer, run: NamedRun) -> CalibrationReport:
    """Compare the run's judge with human labels."""
    return calibration_of(caller.store, run)
