"""An alert, who gets it, and its delivery."""

import logging
import secrets
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from fnmatch import fnmatchcase

from seatrial.core.base import digest
from seatrial.core.errors import PlatformError
from seatrial.core.held_out import is_held_out
from seatrial.core.run import Run
from seatrial.report import links
from seatrial.report.files import dashboard
from seatrial.report.format import printable
from seatrial.server.automation import jobs
from seatrial.server.automation.channels import Alert, send
from seatrial.server.automation.settings import Channel, Kind
from seatrial.server.registry import Registry
from seatrial.store.store import Store

_MOST_LINES = 10
_MOST_CASES = 20

_log = logging.getLogger("seatrial.server")


def link_to(run_id: str) -> str | None:
    site = dashboard()
    return site and site.address + links.run(run_id)


def make_alert(
    store: Store,
    kind: Kind,
    title: str,
    lines: Sequence[str],
    *,
    run: Run | None = None,
    suite: str | None = None,
    cases: Iterable[str] = (),
) -> Alert:
    listed = [each for each in dict.fromkeys(cases) if not is_held_out(each)]
    return Alert(
        id=secrets.token_hex(12),
        kind=kind,
        at=datetime.now(UTC),
        team=store.team,
        title=_line(title, 140),
        lines=tuple(_line(each, 500) for each in lines[:_MOST_LINES]),
        cases=tuple(_line(each, 100) for each in listed[:_MOST_CASES]),
        more_cases=len(listed[_MOST_CASES:]),
        suite=run.suite if run else suite,
        run=run.id if run else None,
        label=run.label if run else None,
        commit=run.git_commit if run else None,
        url=link_to(run.id) if run else None,
    )


def raise_alert(store: Store, registry: Registry, alert: Alert, facts: Iterable[object]) -> None:
    """It is sent only if one of `facts` has not been alerted on before."""
    channels = (each for each in registry.automation.alerts if _wants(each, alert))
    destinations = {digest(each) for channel in channels for each in channel.destinations}
    if not destinations:
        return
    with store.db.write() as connection:
        if jobs.any_new(connection, store.team, ([alert.kind, each] for each in facts)):
            for destination in destinations:
                jobs.add(connection, store.team, digest([alert.id, destination]), Deliver(alert, destination))
            _log.info("Alert: %s", alert.title, extra={"team": store.team, "run": alert.run})


class Deliver(jobs.Duty, frozen=True):
    most_attempts = 30

    alert: Alert
    destination: str
    """The digest of its settings."""

    def perform(self, store: Store, registry: Registry, key: str) -> None:
        known = {
            digest(each): each for channel in registry.automation.alerts for each in channel.destinations
        }
        if self.destination not in known:
            raise PlatformError("Its destination is not in this server's registry.")
        send(known[self.destination], self.alert)


def _wants(channel: Channel, alert: Alert) -> bool:
    return (
        channel.team == alert.team
        and (not channel.kinds or alert.kind in channel.kinds)
        and (alert.suite is None or _fits(alert.suite, channel.suites))
        and (alert.run is None or _fits(alert.label or "", channel.labels))
    )


def _fits(name: str, patterns: Sequence[str]) -> bool:
    return not patterns or any(name == each or fnmatchcase(name, each) for each in patterns)


def _line(text: str, most: int) -> str:
    return printable(text.encode(errors="backslashreplace").decode(), most)[:most]
