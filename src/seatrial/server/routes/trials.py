"""A run's trials, listed and one by one."""

from typing import Annotated

from fastapi import Query

from seatrial.core.base import Record
from seatrial.core.case import Case
from seatrial.core.score import Status, Trial
from seatrial.server.access import NamedRun, Viewer
from seatrial.server.listing import page_of_trials
from seatrial.server.paging import Page, Paging
from seatrial.server.routing import api_router
from seatrial.store.trials import TrialRow
from seatrial.verdict.judge.judged import current_trial

router = api_router("Trials")


class TrialInFull(Record, frozen=True):
    trial: Trial
    case: Case | None
    """As it was scored. Null for results that were made elsewhere."""


@router.get("/runs/{run}/trials")
def list_trials(
    caller: Viewer, run: NamedRun, paging: Paging, case: str | None = None, status: Status | None = None
) -> Page[TrialRow]:
    """In the order in which they finished, without their traces."""
    return page_of_trials(caller.store, run, paging, case, status)


@router.get("/runs/{run}/trial")
def show_trial(
    caller: Viewer, run: NamedRun, case: str, repeat: Annotated[int, Query(ge=0)] = 0
) -> TrialInFull:
    """With its trace, its checks and its case."""
    store = caller.store
    trial = current_trial(store, run, store.trial(run.id, case, repeat))
    return TrialInFull(trial, store.case_of(run.id, case))
