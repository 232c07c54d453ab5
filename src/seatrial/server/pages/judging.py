"""Serve the review queue, the list of labels, and the judge calibration page."""

from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, NamedTuple

from fastapi import APIRouter, Form, Request, Response
from pydantic import AwareDatetime

from seatrial.core.base import digest
from seatrial.core.calibration import label_that_counts
from seatrial.core.errors import InputError
from seatrial.core.run import Run
from seatrial.core.verdict import Verdict
from seatrial.files.validate import validate
from seatrial.history.results import calibration_of, peek_report, report_of
from seatrial.labels import calibration as wording
from seatrial.labels.answers import Answer, answers_of
from seatrial.labels.files import LONGEST_COMMENT, LabelRow
from seatrial.labels.giving import give_labels, settle, undo_label, withdraw_label
from seatrial.labels.people import list_labels
from seatrial.labels.review import View, cancel_sample, draw_sample, items_of, queue_of
from seatrial.report import links
from seatrial.server.access import Caller, Editor, NamedRun, Viewer
from seatrial.server.pages.forms import require_seen
from seatrial.server.pages.rendering import Field, redirect, render
from seatrial.server.pages.traces import open_trial
from seatrial.server.paging import MOST_ITEMS, Paging
from seatrial.store import labels
from seatrial.store.store import Store

router = APIRouter()

ViewField = Annotated[View, Form()]
_SETTLED_AT_ONCE = 500
"""The most trials whose verdict a label waits for. The server's background process settles a larger run."""
_WARMED = 2000


class _Place(NamedTuple):
    answer: Answer
    number: int | None
    """From 1. None if the answer is not in the list, as after its label."""
    before: Answer | None
    after: Answer | None


@router.get("/review")
def review_page(
    request: Request,
    caller: Viewer,
    run: str = "",
    item: str = "",
    done: str = "",
    view: View = "waiting",
    every: bool = False,
) -> Response:
    """Show one answer to label. `done` is the one whose label was just changed."""
    store, view = caller.store, "every" if every else view
    runs, chosen = _judged_runs(store, run)
    if not (chosen and chosen.judge):
        return render(request, "review.html", runs=runs, run=chosen)
    queue = queue_of(store, chosen)
    listed, by_id = queue.of(view, caller.name), queue.answers.by_id
    answer = by_id.get(item) or next(iter(listed), None)
    given = queue.known.get(answer.subject, ()) if answer else ()
    changed = by_id.get(done) or answer
    return render(
        request,
        "review.html",
        runs=runs,
        run=chosen,
        verdict=_verdict_if_quick(store, chosen),
        view=view,
        total=len(listed),
        place=answer and _place_of(answer, listed),
        item=answer and items_of(store, chosen, queue, [answer], caller.name)[0],
        opened=answer and open_trial(store, chosen, answer.case, answer.repeat, blind=True),
        turn=answer and answer.turn,
        given=given,
        counts=label_that_counts(given) if given else None,
        version=answer and digest(queue.own(answer, caller.name)),
        changed=changed,
        history=changed and labels.histories_of(store.db, changed.subject).get(caller.name),
        sample=queue.progress,
        drawable=queue.answers.drawable,
        longest_comment=LONGEST_COMMENT,
    )


def _place_of(answer: Answer, listed: Sequence[Answer]) -> _Place:
    found = next((place for place, each in enumerate(listed) if each.subject == answer.subject), None)
    if found is None:
        start = end = bisect_left(
            listed, (answer.case, answer.repeat), key=lambda each: (each.case, each.repeat)
        )
    else:
        start, end = found, found + 1
    number = None if found is None else end
    if len(listed) == end - start:
        return _Place(answer, number, None, None)
    return _Place(answer, number, listed[start - 1], listed[end % len(listed)])


def _verdict_if_quick(store: Store, run: Run) -> Verdict | None:
    if run.status == "running" or (
        run.planned > _SETTLED_AT_ONCE and run.id in labels.pending_runs(store.db)
    ):
        return None
    report = peek_report(store, run) if run.planned >= _WARMED else report_of(store, run)
    return report.verdict if report else None


