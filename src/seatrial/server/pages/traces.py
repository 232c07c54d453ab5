"""Serve the page of one trial, two trials side by side, and the long values of their traces."""

from dataclasses import dataclass
from functools import partial

from fastapi import APIRouter, Request, Response
from starlette.responses import PlainTextResponse

from seatrial.analysis.trials import worst_trials
from seatrial.core.case import Case
from seatrial.core.errors import NotFound
from seatrial.core.run import Run
from seatrial.core.score import Result, Trial
from seatrial.core.trace import ModelCall
from seatrial.history.current import current_page
from seatrial.report import links
from seatrial.report.excerpts import quotations, visible, written
from seatrial.server.access import NamedRun, Viewer
from seatrial.server.pages.rendering import render
from seatrial.server.pages.timeline import Event, divergence, events_of
from seatrial.server.paging import MOST_ITEMS, MaybeNumber, Number
from seatrial.store.store import Store
from seatrial.verdict.judge.judged import current_trial

router = APIRouter()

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
