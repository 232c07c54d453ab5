import email
import json
import ssl
import subprocess
from datetime import UTC, datetime, timedelta
from email.policy import default

import pytest
import sqlalchemy as sa
import time_machine
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from msgspec.structs import replace

import seatrial
from seatrial.core.errors import PlatformError
from seatrial.maintenance.backup import back_up, restore
from seatrial.server.automation.alerts import make_alert, raise_alert, send
from seatrial.server.automation.settings import Email
from seatrial.store.runs import add_spend
from seatrial.store.store import open_store
from seatrial.team.workers.job_queue import queued_runs
from seatrial.verdict.evaluate import finalize_run
from tests.automation.helper import GOOD, SECRETS, WEBHOOK, Background, a_suite
from tests.postgres import new_database
from tests.services import free_port
from tests.store.records import a_run, a_trial, infos

HOSTILE = (
    "<!channel> *x* <http://a.example|b> =?utf-8?q?=0D=0ABcc:_c@example.com?=\r\nBcc: d@example.com\0\ud800"
)
EMAIL = Email("SMTP_URL", "seatrial@example.com", ("team@example.com",))


def ended(store, id, marks, *, ago=timedelta(), **fields):
    """`marks` has, for each case, a character a trial: `1` passed and `0` failed."""
    trials = [
        a_trial(case, repeat, "passed" if mark == "1" else "failed")
        for case, each in marks.items()
        for repeat, mark in enumerate(each)
    ]
    now = datetime.now(UTC) - ago
    run = a_run(id, planned=len(trials), repeats=len(trials) // len(marks), finished_at=now, **fields)
    store.import_run(replace(run, started_at=now), infos(*marks), trials)
    finalize_run(store, store.find_run(id))


def passing(count, of=10):
    return {f"c{number}": "1" if number < count else "0" for number in range(of)}


def test_a_regression_is_told_once_and_again_after_a_ship(background, receiver):
    background.open(alerts=[WEBHOOK | {"labels": ["night*"]}, {"slack": "SLACK_URL", "team": "another"}])
    ended(background.store, "old", passing(0), label="nightly-old", ago=timedelta(days=2))
    ended(background.store, "experiment", passing(0), label="mine")
    for id, count in [("broke", 2), ("still", 3), ("mended", 10), ("again", 2)]:
        ended(background.store, id, passing(count), label="nightly")
        background.work()
    assert [(each["kind"], each["run"]) for each in receiver.alerts] == [
        ("regression", "broke"),
        ("regression", "again"),
    ]
    assert not receiver.at("/slack")


def test_a_restored_store_repeats_no_alert_and_sends_those_still_owed(
    background, receiver, project, postgres_server, tmp_path_factory
):
    background.open(alerts=[WEBHOOK])
    ended(background.store, "told", passing(2), label="first")
    background.work()
    receiver.next_answers.append(503)
    ended(background.store, "owed", passing(2), label="second")
    background.work()
    back_up(background.store, backup := tmp_path_factory.mktemp("backup"))
    with open_store(new_database(postgres_server), artifacts=tmp_path_factory.mktemp("traces")) as new:
        restore(new, backup)
        Background(new, project).open(alerts=[WEBHOOK]).hurry()
    told, refused, delivered = receiver.alerts
    assert (told["run"], refused["run"]) == ("told", "owed") and delivered == refused


def test_a_slow_drift_and_a_sudden_drop_are_told_though_every_run_ships(background, receiver):
    background.open(alerts=[WEBHOOK])
    for number in range(11):
        ended(background.store, f"slow-{number}", passing(200 - 2 * number, 200), label="slow")
        background.work()
    assert [each["kind"] for each in receiver.alerts].count("drift") == 1
    for number, count in enumerate([200, 199, 200, 199, 170]):
        ended(background.store, f"sudden-{number}", passing(count, 200), label="sudden")
    background.work()
    assert (receiver.alerts[-1]["kind"], receiver.alerts[-1]["run"]) == ("regression", "sudden-4")
    assert {each.run.verdict for each in background.store.list_runs()} == {"ship"}


def test_flaky_cases_are_told_when_there_is_a_new_one_and_held_out_ones_are_not_named(background, receiver):
    background.open(alerts=[WEBHOOK | {"kinds": ["flaky", "regression"]}])
    for id, second in [("one", "11111"), ("same", "11111"), ("more", "01101")]:
        ended(background.store, id, {"a": "10101", "b": second, "held-out:abc123": "10101"}, owner="payments")
        background.work()
    flaky = [each for each in receiver.alerts if each["kind"] == "flaky"]
    assert [(each["run"], sorted(each["cases"])) for each in flaky] == [("one", ["a"]), ("more", ["a", "b"])]
    assert "For payments." in flaky[0]["lines"] and "abc123" not in json.dumps(receiver.alerts)


def test_the_months_budget_is_told_at_four_fifths_and_when_spent(background, receiver, project):
    project.write("agent.py", GOOD)
    project.write("suite.yaml", a_suite(budget={"monthly_usd": 100}))
    background.open(suites=["suite.yaml"], alerts=[WEBHOOK])
    for usd in (79, 1, 10, 10, 10):
        add_spend(background.store.db, "a-run", usd)
        background.work()
    assert [each["title"] for each in receiver.alerts] == [
        f"Runs have spent {share}% of this month's budget" for share in (80, 100)
    ]


def test_the_budget_of_a_suite_that_is_not_registered_is_watched_too(background, receiver, paying):
    background.open(alerts=[WEBHOOK | {"kinds": ["budget"]}])
    seatrial.run(paying(1, budget={"monthly_usd": 12}))
    background.work()
    assert "$10.00 of $12.00" in receiver.alerts[0]["lines"][0]


def test_stale_goldens_are_told_once(background, receiver, project):
    project.write("agent.py", GOOD)
    seatrial.run(project.write("suite.yaml", a_suite(owner="payments")))
    background.open(suites=["suite.yaml"], alerts=[WEBHOOK]).work()
    assert receiver.alerts == []
    with time_machine.travel(datetime.now(UTC) + timedelta(days=91)):
        background.work()
        background.work()
    (alert,) = receiver.alerts
    assert (alert["kind"], len(alert["cases"]), alert["lines"][-1]) == ("stale_goldens", 8, "For payments.")


def test_a_run_that_no_worker_takes_is_told_as_stalled(background, receiver, fleet, suite):
    background.open(alerts=[WEBHOOK])
    run = fleet.submit(suite(1))
    background.work()
    assert receiver.alerts == []
    with background.store.db.write() as connection:
        connection.execute(queued_runs.update().values(moved_at=sa.func.now() - timedelta(seconds=301)))
    background.work()
    background.work()
    (alert,) = receiver.alerts
    assert (alert["kind"], alert["run"], alert["lines"][-1]) == ("stalled", run.id, "No worker is running.")


def test_a_delivery_is_retried_under_one_id_and_no_secret_is_kept_or_logged(
    background, receiver, caplog, monkeypatch, closed_port
):
    monkeypatch.setenv("SLACK_URL", f"http://127.0.0.1:{closed_port}/very-secret-path")
    background.open(alerts=[WEBHOOK, WEBHOOK | {"slack": "SLACK_URL"}])
    receiver.next_answers += [503, 302]
    ended(background.store, "broke", passing(0))
    background.work()
    assert len(receiver.requests) == 1
    for _ in range(3):
        background.hurry()
    assert [each.path for each in receiver.requests] == ["/alerts"] * 3
    assert len({each.headers["webhook-id"] for each in receiver.requests}) == 1
    assert "$SLACK_URL could not be reached" in caplog.text and "answered 503" in caplog.text
    for secret in ("very-secret-path", receiver.url + "/alerts", *SECRETS.values()):
        assert secret not in caplog.text + background.all_stored()


def test_users_text_stays_text_in_slack(background, receiver):
    background.open(alerts=[{"slack": "SLACK_URL"}])
    alert = make_alert(
        background.store,
        "flaky",
        HOSTILE,
        [HOSTILE * 999],
        run=a_run(),
        cases=[HOSTILE + str(n) for n in range(99)],
    )
    raise_alert(background.store, background.registry, alert, ["a fact"])
    background.work()
    message = json.loads(receiver.requests[0].body)
    *texts, link = (block["text"] for block in message["blocks"])
    assert "<" not in message["text"] and "&lt;!channel&gt;" in message["text"] and message["mrkdwn"] is False
    assert {each["type"] for each in texts} == {"plain_text"} and texts[0]["text"].startswith(
        "<!channel> *x*"
    )
    assert len(texts[0]["text"]) <= 150 and max(len(each["text"]) for each in texts) <= 3000
    assert link["text"] == f"<{receiver.url}/site/runs/run-1|Open the run>"


class Mailbox(list):
    async def handle_DATA(self, server, session, envelope):
        self.append(envelope)
        return "250 OK"


@pytest.fixture
def mail_server(monkeypatch):
    started = []

    def start(login="", **options):
        started.append(
            controller := Controller(
                Mailbox(), "127.0.0.1", free_port(), server_hostname="localhost", **options
            )
        )
        controller.start()
        monkeypatch.setenv("SMTP_URL", f"smtp://{login}127.0.0.1:{controller.port}")
        return controller.handler

    yield start
    for controller in started:
        controller.stop()


def test_users_text_stays_text_in_an_email(background, mail_server):
    mailbox = mail_server()
    background.open(alerts=[{"email": {"smtp_env": "SMTP_URL", "sender": EMAIL.sender, "to": EMAIL.to}}])
    raise_alert(
        background.store,
        background.registry,
        make_alert(background.store, "flaky", HOSTILE, ["Café."]),
        ["a fact"],
    )
    background.work()
    (envelope,) = mailbox
    message = email.message_from_bytes(envelope.content, policy=default)
    assert (
        envelope.rcpt_tos == ["team@example.com"]
        and message["Bcc"] is None
        and "\n" not in message["Subject"]
    )
    assert message.get_content_type() == "text/plain" and "Café." in message.get_content()


@pytest.mark.needs("openssl")
def test_a_mail_password_goes_only_to_a_server_with_a_trusted_certificate(
    background, mail_server, monkeypatch, tmp_path
):
    key, certificate, logins = tmp_path / "key.pem", tmp_path / "certificate.pem", []
    making = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=mail -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*making.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(certificate, key)

    def authenticator(server, session, envelope, mechanism, login):
        logins.append(login.password)
        return AuthResult(success=True)

    alert = make_alert(background.store, "flaky", "A title", [])
    for options in ({"auth_require_tls": False}, {"tls_context": tls}):
        mailbox = mail_server("me:p%40ss@", authenticator=authenticator, **options)
        with pytest.raises(PlatformError):
            send(EMAIL, alert)
    assert logins == []
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    send(EMAIL, alert)
    assert (logins, len(mailbox)) == ([b"p@ss"], 1)