def _require_own_label_seen(caller: Caller, run: Run, item: str, version: str) -> None:
    subject = answers_of(caller.store, run).named(item).subject
    history = labels.histories_of(caller.store.db, subject).get(caller.name)
    require_seen(version, history and history.label, "Your label of this answer")


def _settle_if_quick(store: Store, run: Run) -> None:
    if run.planned <= _SETTLED_AT_ONCE and run.status != "running":
        settle(store, run)


@router.post("/runs/{run}/label")
def label_from_form(
    caller: Editor,
    run: NamedRun,
    item: Field,
    score: Annotated[int, Form(ge=1, le=5)],
    comment: Field = "",
    then: Field = "",
    version: Field = "",
    view: ViewField = "waiting",
) -> Response:
    _require_own_label_seen(caller, run, item, version)
    # A browser counts a line break as one character, and sends two.
    comment = comment.replace("\r\n", "\n")
    give_labels(
        caller.store,
        run,
        [(None, validate({"label": score, "id": item, "comment": comment}, LabelRow))],
        caller.name,
    )
    _settle_if_quick(caller.store, run)
    return redirect(links.at("/review", run=run.id, view=view, item=then, done=item))


@router.post("/runs/{run}/unlabel")
def withdraw_from_form(
    caller: Editor, run: NamedRun, item: Field, version: Field = "", view: ViewField = "waiting"
) -> Response:
    _require_own_label_seen(caller, run, item, version)
    withdraw_label(caller.store, run, item, caller.name)
    _settle_if_quick(caller.store, run)
    return redirect(links.at("/review", run=run.id, view=view, item=item))


@router.post("/runs/{run}/undo-label")
def undo_from_form(
    caller: Editor,
    run: NamedRun,
    item: Field,
    at: Annotated[AwareDatetime, Form()],
    view: ViewField = "waiting",
) -> Response:
    undo_label(caller.store, run, item, caller.name, at)
    _settle_if_quick(caller.store, run)
    return redirect(links.at("/review", run=run.id, view=view, item=item))


@router.post("/runs/{run}/sample")
def draw_from_form(
    caller: Editor, run: NamedRun, trials: Annotated[int, Form(ge=1, le=MOST_ITEMS)]
) -> Response:
    draw_sample(caller.store, run, trials)
    return redirect(links.at("/review", run=run.id))


@router.post("/runs/{run}/cancel-sample")
def cancel_sample_from_form(caller: Editor, run: NamedRun, version: Field = "") -> Response:
    # If somebody else has just cancelled or finished it, there is nothing to do.
    if (sample := queue_of(caller.store, run).progress) and sample.labelled < sample.trials:
        require_seen(version, sample.trials, "The draw")
        cancel_sample(caller.store, run)
    return redirect(links.at("/review", run=run.id))


@router.get("/labels")
def labels_page(request: Request, caller: Viewer, paging: Paging, run: str = "", by: str = "") -> Response:
    store = caller.store
    runs, chosen = _judged_runs(store, run)
    listed = list_labels(store, chosen if run else None)
    page = paging.of([each for each in listed if by in ("", each.by)])
    return render(
        request,
        "labels.html",
        runs=runs,
        run=chosen if run else None,
        by=by,
        people=sorted({caller.name, by, *(each.by for each in listed)} - {""}),
        page=page,
        paging=paging,
        stored={each for each in {label.run for label in page.items} if _is_stored(store, each)},
    )


def _is_stored(store: Store, run_id: str) -> bool:
    with suppress(InputError):
        return bool(run_id and store.position_of(run_id))
    return False


@router.get("/calibration")
def calibration_page(request: Request, caller: Viewer, run: str = "") -> Response:
    runs, chosen = _judged_runs(caller.store, run)
    report = calibration_of(caller.store, chosen) if chosen and chosen.judge else None
    drawable = answers_of(caller.store, chosen).drawable if chosen and report else 0
    return render(
        request, "calibration.html", runs=runs, run=chosen, report=report, drawable=drawable, wording=wording
    )


def _judged_runs(store: Store, reference: str) -> tuple[list[Run], Run | None]:
    """Return the recent judged runs, and the one that is named or else the newest."""
    runs = [each.run for each in store.list_runs(limit=MOST_ITEMS) if each.run.judge]
    return runs, store.find_run(reference) if reference else next(iter(runs), None)
