import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from seatrial.core.errors import InputError
from seatrial.server.automation.schedules import RunSchedule, enqueue_due_schedules
from seatrial.server.registry import read_registry
from seatrial.store.schema import duties
from seatrial.store.store import open_store
from seatrial.team.workers import submit
from tests.automation.helper import BAD, GOOD, WEBHOOK, a_suite

NIGHT = datetime(2026, 3, 2, 2, 0, 3, tzinfo=UTC)
SHOP = """
    from seatrial.data import DataInterface, Scope, query

    class ShopData(DataInterface, version=1):
        shop: Scope[str]

        @query
        def orders(self) -> list[str]:
            '''List the orders.'''

    class Live(ShopData):
        def __init__(self, dsn, **scope):
            super().__init__(**scope)
            if "wrong" in dsn:
                raise OSError(f"Cannot open {dsn}")

        def orders(self):
            return []

        def aggregate(self):
            return {"orders": [{"id": self.shop}]}
"""


def nightly(**what):
    return {"name": "nightly", "cron": "0 2 * * *"} | what


def fire(background, at=NIGHT):
    enqueue_due_schedules(background.store, background.registry, at)
    background.work()


@pytest.fixture
def registered(project):
    project.write("agent.py", GOOD)
    project.write("rude.py", BAD)
    project.write("suite.yaml", a_suite())
    return [{"file": "suite.yaml", "agents": {"rude": "rude.py:run"}}]


def test_a_firing_is_one_run_however_many_notice_it_or_repeat_it(background, fleet, registered, receiver):
    background.open(
        suites=registered, schedules=[nightly(run={"suite": "support", "agent": "rude"})], alerts=[WEBHOOK]
    )
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda late: fire(background, NIGHT + timedelta(minutes=late)), range(6)))
    with background.store.db.read() as connection:
        (firing,) = connection.execute(duties.select().filter_by(kind="Fire"))
    RunSchedule("nightly", NIGHT).perform(
        background.store, background.registry, firing.key
    )  # As after a server's death.
    fire(background, NIGHT + timedelta(days=1, hours=2))
    (listed,) = background.store.list_runs()
    assert (firing.attempts, listed.run.label, fleet.queued(listed.run).order.priority) == (
        1,
        "nightly",
        "low",
    )

    fleet.start_worker()
    assert fleet.wait(listed.run).verdict.decision == "block"
    fire(background, NIGHT + timedelta(days=2))
    assert len(background.store.list_runs()) == 2
    assert [each["kind"] for each in receiver.alerts] == ["regression"]


def test_a_repository_is_run_at_its_tip_and_a_run_that_is_cut_short_is_told(background, remote, receiver):
    entry = remote.entry(suites=["gone.yaml", "suite.yaml"])
    background.open(
        repositories=[entry], schedules=[nightly(run={"repository": "acme/agents"})], alerts=[WEBHOOK]
    )
    fire(background)
    submit.cancel(background.store, background.store.find_run("nightly").id)
    background.work()
    missing, cancelled = (each["lines"] for each in receiver.alerts)
    assert "gone.yaml" in missing[0] and remote.first["after"][:10] in missing[0]
    assert cancelled == ["It was cancelled."]


@pytest.mark.parametrize("day", ["2026-03-29", "2026-10-25"])
def test_a_nightly_schedule_fires_once_on_a_night_when_the_clocks_change(background, day):
    background.open(schedules=[nightly(cron="30 2 * * *", timezone="Europe/Berlin", calibrate="gold")])
    for minutes in range(-121, 300, 10):
        enqueue_due_schedules(
            background.store,
            background.registry,
            datetime.fromisoformat(f"{day}T00:00Z") + timedelta(minutes=minutes),
        )
    assert len(background.scheduler.due()) == 1


def test_a_scheduled_calibration_finds_that_the_judge_has_drifted(background, desk, receiver):
    background.open(
        schedules=[nightly(calibrate="gold")], alerts=[WEBHOOK | {"kinds": ["judge_drift", "failed"]}]
    )
    desk.run("gold", [(4, 4), (3, 3), (2, 2), (1, 1)] * 6, votes=1)
    desk.label("gold")
    fire(background)
    background.work()
    assert receiver.alerts == []
    desk.shift = 1
    fire(background, NIGHT + timedelta(days=1))
    background.work()
    background.work()
    assert [(each["kind"], each["title"]) for each in receiver.alerts] == [
        ("judge_drift", "The judge openai:one has drifted")
    ]


def test_a_capture_takes_its_secret_from_a_variable_and_never_repeats_it(
    background, project, receiver, monkeypatch, caplog
):
    project.write("shop.py", SHOP)
    capture = {
        "live": "shop.py:Live",
        "out": "shop-{time}.json",
        "scope": {"shop": "north"},
        "with_env": {"dsn": "DSN"},
    }
    monkeypatch.setenv("DSN", "db://me:right@shop")
    fire(background.open(schedules=[nightly(capture=capture)], alerts=[WEBHOOK]))
    assert json.loads((project.folder / "shop-2026-03-02T0200.json").read_text())["tables"] == {
        "orders": [{"id": "north"}]
    }

    monkeypatch.setenv("DSN", "db://me:wrong@shop")
    monkeypatch.setattr(RunSchedule, "most_attempts", 1)
    fire(background, NIGHT + timedelta(days=1))
    (alert,) = receiver.alerts
    assert (
        alert["kind"] == "failed" and "Cannot open $DSN" in alert["lines"][0] and "wrong" not in caplog.text
    )


REPOSITORY = {"name": "a/b", "secret_env": "PUSH_SECRET", "token_env": "FORGE_TOKEN", "suites": ["s.yaml"]}


@pytest.mark.parametrize(
    ("registry", "said"),
    [
        ({"schedules": [nightly(run="suport")]}, "Did you mean 'support'?"),
        ({"schedules": [nightly(run="support", team="another")]}, "its team has no suite"),
        ({"schedules": [nightly(run={"suite": "support", "agent": "kind"})]}, "no agent 'kind'"),
        ({"schedules": [nightly(run="support")] * 2}, "listed twice"),
        ({"schedules": [nightly(run="support", cron="0 2 30 2 *")]}, "names no time"),
        ({"schedules": [nightly(run="support", cron="every night")]}, "names no time"),
        ({"schedules": [nightly(run="support", timezone="Europe/berlin")]}, "Did you mean 'Europe/Berlin'?"),
        ({"schedules": [nightly()]}, "exactly one of"),
        ({"alerts": [{"slack": "https://hooks.example.com/pasted"}]}, "the name of a variable"),
        ({"alerts": [{"slack": "NOT_SET"}]}, "Set these variables for the server: NOT_SET"),
        ({"alerts": [{"slack": "FORGE_TOKEN"}]}, "FORGE_TOKEN must hold an address"),
        ({"repositories": [REPOSITORY | {"url": "https://git.example.com/a/b"}]}, "both `url` and `api`"),
        (
            {
                "repositories": [
                    REPOSITORY | {"url": "https://me:pasted@x.example", "api": "https://x.example"}
                ]
            },
            "the login",
        ),
        ({"alerts": [WEBHOOK]}, "need a PostgreSQL store"),
    ],
)
def test_a_mistake_in_the_registry_stops_the_server_from_starting(
    project, registered, receiver, registry, said
):
    with open_store() as store, pytest.raises(InputError) as refusal:
        read_registry(store, [], project.write("registry.yaml", registry | {"suites": registered}))
    assert (
        said in str(refusal.value)
        and "registry.yaml" in str(refusal.value)
        and "pasted" not in str(refusal.value)
    )
