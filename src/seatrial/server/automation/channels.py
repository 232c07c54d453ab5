"""An alert as a signed webhook, a Slack message or an email. In each, what users wrote stays text."""

import html
import logging
import smtplib
import ssl
import time
from datetime import datetime
from email.message import EmailMessage
from email.utils import format_datetime
from urllib.parse import unquote, urlsplit

from seatrial.core.base import Json, Record
from seatrial.core.errors import PlatformError
from seatrial.server.automation.posting import SECONDS, post_json
from seatrial.server.automation.settings import Destination, Email, Kind, Slack, Webhook, secret
from seatrial.server.automation.signing import signature
from seatrial.server.guard import is_loopback
from seatrial.store import codec

_LONGEST_BLOCK = 3000

_log = logging.getLogger("seatrial.server")


class Alert(Record, frozen=True):
    id: str
    """The same in every attempt."""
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


def send(destination: Destination, alert: Alert) -> None:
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
