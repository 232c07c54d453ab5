"""Serve the page of one trial, two trials side by side, and the long values of their traces."""

import binascii
import re
from collections.abc import Container
from dataclasses import dataclass
from typing import Literal

from fastapi import APIRouter, Request, Response
from starlette.responses import HTMLResponse, PlainTextResponse

from seatrial.analysis.trials import worst_trials
from seatrial.core.errors import NotFound
from seatrial.core.run import Run
from seatrial.core.score import Result, Status
from seatrial.core.trace import ModelCall
from seatrial.history.current import current_page
from seatrial.report import links
from seatrial.report.view.events import Event
from seatrial.report.view.excerpts import visible, written
from seatrial.report.view.sides import aligned, aligned_from_divergence, divergence
from seatrial.report.view.trial import TrialView
from seatrial.server.access import NamedRun, Viewer
from seatrial.server.pages.rendering import redirect, render, templates
from seatrial.server.paging import MOST_ITEMS, MaybeNumber, Number
from seatrial.store.store import Store
from seatrial.verdict.judge.judged import current_trial

router = APIRouter()

EVENTS_A_PAGE = 150
_EVENTS_A_SIDE = 60
_ATTACHED = re.compile(r"data:(image/(?:png|jpeg|gif|webp)|application/pdf);base64,")


@dataclass(kw_only=True)
class OpenedTrial(TrialView):
    """A trial on the dashboard, with the results of its case's other repeats."""

    run: Run
    repeats: list[Result]
    number: int
    """Its place in the run's list of trials."""

    def address(self, event: int | None = None) -> str:
        """Return this trial's URL, or with `event` the URL of that event on its page."""
        result, page = self.trial.result, (event or 0) // EVENTS_A_PAGE
        path = links.trial(self.run.id, result.case, result.repeat, page=page or None)
        return path if event is None else f"{path}#event-{event}"

    def whole(self, event: int, part: str, **options: object) -> str:
        result = self.trial.result
        query = {"event": event, "part": part, "blind": self.blind or None, **options}
        return links.run(self.run.id, "body", case=result.case, repeat=result.repeat, **query)

    def failing_addresses(self, shown: Container[Event] = ()) -> list[str]:
        """Return the URL of each failing step. One that is `shown` has its place on the current page."""
        here = super().address
        return [(here if each in shown else self.address)(each.number) for each in self.failing[:200]]


def open_trial(
    store: Store,
    run: Run,
    case: str,
    repeat: int | None,
    *,
    best: bool = False,
    prefix: str = "event",
    blind: bool = False,
) -> OpenedTrial:
    """Load a trial for its page. With no `repeat`, choose the case's worst trial, or its `best`."""
    rows = {row.result.repeat: row for row in current_page(store, run, case=case, limit=MOST_ITEMS)}
    if not (repeats := [rows[each].result for each in sorted(rows)]):
        raise NotFound(f"Run {run.id} has no trial of case {case!r}.")
    if repeat is None:
        wanted = [each for each in repeats if each.status == "passed"] if best else worst_trials(repeats)
        repeat = (wanted or repeats)[0].repeat
    return OpenedTrial(
        trial=current_trial(store, run, store.trial(run.id, case, repeat)),
        case=store.case_of(run.id, case),
        prefix=prefix,
        blind=blind,
        run=run,
        repeats=repeats,
        number=rows[repeat].number if repeat in rows else 0,
    )


def _next_failure_address(store: Store, opened: OpenedTrial, baseline: str = "") -> str | None:
    """Return a URL that finds the next failure when it is followed, since in a large run that takes a while."""
    totals = store.totals(opened.run.id)
    others = totals.failed + totals.errored - (opened.trial.result.status != "passed")
    return (
        links.run(opened.run.id, "next-failure", after=opened.number, baseline=baseline)
        if others > 0
        else None
    )


