"""Serve the trend, leaderboard and flaky-case pages."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from seatrial.core.base import Json
from seatrial.history.flaky import TRIALS, examine, flakiness_of, release_from_quarantine
from seatrial.history.leaderboard.load import leaderboard_of
from seatrial.history.leaderboard.report import Leaderboard
from seatrial.history.runs import agent_names, suite_names
from seatrial.history.trend import report as wording
from seatrial.history.trend.load import trend_of
from seatrial.history.trend.report import Trend
from seatrial.report import links
from seatrial.report.format import dollars, percent, printable
from seatrial.server.access import Editor, NamedRun, Viewer
from seatrial.server.pages.rendering import Field, redirect, render
from seatrial.server.paging import MOST_ITEMS, Paging
from seatrial.store import quarantine
from seatrial.store.store import Store

router = APIRouter()


@router.get("/trends")
def trend_page(
    request: Request,
    caller: Viewer,
    suite: str = "",
    agent: str = "",
    label: str = "",
    last: Annotated[int, Query(ge=1, le=200)] = 30,
) -> Response:
    store = caller.store
    suite = suite or _newest_suite(store)
    agents = agent_names(store.db, suite, label or None)
    # The form sends the agent of the suite that was shown before.
    agent = agent if agent in agents else next(iter(agents), "")
    trend = trend_of(store, suite, agent=agent, label=label or None, last=last) if agents else None
    return render(
        request,
        "trends.html",
        suites=suite_names(store.db),
        agents=agents,
        chosen={"suite": suite, "agent": agent, "label": label, "last": last},
        trend=trend,
        plots=_trend_plots(trend) if trend else {},
        wording=wording,
    )


@router.get("/leaderboard")
def leaderboard_page(request: Request, caller: Viewer, suite: str = "") -> Response:
    store = caller.store
    suite = suite or _newest_suite(store)
    board = leaderboard_of(store, suite) if agent_names(store.db, suite) else None
    suites, points = suite_names(store.db), _cost_plot(board) if board else []
    return render(request, "leaderboard.html", suites=suites, suite=suite, board=board, points=points)


@router.get("/flaky")
def flaky_page(request: Request, caller: Viewer, paging: Paging, run: str = "") -> Response:
    store = caller.store
    repeated = [each.run for each in store.list_runs(limit=MOST_ITEMS) if each.run.repeats >= TRIALS]
    chosen = (
        store.find_run(run) if run else next((each for each in repeated if each.status == "finished"), None)
    )
    entries = quarantine.entries(store.db)
    owner = chosen and (chosen.suite, chosen.agent.name)
    return render(
        request,
        "flaky.html",
        runs=repeated,
        run=chosen,
        report=chosen and flakiness_of(store, chosen),
        held={
            (each.finding.case, each.finding.digest) for each in entries if (each.suite, each.agent) == owner
        },
        page=paging.of(entries),
    )


@router.post("/runs/{run}/quarantine")
def quarantine_from_form(caller: Editor, run: NamedRun) -> Response:
    return redirect(links.at("/flaky", run=examine(caller.store, run.id).run))


@router.post("/flaky/release")
def release_from_form(caller: Editor, suite: Field, agent: Field, case: Field, run: Field = "") -> Response:
    release_from_quarantine(caller.store.db, [case], suite, agent)
    return redirect(links.at("/flaky", run=run))


def _newest_suite(store: Store) -> str:
    return next((each.run.suite for each in store.list_runs(whole=True, limit=1)), "")


def _trend_plots(trend: Trend) -> dict[str, list[Json]]:
    """Return plot data for each metric that some run measured."""
    return {
        metric: [
            {
                "y": (value := point.metrics[metric]),
                "at": point.started_at.isoformat(),
                "lines": [
                    printable(point.label or point.run, 60),
                    f"{name} {'unknown' if value is None else spell(value)}",
                    *([wording.case_changes_phrase(point.case_changes)] if point.case_changes else []),
                ],
                "href": links.run(point.run),
                "marked": any(alarm.metric == metric for alarm in point.alarms),
                "edited": point.case_changes is not None,
            }
            for point in trend.points
        ]
        for metric, (name, spell) in wording.METRICS.items()
        if any(point.metrics[metric] is not None for point in trend.points)
    }


def _cost_plot(board: Leaderboard) -> list[Json]:
    """Return plot data of cost against quality, without the entries whose cost is unknown."""
    return [
        {
            "x": entry.cost_usd,
            "y": entry.pass_rate,
            "low": entry.ci_low,
            "high": entry.ci_high,
            "lines": [
                printable(entry.name, 40),
                f"{percent(entry.pass_rate)} at {dollars(entry.cost_usd)} a trial",
            ],
            "href": links.run(entry.run),
            "marked": bool(entry.frontier),
        }
        for entry in board.entries
        if entry.cost_usd is not None
    ]
