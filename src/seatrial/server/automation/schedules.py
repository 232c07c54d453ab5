"""Run cron schedules. A job's key includes its due time, so it runs once however many servers enqueue it."""

import logging
import subprocess
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import msgspec
from msgspec.structs import replace

from seatrial.core.errors import InputError, PlatformError, Problem
from seatrial.labels.calibration import calibrate_run
from seatrial.runner import block_on
from seatrial.runner.options import RunOptions
from seatrial.server.automation.alerts import make_alert, raise_alert
from seatrial.server.automation.forges import BRANCHES
from seatrial.server.automation.jobs import BackgroundJob, enqueue_once, run_id_of
from seatrial.server.automation.mirror import Mirror
from seatrial.server.automation.pushes import policy_of, suite_at
from seatrial.server.automation.run_subscriptions import subscribe
from seatrial.server.automation.settings import Capture, ScheduledRun
from seatrial.server.registry import Registry
from seatrial.store.store import Store
from seatrial.team.bundles.commits import pack_commit
from seatrial.team.bundles.packing import pack
from seatrial.team.processes import module_command
from seatrial.team.projects import project_at
from seatrial.team.workers import run_queue
from seatrial.team.workers.records import Order
from seatrial.team.workers.submit import submit

_LATE_AT_MOST = timedelta(hours=1)
_CAPTURE_SECONDS = 3600

_log = logging.getLogger("seatrial.server")


def enqueue_due_schedules(store: Store, registry: Registry, now: datetime | None = None) -> None:
    """Enqueue a job for each schedule that fell due within the last hour."""
    now = now or datetime.now(UTC)
    for schedule in registry.automation.schedules:
        due = schedule.last_due(now)
        if schedule.team and now - due.astimezone(UTC) <= _LATE_AT_MOST:
            # By the wall clock, so that the hour which repeats in autumn does not fire twice.
            enqueue_once(
                store.db.of_team(schedule.team),
                RunSchedule(schedule.name, due),
                [schedule.name, f"{due:%F %R}"],
            )


class RunSchedule(BackgroundJob, frozen=True):
    """Start a schedule's run, calibration or snapshot capture."""

    kind = "Fire"
    most_attempts = 6

    schedule: str
    due: datetime

    def perform(self, store: Store, registry: Registry, key: str) -> None:
        known = {(each.team, each.name): each for each in registry.automation.schedules}
        if (schedule := known.get((store.team, self.schedule))) is None:
            raise PlatformError("It is not in this server's registry.")
        _log.info("Schedule %s is due.", self.schedule, extra={"team": store.team, "duty": key})
        if schedule.run:
            for file, suite, order in _orders(store, registry, self.schedule, schedule.run):
                run_id = run_id_of([key, file])
                subscribe(store.db, run_id, key, CheckScheduledRun(self.schedule, run_id))
                submit(store, order, suite, run_id=run_id)
        elif schedule.calibrate:
            block_on(calibrate_run(store, schedule.calibrate, project_at, ask_again=True))
        elif schedule.capture:
            _capture(registry, schedule.capture, self.due)

    def give_up(self, store: Store, registry: Registry, key: str, why: str) -> None:
        alert = make_alert(store, "failed", f"Schedule {self.schedule} failed", why.splitlines())
        raise_alert(store, registry, alert, [[self.schedule, f"{self.due:%F}"]])


class CheckScheduledRun(BackgroundJob, frozen=True):
    """Raise an alert if a scheduled run was cut short, since nobody is watching it."""

    kind = "CheckOutcome"

    schedule: str
    run_id: str

    def perform(self, store: Store, registry: Registry, key: str) -> None:
        queued = run_queue.find(store.db, self.run_id)
        if queued and queued.ended and queued.stop:
            run, lines = store.find_run(self.run_id), str(queued.stop.error).splitlines()
            alert = make_alert(store, "failed", f"Schedule {self.schedule} did not finish", lines, run=run)
            raise_alert(store, registry, alert, [[self.schedule, run.suite, f"{run.started_at:%F}"]])


def _orders(
    store: Store, registry: Registry, label: str, wanted: ScheduledRun
) -> Iterator[tuple[str, str, Order]]:
    """Yield the file, name and run request of each suite that the schedule runs."""
    options = RunOptions(label=label, repeats=wanted.repeats, budget=wanted.budget)
    if wanted.suite:
        suite = registry.find(store.team, wanted.suite)
        agent, policy = suite.agents.get(wanted.agent or ""), str(suite.policy) if suite.policy else None
        packed, portable = pack(suite.path, replace(options, agent=agent, policy=policy))
        yield suite.path.name, suite.name, Order(packed.send(store.artifacts), portable, "low")
        return
    repository = registry.find_repository(store.team, wanted.repository or "")
    mirror = Mirror(repository, registry.automation.folder)
    mirror.fetch(BRANCHES + repository.branch)
    tip = mirror.protected_tip()
    problems: list[Problem] = []
    for gated in repository.suites:
        try:
            name, floors = suite_at(store, mirror, tip, gated.file)[1].name, policy_of(registry, gated)
        except InputError as error:
            problems += error.problems  # The other suites still run.
        else:
            project = pack_commit(store.artifacts, mirror.folder, tip, gated.file, floors=floors)
            yield gated.file, name, Order(project, options, "low")
    if problems:
        raise InputError(*problems)


def _capture(registry: Registry, capture: Capture, due: datetime) -> None:
    try:
        done = subprocess.run(
            module_command("seatrial.server.automation.capturing"),
            input=msgspec.json.encode([capture, due]),
            cwd=registry.automation.folder,
            capture_output=True,
            timeout=_CAPTURE_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise InputError(f"The capture took over {_CAPTURE_SECONDS} s. Narrow its scope.") from None
    if done.returncode:
        last = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise PlatformError(f"The capture ended with code {done.returncode}: {last}")
