"""Serve the pages that search runs and trials."""

from collections import Counter
from contextlib import suppress
from dataclasses import asdict

from fastapi import APIRouter, Request, Response

from seatrial.core.errors import SeatrialError
from seatrial.history.results import report_of
from seatrial.history.runs import suites_and_agents
from seatrial.history.search import RunQuery, TrialQuery, find_trials, find_trials_of_runs
from seatrial.history.trial_index import index_at_hand, index_of
from seatrial.server.access import NamedRun, Viewer
from seatrial.server.pages.rendering import render
from seatrial.server.paging import Page, Paging, page_of_runs
from seatrial.server.queries import Having, RunScope, RunSearch, TrialSearch
from seatrial.store import baselines

router = APIRouter()


@router.get("/")
def runs_page(request: Request, caller: Viewer, paging: Paging, query: RunSearch, having: Having) -> Response:
    store = caller.store
    return render(
        request,
        "runs.html",
        page=page_of_runs(store, paging, query, having),
        is_later=bool(paging.after),
        chosen=_chosen(query, having),
        having=having.given,
        owners=suites_and_agents(store.db),
        promoted={each.run.id for each in baselines.promoted(store.db)},
    )


@router.get("/trials")
def all_trials_page(
    request: Request, caller: Viewer, paging: Paging, among: RunScope, query: TrialSearch
) -> Response:
    return render(
        request,
        "all_trials.html",
        page=Page(*find_trials_of_runs(caller.store, among, query, paging.after, paging.limit)),
        is_later=bool(paging.after),
        chosen=_chosen(among, query),
        owners=suites_and_agents(caller.store.db),
    )


@router.get("/runs/{run}/trials")
def trials_page(
    request: Request, caller: Viewer, paging: Paging, run: NamedRun, query: TrialSearch
) -> Response:
    store = caller.store
    index = index_of(store, run) if query.needs_index else index_at_hand(store, run)
    rows, matches = find_trials(store, run, query, paging.number, paging.limit + 1, index)
    report = None
    if index:
        with suppress(SeatrialError):  # The trials of a run that cannot be gated can still be listed.
            report = report_of(store, run)
    return render(
        request,
        "trials.html",
        run=run,
        page=paging.fetched(rows, lambda row: str(row.number)),
        is_later=bool(paging.after),
        chosen=_chosen(query),
        index=index,
        causes=report.causes if report else (),
        has_extra=bool(store.totals(run.id).reruns),
        counts=None if matches is None else Counter([each.extra for each in matches]),
        cases=len({each.case for each in matches or ()}),
    )


def _chosen(*queries: RunQuery | TrialQuery) -> dict[str, str]:
    """Return the filters that are set, as an address spells them."""
    given = {name: value for each in queries for name, value in asdict(each).items() if value is not None}
    return {name: str(value).lower() if isinstance(value, bool) else value for name, value in given.items()}
