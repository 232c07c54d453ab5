"""Routes for promoted baselines and quarantined flaky cases."""

from msgspec.structs import replace

from seatrial.core.base import Name, Spec
from seatrial.history import flaky
from seatrial.history.flaky import FlakyReport, flakiness_of, quarantine_flaky, release_from_quarantine
from seatrial.server.access import Admin, Editor, NamedRun, RunName, Viewer
from seatrial.server.paging import Page, Paging
from seatrial.server.routing import api_router
from seatrial.store import baselines
from seatrial.store.baselines import Promotion
from seatrial.store.quarantine import Quarantined

router = api_router("Baselines and flaky cases")


class Quarantine(Spec, frozen=True):
    cases: tuple[Name, ...] | None = None
    """Left out, every flaky case of the run."""
    reason: str = ""


class Release(Spec, frozen=True):
    cases: tuple[Name, ...]
    suite: Name | None = None
    agent: Name | None = None


@router.get("/baselines")
def list_baselines(
    caller: Viewer, paging: Paging, suite: str | None = None, agent: str | None = None
) -> Page[Promotion]:
    """List the promoted baseline of each suite and agent."""
    return paging.of(baselines.promoted(caller.store.db, suite, agent))


@router.post("/runs/{run}/promote")
def promote_run(caller: Admin, run: RunName) -> Promotion:
    """Make it the baseline of its suite and agent. A label skips partial and unfinished runs. It adds no trials."""
    made = baselines.promote(caller.store.db, caller.store.find_run(run, as_baseline=True).id)
    return replace(made, note=baselines.not_topped_up(made.run))


@router.get("/runs/{run}/flaky")
def find_flaky_cases(caller: Viewer, run: NamedRun) -> FlakyReport:
    """Find the flaky cases of a run, which needs at least five repeats."""
    return flakiness_of(caller.store, run)


@router.post("/runs/{run}/quarantine")
def quarantine_flaky_cases(caller: Editor, run: NamedRun, body: Quarantine) -> FlakyReport:
    """Quarantine the run's flaky cases. Gates then ignore them, except for safety checks."""
    return quarantine_flaky(caller.store, run, caller.name, body.reason, body.cases)


@router.get("/quarantine")
def list_quarantine(
    caller: Viewer, paging: Paging, suite: str | None = None, agent: str | None = None
) -> Page[Quarantined]:
    return paging.of(flaky.list_quarantine(caller.store, suite, agent))


@router.post("/quarantine/release")
def release_cases(caller: Editor, body: Release) -> list[Quarantined]:
    """Put cases back in the gate."""
    return release_from_quarantine(caller.store.db, body.cases, body.suite, body.agent)
