"""Serve the trend, leaderboard and flaky-case pages."""

from collections.abc import Iterable
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from seatrial.core.base import Json, digest
from seatrial.core.run import Run
from seatrial.history.flaky import (
    TRIALS,
    FlakyReport,
    flakiness_of,
    list_quarantine,
    newest_digests,
    quarantine_flaky,
    release_from_quarantine,
)
from seatrial.history.leaderboard.load import leaderboard_of
from seatrial.history.leaderboard.report import Leaderboard
from seatrial.history.runs import agent_names, suite_names
from seatrial.history.trend import report as wording
from seatrial.history.trend.load import trend_of
from seatrial.history.trend.report import Trend
from seatrial.report import links
from seatrial.report.format import dollars, percent, printable
from seatrial.server.access import Editor, NamedRun, Viewer
from seatrial.server.pages.forms import require_seen
from seatrial.server.pages.rendering import Field, redirect, render
from seatrial.server.paging import MOST_ITEMS, Paging
from seatrial.store import quarantine
from seatrial.store.quarantine import FlakyCase, Quarantined
from seatrial.store.store import Store
from seatrial.verdict.evaluate import LONGEST_REASON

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
    report = (
        flakiness_of(store, chosen)
        if chosen and chosen.repeats >= TRIALS and _has_repeats(store, chosen)
        else None
    )
    entries = list_quarantine(store)
    owner = report and (report.suite, report.agent)
    held, edited = (_held(entries, report), _edited_since(store, report)) if report else (set(), set())
    return render(
        request,
        "flaky.html",
        runs=repeated,
        run=chosen,
        report=report,
        held=held,
        edited=edited,
        version=report and digest(_offered(report, held | edited)),
        paging=paging,
        page=paging.of(sorted(entries, key=lambda each: (each.lapsed, (each.suite, each.agent) != owner))),
        longest_reason=LONGEST_REASON,
    )


def _held(entries: Iterable[Quarantined], report: FlakyReport) -> set[str]:
    owner = (report.suite, report.agent)
    return {each.finding.case for each in entries if (each.suite, each.agent) == owner and not each.lapsed}


def _offered(report: FlakyReport, left_out: set[str]) -> list[FlakyCase]:
    return [each for each in report.flaky if each.case not in left_out]


def _has_repeats(store: Store, run: Run) -> bool:
    """A run under way, or one cut short, may have no case's fifth trial yet."""
    return run.status == "finished" or any(
        repeat >= TRIALS - 1 for _, repeat in store.finished_trials(run.id)
    )


def _edited_since(store: Store, report: FlakyReport) -> set[str]:
    digests = newest_digests(store, report.suite, report.agent) if report.flaky else {}
    return {each.case for each in report.flaky if digests.get(each.case, each.digest) != each.digest}


@router.post("/runs/{run}/quarantine")
def quarantine_from_form(
    caller: Editor, run: NamedRun, version: Field = "", case: Field = "", reason: Field = ""
) -> Response:
    """Quarantine `case`, or else every flaky case that the page offered."""
    report = flakiness_of(caller.store, run)
    held = _held(list_quarantine(caller.store, report.suite, report.agent), report)
    offered = _offered(report, held | _edited_since(caller.store, report))
    require_seen(version, offered, "The quarantine or the list of flaky cases")
    cases = [case] if case else [each.case for each in offered]
    quarantine_flaky(caller.store, run, caller.name, reason, cases)
    return redirect(links.at("/flaky", run=run.id))


@router.post("/flaky/release")
def release_from_form(
    caller: Editor, suite: Field, agent: Field, case: Field, version: Field = "", run: Field = ""
) -> Response:
    # If somebody else has just released it, there is nothing to do.
    for entry in quarantine.entries(caller.store.db, suite, agent):
        if entry.finding.case == case:
            require_seen(version, entry.since, "This case's quarantine")
            release_from_quarantine(caller.store.db, [case], suite, agent)
    return redirect(links.at("/flaky", run=run))


def _newest_suite(store: Store) -> str:
    return next((each.run.suite for each in store.list_runs(whole=True, limit=1)), "")


def _trend_plots(trend: Trend) -> dict[str, list[Json]]:
    """Return plot data for each metric that some run measured."""
    beginnings = [(alarm, alarm.began.run) for alarm in trend.alarms if alarm.began]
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
                "began": any(alarm.metric == metric and point.run == began for alarm, began in beginnings),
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
