"""The lists of runs and of trials, for the dashboard and the API alike."""

from seatrial.core.run import Run, RunStatus
from seatrial.core.score import Status
from seatrial.history.current import PresentRun, current_page, current_runs, mark_killed_runs
from seatrial.server.paging import Page, Window
from seatrial.store.store import Store
from seatrial.store.trials import TrialRow

_SECONDS_TO_GATE = 0.1
"""One label can outdate every judged run. Each request catches up on some, and gives the rest no verdict."""


def page_of_runs(
    store: Store,
    paging: Window,
    suite: str | None,
    agent: str | None,
    label: str | None,
    status: RunStatus | None,
    verdict: str | None,
) -> Page[PresentRun]:
    mark_killed_runs(store)
    found = store.list_runs(
        suite=suite,
        agent=agent,
        label=label,
        status=status,
        verdict=verdict,
        before=paging.after,
        limit=paging.limit + 1,
    )
    page = paging.fetched(found, lambda listed: listed.run.id)
    return Page(current_runs(store, page.items, verdict, _SECONDS_TO_GATE), page.next)


def page_of_trials(
    store: Store, run: Run, paging: Window, case: str | None, status: Status | None
) -> Page[TrialRow]:
    rows = current_page(store, run, case=case, status=status, after=paging.number, limit=paging.limit + 1)
    return paging.fetched(rows, lambda row: str(row.number))
