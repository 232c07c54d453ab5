"""Serve the list of a run's trials, and the page of one trial."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from starlette.responses import PlainTextResponse

from seatrial.analysis.trials import worst_trials
from seatrial.core.case import Case
from seatrial.core.errors import NotFound
from seatrial.core.run import Run
from seatrial.core.score import Result, Status, Trial
from seatrial.core.trace import ModelCall
from seatrial.history.current import current_page
from seatrial.report import links
from seatrial.report.excerpts import quotations, visible, written
from seatrial.server.access import NamedRun, Viewer
from seatrial.server.pages.rendering import render
from seatrial.server.pages.timeline import Event, events_of
from seatrial.server.paging import MOST_ITEMS, Paging, page_of_trials
from seatrial.store.store import Store
from seatrial.verdict.judge.judged import current_trial

router = APIRouter()

Number = Annotated[int, Query(ge=0, le=10**9)]
MaybeNumber = Annotated[int | None, Query(ge=0, le=10**9)]
EVENTS_A_PAGE = 150


@dataclass
class OpenedTrial:
    """A trial with all that its page shows, and the results of its case's other repeats."""

    run: Run
    trial: Trial
    case: Case | None
    repeats: list[Result]

    def __post_init__(self) -> None:
        result = self.trial.result
        self.events: list[Event] = events_of(self.trial, self.case)
        self.quotes = quotations(self.trial.scores)
        self.whole = partial(links.run, self.run.id, "body", case=result.case, repeat=result.repeat)

    def address(self, event: int | None = None) -> str:
        """Return this trial's URL, or with `event` the URL of that event on its page."""
        result, page = self.trial.result, (event or 0) // EVENTS_A_PAGE
        path = links.trial(self.run.id, result.case, result.repeat, page=page or None)
        return path if event is None else f"{path}#event-{event}"


def open_trial(store: Store, run: Run, case: str, repeat: int | None, *, best: bool = False) -> OpenedTrial:
    """Load a trial for its page. With no `repeat`, choose the case's worst trial, or its `best`."""
    repeats = [row.result for row in current_page(store, run, case=case, limit=MOST_ITEMS)]
    repeats.sort(key=lambda each: each.repeat)
    if not repeats:
        raise NotFound(f"Run {run.id} has no trial of case {case!r}.")
    if repeat is None:
        wanted = [each for each in repeats if each.status == "passed"] if best else worst_trials(repeats)
        repeat = (wanted or repeats)[0].repeat
    trial = current_trial(store, run, store.trial(run.id, case, repeat))
    return OpenedTrial(run, trial, store.case_of(run.id, case), repeats)


@router.get("/runs/{run}/trials")
def trials_page(
    request: Request,
    caller: Viewer,
    paging: Paging,
    run: NamedRun,
    case: str = "",
    status: Status | Literal[""] = "",
) -> Response:
    page = page_of_trials(caller.store, run, paging, case or None, status or None)
    chosen = {"case": case, "status": status}
    return render(request, "trials.html", run=run, page=page, chosen=chosen, is_later=bool(paging.after))


@router.get("/runs/{run}/trial")
def trial_page(
    request: Request, caller: Viewer, run: NamedRun, case: str, repeat: MaybeNumber = None, page: Number = 0
) -> Response:
    opened = open_trial(caller.store, run, case, repeat)
    start = min(page, max(len(opened.events) - 1, 0) // EVENTS_A_PAGE) * EVENTS_A_PAGE
    return render(
        request,
        "trial.html",
        opened=opened,
        run=opened.run,
        trial=opened.trial,
        case=opened.case,
        start=start,
        events=opened.events[start : start + EVENTS_A_PAGE],
        blamed={check.call: event for event in opened.events for check in event.failed_checks},
    )


@router.get("/runs/{run}/body")
def whole_body(
    caller: Viewer, run: NamedRun, case: str, repeat: Number, event: Number, part: str = ""
) -> Response:
    """Return one value of a trace in full. The trial's page shows only its start."""
    events = open_trial(caller.store, run, case, repeat).events
    for found in events[event : event + 1]:
        parts = found.parts | ({"Request": found.step.request} if isinstance(found.step, ModelCall) else {})
        if part in parts:
            return PlainTextResponse(visible(written(parts[part])))
    raise NotFound("The trial has no such part.")
