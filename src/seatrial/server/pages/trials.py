"""Serve the list of a run's trials."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response

from seatrial.core.score import Status
from seatrial.server.access import NamedRun, Viewer
from seatrial.server.pages.rendering import render
from seatrial.server.paging import Paging, page_of_trials

router = APIRouter()

Number = Annotated[int, Query(ge=0, le=10**9)]
MaybeNumber = Annotated[int | None, Query(ge=0, le=10**9)]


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
