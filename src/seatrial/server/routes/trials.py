"""Routes for a run's trials, and the WebSocket that streams its progress."""

import asyncio
from contextlib import suppress
from typing import Annotated

from fastapi import Query, WebSocket, WebSocketDisconnect, status

from seatrial.core.base import Record
from seatrial.core.case import Case
from seatrial.core.errors import SeatrialError
from seatrial.core.run import Run
from seatrial.core.score import Trial
from seatrial.history.current import mark_if_killed
from seatrial.history.search import FoundTrial, find_trials, find_trials_of_runs
from seatrial.server import feed
from seatrial.server.access import Caller, NamedRun, Viewer, identify
from seatrial.server.paging import Page, Paging
from seatrial.server.queries import RunScope, TrialSearch
from seatrial.server.routing import api_router, in_full
from seatrial.store import codec
from seatrial.store.trials import TrialRow
from seatrial.verdict.judge.judged import current_trial

router = api_router("Trials")

_RECHECK_SECONDS = 1


class TrialInFull(Record, frozen=True):
    trial: Trial
    case: Case | None
    """The case as it was scored. Null for results that were made elsewhere."""


@router.get("/runs/{run}/trials")
def list_trials(caller: Viewer, run: NamedRun, paging: Paging, query: TrialSearch) -> Page[TrialRow]:
    """Search a run's trials. They come without their traces."""
    found = find_trials(caller.store, run, query, paging.number, paging.limit + 1)
    return paging.fetched(found.rows, lambda row: str(row.number))


@router.get("/trials")
def search_trials(caller: Viewer, paging: Paging, among: RunScope, query: TrialSearch) -> Page[FoundTrial]:
    """Search the trials of many runs, newest run first. `sort` applies within each run."""
    return Page(*find_trials_of_runs(caller.store, among, query, paging.after, paging.limit))


@router.get("/runs/{run}/trial")
def show_trial(
    caller: Viewer, run: NamedRun, case: str, repeat: Annotated[int, Query(ge=0)] = 0
) -> TrialInFull:
    """Return one trial with its trace, its checks and its case."""
    store = caller.store
    trial = current_trial(store, run, store.trial(run.id, case, repeat))
    return TrialInFull(trial, store.case_of(run.id, case))


@router.websocket("/runs/{run}/live")
async def follow_run(
    caller: Viewer, socket: WebSocket, run: NamedRun, after: Annotated[int | None, Query(ge=0)] = None
) -> None:
    """Stream a run's progress. The first task to end gives the close code, or None if the client has gone."""
    await socket.accept()
    work = (
        _send_progress(socket, caller, run.id, after),
        _until_gone(socket),
        _until_revoked(socket),
        _watch_for_kill(caller, run),
    )
    tasks = [asyncio.create_task(each) for each in work]
    try:
        with suppress(WebSocketDisconnect):
            if code := await next(asyncio.as_completed(tasks)):
                await socket.close(code)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _send_progress(socket: WebSocket, caller: Caller, run_id: str, after: int | None) -> int | None:
    follow = caller.site.workers.follow if caller.site.workers else feed.follow
    try:
        async for progress in follow(caller.store, run_id, after):
            await socket.send_text(codec.encode(in_full(progress)).decode())
    except SeatrialError:
        return status.WS_1011_INTERNAL_ERROR
    return status.WS_1000_NORMAL_CLOSURE


async def _until_gone(socket: WebSocket) -> int | None:
    """Wait for the client to disconnect. Clients must not send messages, so one that does is disconnected."""
    message = await socket.receive()
    return None if message["type"] == "websocket.disconnect" else status.WS_1003_UNSUPPORTED_DATA


async def _until_revoked(socket: WebSocket) -> int | None:
    while await asyncio.to_thread(identify, socket):
        await asyncio.sleep(_RECHECK_SECONDS)
    return status.WS_1008_POLICY_VIOLATION


async def _watch_for_kill(caller: Caller, run: Run) -> int | None:
    """Mark the run as interrupted if its process is killed, which ends the stream."""
    while True:
        run = await asyncio.to_thread(mark_if_killed, caller.store, run)
        await asyncio.sleep(_RECHECK_SECONDS)
