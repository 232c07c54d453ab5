"""Routes for human labels and judge calibration."""

from typing import Annotated

import msgspec
from fastapi import Query
from msgspec.structs import replace

from seatrial.core.base import Spec
from seatrial.history.results import Report, as_report, calibration_of, review_queue_of
from seatrial.labels.calibration import CalibrationReport
from seatrial.labels.files import LabelRow
from seatrial.labels.review import ReviewItem, give_labels, review_items, withdraw_label
from seatrial.server.access import Editor, NamedRun, Viewer
from seatrial.server.paging import MOST_ITEMS, Page, Paging
from seatrial.server.routing import api_router

router = api_router("Labels and calibration")


class Draw(Spec, frozen=True):
    trials: Annotated[int, msgspec.Meta(ge=1, le=MOST_ITEMS)]


class Labels(Spec, frozen=True):
    labels: Annotated[tuple[LabelRow, ...], msgspec.Meta(min_length=1, max_length=10_000)]


@router.get("/runs/{run}/review")
def list_review_queue(
    caller: Viewer,
    run: NamedRun,
    paging: Paging,
    every: Annotated[bool, Query(description="Every judged score, with any label that it has.")] = False,
) -> Page[ReviewItem]:
    """List the judged scores that await a human label, as `seatrial review` does."""
    return paging.of(review_queue_of(caller.store, run, every=every))


@router.post("/runs/{run}/sample")
def draw_sample(caller: Editor, run: NamedRun, body: Draw) -> list[ReviewItem]:
    """Draw trials at random, to calibrate on. The same number draws the same trials again."""
    return review_items(caller.store, run, sample=body.trials)


@router.post("/runs/{run}/labels")
def label_answers(caller: Editor, run: NamedRun, body: Labels) -> Report:
    """Store all the labels or none, and gate the run again. With sign-in, `by` is always the token's name."""
    rows = [replace(row, by=None) if caller.site.sign_in else row for row in body.labels]
    numbered = [(None, row) for row in rows]
    return as_report(give_labels(caller.store, run, numbered, caller.name)[1])


@router.delete("/runs/{run}/labels/{item}")
def remove_label(caller: Editor, run: NamedRun, item: str) -> Report:
    """Remove a label. `item` is the `id` that the review queue gives."""
    return as_report(withdraw_label(caller.store, run, item))


@router.get("/runs/{run}/calibration")
def show_calibration(caller: Viewer, run: NamedRun) -> CalibrationReport:
    """Compare the run's judge with human labels."""
    return calibration_of(caller.store, run)
