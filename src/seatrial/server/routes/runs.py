"""Routes that list, start and stop runs, and return their verdicts."""

from typing import Annotated

from fastapi import Query

from seatrial.core.base import Name, Spec
from seatrial.core.comparison import Comparison
from seatrial.core.run import Run
from seatrial.history.breakdown import Breakdown, breakdown_of
from seatrial.history.current import PresentRun, mark_if_killed
from seatrial.history.results import Report, as_report, comparison_of, gate_of, report_of
from seatrial.server import starting
from seatrial.server.access import Admin, Editor, NamedRun, Viewer
from seatrial.server.paging import Page, Paging, page_of_runs
from seatrial.server.queries import Having, RunSearch
from seatrial.server.routing import api_router
from seatrial.server.starting import Allowance, RunRequest
from seatrial.store.store import Store
from seatrial.verdict.baselines import pinned_reference
from seatrial.verdict.evaluate import accept_run

router = api_router("Runs")

_BASELINE = Query(description="A stored run's id or label.")


class AcceptRequest(Spec, frozen=True):
    reason: str
    """Why the run may ship, in at most 1,000 characters."""
    baseline: Name | None = None
    """A stored run's id or label, if the review is against another baseline than the run's own."""


@router.get("/runs")
def list_runs(caller: Viewer, paging: Paging, query: RunSearch, having: Having) -> Page[PresentRun]:
    """Search runs, with their current verdicts. `tag`, `check` and `cause` keep those with such a trial."""
    return page_of_runs(caller.store, paging, query, having)


@router.post("/runs", status_code=201)
def start_run(caller: Editor, body: RunRequest) -> Run:
    """Start a run and return once it has begun. The WebSocket `/api/runs/{run}/live` gives its progress."""
    return starting.start_run(caller, body)


@router.get("/runs/{run}")
def show_run(caller: Viewer, run: NamedRun) -> Report:
    """Return the run's current verdict and summary, as `seatrial show` does."""
    return report_of(caller.store, mark_if_killed(caller.store, run))


@router.get("/runs/{run}/breakdown")
def break_run_down(caller: Viewer, run: NamedRun) -> Breakdown:
    """Return pass rates by tag and difficulty, the spread of latency and cost, and the worst failures."""
    return breakdown_of(caller.store, run)


@router.post("/runs/{run}/cancel")
def cancel_run(caller: Editor, run: NamedRun) -> Run:
    """Stop a run that this server started. Its finished trials are kept."""
    return starting.cancel_run(caller, run)


@router.post("/runs/{run}/resume")
def resume_run(caller: Editor, run: NamedRun, body: Allowance) -> Run:
    """Run the missing trials of a run that was cut short."""
    return starting.resume_run(caller, run, body)


@router.get("/runs/{run}/gate")
def gate_run(caller: Viewer, run: NamedRun, baseline: Annotated[str | None, _BASELINE] = None) -> Report:
    """Gate the run, as `seatrial gate` does. The default baseline is the run's own, or else the promoted one."""
    if baseline is None:
        return gate_of(caller.store, run, None)
    found = _baseline(caller.store, run, baseline)
    return gate_of(caller.store, run, found, pinned_reference(found, baseline, run.label))


@router.post("/runs/{run}/accept")
def accept_review(caller: Admin, run: NamedRun, body: AcceptRequest) -> Report:
    """Turn the run's review into a ship, as `seatrial accept` does, in the name of the caller's token."""
    baseline = body.baseline and pinned_reference(
        _baseline(caller.store, run, body.baseline), body.baseline, run.label
    )
    return as_report(accept_run(caller.store, run.id, body.reason, caller.name, baseline))


@router.get("/runs/{run}/comparison")
def compare_runs(caller: Viewer, run: NamedRun, baseline: Annotated[str, _BASELINE]) -> Comparison:
    """Compare the run with a baseline, as `seatrial compare` does. Only rules that need both runs apply."""
    return comparison_of(caller.store, _baseline(caller.store, run, baseline), run)


def _baseline(store: Store, run: Run, reference: str) -> Run:
    return store.find_run(reference, suite=run.suite, agent=run.agent.name, as_baseline=True)
