"""Build and route alerts, and deliver them by signed webhook, Slack or email. Users' text is never markup."""

import html
import logging
import secrets
import smtplib
import ssl
import time
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from email.message import EmailMessage
from email.utils import format_datetime
from fnmatch import fnmatchcase
from urllib.parse import unquote, urlsplit

from seatrial.core.base import Json, Record, digest
from seatrial.core.errors import PlatformError
from seatrial.core.held_out import is_held_out
from seatrial.core.run import Run
from seatrial.report import links
from seatrial.report.files import dashboard
from seatrial.report.format import printable
from seatrial.server.automation import jobs
from seatrial.server.automation.settings import Channel, Destination, Email, Kind, Slack, Webhook, secret
from seatrial.server.automation.webhooks import SECONDS, post_json, signature
from seatrial.server.guard import is_loopback
from seatrial.server.registry import Registry
from seatrial.store import codec
from seatrial.store.store import Store

_LONGEST_BLOCK = 3000
_MOST_LINES = 10
_MOST_CASES = 20

_log = logging.getLogger("seatrial.server")


class Alert(Record, frozen=True):
    id: str
    """The same in every delivery attempt, so that a receiver can drop duplicates."""
    kind: Kind
    at: datetime
    team: str
    title: str
    lines: tuple[str, ...]
    cases: tuple[str, ...]
    more_cases: int
    suite: str | None
    run: str | None
    label: str | None
    commit: str | None
    url: str | None

    @property
    def paragraphs(self) -> list[str]:
        more = f" and {self.more_cases:,} more" if self.more_cases else ""
        cases = [f"Cases: {', '.join(self.cases)}{more}"] if self.cases else []
        commit = f", of commit {self.commit[:10]}" if self.commit else ""
        return [*self.lines, *cases, *([f"Run {self.run}{commit}."] if self.run else [])]


def link_to(run_id: str) -> str | None:
    """Return the URL of a run's page, if the dashboard's address is set."""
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
    """Build an alert with its text shortened and printable, and with no held-out case named."""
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
    """Enqueue delivery to each matching channel, unless every one of `facts` has been alerted on before."""
    channels = (each for each in registry.automation.alerts if _wants(each, alert))
    destinations = {digest(each) for channel in channels for each in channel.destinations}
    if not destinations:
        return
    with store.db.write() as connection:
        if jobs.any_new(connection, store.team, ([alert.kind, each] for each in facts)):
            for destination in destinations:
                jobs.add(
                    connection, store.team, digest([alert.id, destination]), DeliverAlert(alert, destination)
                )
            _log.info("Alert: %s", alert.title, extra={"team": store.team, "run": alert.run})


class DeliverAlert(jobs.BackgroundJob, frozen=True):
    """Send one alert to one destination."""

    kind = "Deliver"
    most_attempts = 30

    alert: Alert
    destination: str
    """The digest of the destination's settings."""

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


def send(destination: Destination, alert: Alert) -> None:
    """Make one delivery attempt. Raises `PlatformError` if it fails."""
    match destination:
        case Webhook(url_env, secret_env):
            body, now = codec.encode(alert), str(int(time.time()))
            signed = signature(secret(secret_env), alert.id, now, body)
            headers = {"webhook-id": alert.id, "webhook-timestamp": now, "webhook-signature": signed}
            post_json(f"The webhook at ${url_env}", secret(url_env), body, headers)
        case Slack(url_env):
            post_json(f"Slack at ${url_env}", secret(url_env), codec.encode(_slack_message(alert)))
        case Email():
            _send_email(destination, alert)


def _slack_message(alert: Alert) -> Json:
    def block(kind: str, text: str) -> Json:
        return {"type": kind, "text": {"type": "plain_text", "text": text[:_LONGEST_BLOCK], "emoji": False}}

    blocks = [block("header", alert.title), *(block("section", each) for each in alert.paragraphs if each)]
    if alert.url:
        link = f"<{html.escape(alert.url, quote=False)}|Open the run>"
        blocks.append({"type": "section", "text": {"type": "mrkdwn", "text": link}})
    notification = html.escape(alert.title, quote=False)
    return {"text": notification, "mrkdwn": False, "unfurl_links": False, "blocks": blocks}


def _email_message(email: Email, alert: Alert) -> EmailMessage:
    message = EmailMessage()
    # "=?" would open an encoded word, which can spell a line break.
    message["Subject"] = f"[Seatrial] {alert.title}".replace("=?", "= ?")
    message["From"], message["To"] = email.sender, ", ".join(email.to)
    message["Date"] = format_datetime(alert.at)
    message["Message-ID"] = f"<{alert.id}@{email.sender.partition('@')[2]}>"
    message["Auto-Submitted"] = "auto-generated"
    message.set_content(
        "\n\n".join(filter(None, [alert.title, *alert.paragraphs, alert.url])), cte="quoted-printable"
    )
    return message


def _send_email(email: Email, alert: Alert) -> None:
    url, tls = urlsplit(secret(email.smtp_env)), ssl.create_default_context()
    host, wrapped = url.hostname or "", url.scheme == "smtps"
    try:
        with (
            smtplib.SMTP_SSL(host, url.port or 465, timeout=SECONDS, context=tls)
            if wrapped
            else smtplib.SMTP(host, url.port or 587, timeout=SECONDS)
        ) as smtp:
            if not wrapped and (url.username or not is_loopback(host)):
                smtp.starttls(context=tls)
            if url.username:
                smtp.login(unquote(url.username), unquote(url.password or ""))
            if refused := smtp.send_message(_email_message(email, alert)):
                _log.error("The mail server refused an alert for %s.", ", ".join(refused))
    except OSError as error:
        raise PlatformError(
            f"The mail server at ${email.smtp_env} did not take the alert ({error})."
        ) from None
