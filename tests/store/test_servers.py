"""Every table on both databases, and what is particular to PostgreSQL and S3."""

import os
import random
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
import sqlalchemy as sa
import time_machine

from seatrial.core.errors import InputError, PlatformError
from seatrial.history.leaderboard.load import contenders
from seatrial.history.runs import agent_names, suite_names
from seatrial.store import schema
from seatrial.store.artifacts import require_credentials
from seatrial.store.runs import add_spend, monthly_spend, run_spend
from seatrial.store.store import open_store
from seatrial.team import tokens
from tests.store.filling import ODD, add_run, contents, fill, on_team
from tests.store.records import a_run, a_trial, infos


@on_team
def test_the_teams_servers_give_back_what_a_folder_does_nul_included(store, laptop):
    cookie = fill(store)
    fill(laptop)
    found, expected = contents(store), contents(laptop)
    assert (
        [id for id, _ in found.pop("baselines")] == [id for id, _ in expected.pop("baselines")] == ["first"]
    )
    assert found == expected
    assert store.trial("first", ODD).trace.output == ODD * 1000
    assert store.find_run(ODD).id == "first"
    assert not store.paths
    assert not any(
        contents(store.of_team("other"))[name] for name in ("runs", "quarantine", "spend", "datasets")
    )
    assert tokens.by_cookie(store.db, cookie).name == "ann"
    tokens.revoke(store.db, "ann")
    assert tokens.by_cookie(store.db, cookie) is None


def test_spend_is_one_row_a_run_and_day(store):
    with time_machine.travel(datetime(2026, 3, 31, 23, tzinfo=UTC)):
        add_spend(store.db, "r", 8)
    with time_machine.travel(datetime(2026, 4, 1, 1, tzinfo=UTC)), ThreadPoolExecutor(4) as workers:
        list(workers.map(lambda _: add_spend(store.db, "r", 0.25), range(40)))
        add_spend(store.db, "other", 1)
        assert (run_spend(store.db, "r"), monthly_spend(store.db)) == (18, 11)
    with store.db.read() as connection:
        assert len(connection.execute(schema.spend.select()).all()) == 3


def test_names_and_contenders_are_those_of_a_plain_reading(store):
    rng, made = random.Random(0), []
    for number in range(40):
        names = {
            "suite": rng.choice(["a", "B", ODD]),
            "agent": rng.choice("xYz"),
            "label": rng.choice([None, "l", "m"]),
        }
        made.append(a_run(f"r{number}", day=number // 4, partial=rng.random() < 0.4, **names))
        store.create_run(made[-1], (), None)
    store.of_team("other").create_run(a_run(suite="theirs"), (), None)
    assert suite_names(store.db) == sorted({run.suite for run in made})
    for suite in ("a", "B", ODD):
        whole = [run for run in reversed(made) if run.suite == suite and not run.partial]
        newest = {}
        for run in whole:
            newest.setdefault((run.agent.name, run.label), run)
        assert contenders(store.db, suite, 200) == list(newest.values())
        assert agent_names(store.db, suite, "l") == sorted(agent for agent, label in newest if label == "l")


@on_team
def test_a_store_outlives_a_restart_of_its_server(store):
    store.create_run(a_run("r"), infos("a"), None)
    with store.db.read() as connection:
        folder = connection.scalar(sa.text("SHOW data_directory"))
    with store.claim("r"):
        restart = [shutil.which("pg_ctl"), "restart", "-w", "-D", folder, "-l", f"{folder}/restart.log"]
        subprocess.run(restart, user=os.stat(folder).st_uid, cwd=folder, check=True, capture_output=True)
        assert store.add_trials("r", [a_trial()]) == 1
    with store.claim("r"):
        assert list(store.trials("r")) == [a_trial()]


@on_team
def test_a_name_too_long_to_index_is_explained(store):
    with pytest.raises(InputError, match="under 2,000 bytes"):
        add_run(store, "r", a_trial(random.Random(0).randbytes(2000).hex()))
    assert not store.list_runs() and not list(store.artifacts.files("traces"))


def test_a_server_that_is_away_is_named_without_its_password(closed_port, tmp_path):
    with pytest.raises(PlatformError, match="can be reached") as failure:
        open_store(f"postgresql://me:hunter2@127.0.0.1:{closed_port}/db", artifacts=tmp_path)
    assert "hunter2" not in str(failure.value)


@pytest.mark.parametrize(
    ("unset", "message"),
    [("AWS_SECRET_ACCESS_KEY", "set AWS_ACCESS_KEY_ID"), ("AWS_ALLOW_HTTP", "not encrypted")],
)
def test_s3_settings_that_cannot_work_are_refused_before_any_request(s3_url, monkeypatch, unset, message):
    require_credentials()
    monkeypatch.delenv(unset)
    with pytest.raises(InputError, match=message):
        require_credentials()


@on_team
def test_a_wrong_s3_key_stores_no_trial(store, monkeypatch):
    store.create_run(a_run("r"), infos("a"), None)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "another-dummy")
    with open_store() as wrong, pytest.raises(PlatformError, match="Cannot write"):
        wrong.add_trials("r", [a_trial()])
    assert store.totals("r").total == 0
