"""Routes for suites, trends and leaderboards."""

from typing import Annotated

from fastapi import Query

from seatrial.core.base import Record
from seatrial.history.leaderboard.load import MOST_ENTRIES, leaderboard_of
from seatrial.history.leaderboard.report import Leaderboard
from seatrial.history.runs import suite_names
from seatrial.history.trend.load import trend_of
from seatrial.history.trend.report import Trend
from seatrial.server.access import Viewer
from seatrial.server.paging import Page, Paging
from seatrial.server.routing import api_router

router = api_router("Suites")

_SuiteName = Annotated[str | None, Query(description="Needed if the team has runs of several suites.")]


class ListedSuite(Record, frozen=True):
    name: str
    registered: bool
    """Whether it can be started over HTTP."""
    agents: list[str]
    """The registered agents that can run in place of the suite's own."""


@router.get("/suites")
def list_suites(caller: Viewer, paging: Paging) -> Page[ListedSuite]:
    """List the suites that are registered or have runs, by name."""
    registered = caller.suites
    suites = {name: ListedSuite(name, False, []) for name in suite_names(caller.store.db)}
    suites |= {name: ListedSuite(name, True, list(suite.agents)) for name, suite in registered.items()}
    return paging.of([suites[name] for name in sorted(suites)])


@router.get("/trend")
def show_trend(
    caller: Viewer,
    suite: _SuiteName = None,
    agent: str | None = None,
    label: str | None = None,
    last: Annotated[int, Query(ge=1, le=1000)] = 30,
) -> Trend:
    """Return a suite's results over time, as `seatrial trend` does."""
    return trend_of(caller.store, suite, agent=agent, label=label, last=last)


@router.get("/leaderboard")
def show_leaderboard(
    caller: Viewer,
    suite: _SuiteName = None,
    run: Annotated[list[str], Query(max_length=MOST_ENTRIES, description="Only these runs.")] = [],  # noqa: B006
) -> Leaderboard:
    """Rank a suite's agents, as `seatrial leaderboard` does."""
    return leaderboard_of(caller.store, suite, run)
