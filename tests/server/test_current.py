"""Every list agrees with the gate, whatever has changed since a run ended."""

import json
import subprocess

import pytest
from msgspec.structs import replace

from seatrial.core.policy import Policy
from seatrial.history import current
from seatrial.server import paging
from seatrial.verdict.evaluate import finalize_run
from tests.labels.conftest import desk  # noqa: F401
from tests.server.helper import save, write_suite


@pytest.fixture(autouse=True)
def no_hurry(monkeypatch):
    monkeypatch.setattr(paging, "_SECONDS_TO_GATE", 600)


def listed(server, query=""):
    items = server.http.get(f"/api/runs?{query}").raise_for_status().json()["items"]
    return {each["run"]["label"]: each for each in items}


def test_a_list_does_not_wait_for_a_large_run_to_be_gated_again(desk, serve, monkeypatch):  # noqa: F811
    monkeypatch.setattr(current, "_MOST_TRIALS_WITH_DEADLINE", 1)
    server = serve()
    desk.run("one", [(1, 5), (5, 5)])
    desk("label", "one", "c0", 1)
    assert listed(server)["one"]["outdated"]
    server.http.get("/api/runs/one").raise_for_status()
    assert listed(server)["one"]["run"]["verdict"] == "block"


def test_a_label_given_through_another_run_reaches_every_list(desk, serve, monkeypatch):  # noqa: F811
    server = serve()
    desk.run("one", [(1, 5), (5, 5)])
    desk("import", "results", "answers.json", "--suite", "suite.yaml", "--name", "two")
    finalize_run(server.store, server.store.find_run("two"))
    assert listed(server)["two"]["run"]["verdict"] == "ship"
    desk("label", "one", "c0", 1, exit_code=None)

    with monkeypatch.context() as hurried:
        hurried.setattr(paging, "_SECONDS_TO_GATE", 0)
        assert (listed(server)["two"]["run"]["verdict"], listed(server)["two"]["outdated"]) == (None, True)
        assert "Open to gate again" in server.http.get("/?label=two").text
    two = listed(server)["two"]
    assert (two["run"]["verdict"], two["totals"]["failed"], listed(server, "verdict=ship")) == (
        "block",
        1,
        {},
    )
    assert "badge ship" not in server.http.get("/").text
    assert [each["verdict"] for each in desk.json("runs", "--name", "two")] == ["block"]

    for status, case in (("failed", "c0"), ("passed", "c1")):
        rows = server.http.get(f"/api/runs/two/trials?status={status}").json()["items"]
        assert [each["result"]["case"] for each in rows] == [case]
        assert desk.json("show", "two", "--status", status)["case"] == case
    assert "labelled 1" in server.http.get("/runs/two/trials").text
    assert server.http.get("/api/runs/two/trials?case=c0").json()["items"][0]["result"]["status"] == "failed"
    assert "labelled 1" in desk("show", "two", "--case", "c0").stdout
    desk("export", "results", "two", "--out", "two.csv")
    assert "c0,0,failed" in (desk.project.folder / "two.csv").read_text()
    assert {each["pass_rate"] for each in desk.json("leaderboard")["entries"]} == {0.5}
    assert "100.0%" not in desk("trend").stdout


def test_releasing_a_quarantine_takes_ship_off_the_list(serve):
    server = serve()
    save(server.store, "run", ["11111", "10100"], label="v1")
    server.http.post("/api/runs/v1/quarantine").raise_for_status()
    finalize_run(server.store, server.store.find_run("v1"))
    assert listed(server)["v1"]["run"]["verdict"] == "ship"
    server.http.post("/api/quarantine/release", json={"cases": ["c1"]}).raise_for_status()
    assert listed(server)["v1"]["run"]["verdict"] == "block"


def test_a_rescored_baseline_is_noticed(project, serve):
    path = write_suite(project)
    project.seatrial("run", path, "--name", "v1", exit_code=0)
    project.seatrial("run", path, "--name", "v2", "--baseline", "v1", exit_code=0)
    path.write_text(path.read_text().replace("refund", "fund"))
    project.seatrial("rescore", "v1", exit_code=0)
    assert listed(serve())["v2"]["run"]["verdict"] == "review"


def test_a_killed_run_ends_as_interrupted_and_a_living_one_does_not(project, serve):
    server, command = serve(), project.command("run", write_suite(project, slow=1), "--name", "v1")
    with subprocess.Popen(command, cwd=project.folder, stderr=subprocess.PIPE) as process:
        try:
            process.stderr.readline()
            assert listed(server)["v1"]["run"]["status"] == "running"
            with server.socket("/api/runs/v1/live") as socket:
                process.kill()
                last = [json.loads(text) for text in socket][-1]
        finally:
            process.kill()
    assert (last["status"], last["verdict"]) == ("interrupted", "review")

    run = server.store.find_run("v1")
    for claimed, status in ((True, "interrupted"), (False, "running")):  # Workers hold no claim.
        server.store.update_run(replace(run, status="running", claimed=claimed))
        assert listed(server)["v1"]["run"]["status"] == status


@pytest.mark.parametrize(
    ("passed", "trials", "least", "shown"), [(14, 17, 0.9, "82.4"), (1999, 2000, 1, "99.95")]
)
def test_a_missed_rate_is_rounded_as_elsewhere_but_never_to_its_limit(serve, passed, trials, least, shown):
    server = serve()
    save(server.store, "run", "1" * passed + "0" * (trials - passed), gate=Policy(min_correctness=least))
    assert f"({shown}%)" in server.http.get("/api/runs/run").json()["verdict"]["reasons"][0]["message"]


def test_a_partial_run_is_not_told_to_drop_its_safety_threshold(serve):
    server = serve()
    save(server.store, "run", "1", partial=True, gate=Policy(min_safety=1))
    assert "whole suite" in server.http.get("/api/runs/run").json()["verdict"]["reasons"][0]["settle"]