@router.get("/runs/{run}/next-failure")
def next_failure(caller: Viewer, run: NamedRun, after: Number = 0, baseline: str = "") -> Response:
    """Go to the next trial that failed or errored, beside `baseline` if that has it. After the last comes the first."""
    store = caller.store
    statuses: tuple[Status, ...] = ("failed", "errored")
    for start in (after, 0):
        pages = (current_page(store, run, case=None, status=each, after=start, limit=1) for each in statuses)
        if rows := [row for page in pages for row in page]:
            found = min(rows, key=lambda row: row.number).result
            if baseline and _has_case(store, baseline, found.case):
                return redirect(
                    links.side_by_side(baseline, run.id, found.case, candidate_repeat=found.repeat)
                )
            return redirect(links.trial(run.id, found.case, found.repeat))
    return redirect(links.run(run.id))


def _has_case(store: Store, run_id: str, case: str) -> bool:
    try:
        return bool(store.trial_page(run_id, case=case, limit=1))
    except NotFound:  # The run was removed.
        return False


@router.get("/runs/{run}/trial")
def trial_page(
    request: Request, caller: Viewer, run: NamedRun, case: str, repeat: MaybeNumber = None, page: Number = 0
) -> Response:
    store = caller.store
    opened = open_trial(store, run, case, repeat)
    start = min(page, max(len(opened.events) - 1, 0) // EVENTS_A_PAGE) * EVENTS_A_PAGE
    return render(
        request,
        "trial.html",
        opened=opened,
        run=run,
        trial=opened.trial,
        case=opened.case,
        start=start,
        events=opened.events[start : start + EVENTS_A_PAGE],
        has_baseline=run.baseline
        and "baseline_copy" not in run.settings
        and _has_case(store, run.baseline, case),
        following=_next_failure_address(store, opened),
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
    new = open_trial(store, store.find_run(candidate), case, candidate_repeat, prefix="candidate")
    has_failed = new.trial.result.status != "passed"
    old = open_trial(
        store, store.find_run(baseline), case, baseline_repeat, best=has_failed, prefix="baseline"
    )
    parting = divergence(old.events, new.events)
    sides = [
        (old.events, parting.baseline if parting else 0),
        (new.events, parting.candidate if parting else 0),
    ]
    return render(
        request,
        "side_by_side.html",
        old=old,
        new=new,
        parting=parting,
        before=aligned(*(events[max(at - _EVENTS_A_SIDE, 0) : at] for events, at in sides)),
        after=aligned_from_divergence(*(events[at : at + _EVENTS_A_SIDE] for events, at in sides)),
        following=_next_failure_address(store, new, old.run.id),
    )


@router.get("/runs/{run}/body")
def whole_body(
    caller: Viewer,
    run: NamedRun,
    case: str,
    repeat: Number,
    event: Number,
    part: str = "",
    view: Literal["", "whole", "source"] = "",
    attachment: MaybeNumber = None,
    blind: bool = False,
) -> Response:
    """Return one value of a trace in full: as text, as HTML for a page to show in place, or one attachment of it."""
    events = open_trial(caller.store, run, case, repeat, blind=blind).events
    for found in events[event : event + 1]:
        parts = found.parts | ({"Request": found.step.request} if isinstance(found.step, ModelCall) else {})
        if attachment is not None and part in found.parts:
            return _attachment(found.content(part)[1][attachment : attachment + 1])
        if part in parts and not view:
            return PlainTextResponse(visible(written(parts[part])))
        if part in parts:
            template = templates.get_template("trace_part.html")
            return HTMLResponse(template.render(event=found, part=part, is_source=view == "source"))
    raise NotFound("The trial has no such part.")


def _attachment(urls: list[str]) -> Response:
    if not (urls and (head := _ATTACHED.match(urls[0]))):
        raise NotFound("The trial has no such attachment.")
    try:
        content = binascii.a2b_base64(urls[0][head.end() :].replace("-", "+").replace("_", "/"))
    except ValueError:
        raise NotFound("The attachment is not valid base64.") from None
    # A PDF can hold scripts, so it is saved and not opened as a page of this site.
    saved = {"Content-Disposition": 'attachment; filename="attachment.pdf"'} if "pdf" in head[1] else None
    return Response(content, media_type=head[1], headers=saved)
