"""A remembered figure is used until, and only until, something that it rests on changes."""

import time

import pytest
from msgspec.structs import replace

from seatrial.history import cache
from seatrial.history.cache import cached
from seatrial.server import warming
from seatrial.store.schema import figures
from seatrial.store.store import Store, open_store
from tests.labels.conftest import desk  # noqa: F401
from tests.server.helper import save
from tests.store.records import a_trial, add_scores

PATHS = ["/api/runs/new", "/api/runs/new/gate", "/api/runs/new/comparison?baseline=old"]
HISTORY = ["/api/trend", "/api/leaderboard"]


@pytest.fixture
def server(serve):
    server = serve()
    save(server.store, "old", ["11111"] * 10, label="v1")
    save(server.store, "new", ["11111"] * 9 + ["10100"], day=1, label="v2", baseline="old")
    return server


def answers(server, paths):
    return [server.http.get(path).raise_for_status().json() for path in paths]


def all_differ(before, after):
    return all(old != new for old, new in zip(before, after, strict=True))


def test_once_warm_no_request_reads_a_runs_results(server, monkeypatch):
    monkeypatch.setattr(warming, "_LARGE", 50)
    monkeypatch.setattr(warming, "_MEDIUM", 50)
    warming.warm(server.store)
    monkeypatch.delattr(Store, "results")
    assert answers(server, [*PATHS, *HISTORY, "/api/runs/new/flaky"])[0]["summary"]["trials"]["failed"] == 3


def test_the_side_process_makes_figures_unasked(serve):
    store = serve().store

    def made():
        with store.db.read() as connection:
            return connection.execute(figures.select().filter_by(team="other")).first()

    with warming.background_warming(store):
        save(store.of_team("other"), "medium", "1" * 100)
        deadline = time.monotonic() + 60
        while not made():
            assert time.monotonic() < deadline
            time.sleep(0.1)


@pytest.mark.parametrize("run", ["old", "new"])
def test_rescoring_either_run_renews_every_figure(server, run):
    before = answers(server, PATHS + HISTORY)
    with open_store() as elsewhere:
        add_scores(elsewhere, run, [a_trial("c0", 0, "failed")])
    assert all_differ(before, answers(server, PATHS + HISTORY))


def test_resuming_renews_the_verdict(serve):
    server = serve()
    save(server.store, "new", "1111", status="interrupted")

    def seen():
        [report] = answers(server, ["/api/runs/new"])
        return report["summary"]["trials"]["total"], report["verdict"]["decision"]

    assert seen() == (4, "review")
    server.store.add_trials("new", [a_trial("c0", 1)])
    assert seen() == (5, "review")
    server.store.update_run(replace(server.store.find_run("new"), status="finished"))
    assert seen() == (5, "ship")


def test_quarantine_and_release_renew_the_verdict(server):
    before = answers(server, PATHS)
    assert server.http.post("/api/runs/new/quarantine").json()["flaky"][0]["case"] == "c9"
    assert all_differ(before, answers(server, PATHS))
    server.http.post("/api/quarantine/release", json={"cases": ["c9"]}).raise_for_status()
    assert answers(server, PATHS) == before


def test_the_gate_follows_a_promotion(server):
    assert answers(server, ["/api/runs/old/gate"])[0]["comparison"] is None
    server.http.post("/api/runs/new/promote").raise_for_status()
    assert answers(server, ["/api/runs/old/gate"])[0]["comparison"]["baseline"] == "new"


def test_a_label_given_through_one_run_renews_another(serve, desk):  # noqa: F811
    desk.run("first", [(1, 5)])
    desk("import", "results", "answers.json", "--suite", "suite.yaml", "--name", "second")
    http = serve(sign_in=True).client("editor")

    def seen():
        verdict = http.get("/api/runs/second").json()["verdict"]["decision"]
        [item] = http.get("/api/runs/second/review?every=true").json()["items"]
        return (
            verdict,
            item["label"],
            item["by"][:6],
            http.get("/api/runs/second/trial?case=c0").json()["trial"]["result"]["status"],
        )

    assert seen() == ("ship", None, "", "passed")
    [item] = http.post("/api/runs/first/sample", json={"trials": 1}).json()
    label = {"id": item["id"], "label": 1, "by": "somebody else"}
    assert (
        http.post("/api/runs/first/labels", json={"labels": [label]}).json()["verdict"]["decision"] == "block"
    )
    assert seen() == ("block", 1, "editor", "failed")
    assert http.get("/api/runs/first/calibration").json()["standing"]["dimensions"][0]["labels"] == 1
    http.delete(f"/api/runs/first/labels/{item['id']}").raise_for_status()
    assert seen() == ("ship", None, "", "passed")


def test_another_version_works_its_figures_out_anew(server, monkeypatch):
    runs = [server.store.find_run("new")]
    assert [cached(server.store, "n", runs, int, lambda n=n: n) for n in (1, 2)] == [1, 1]
    monkeypatch.setattr(cache, "code_digest", lambda: "another")
    assert cached(server.store, "n", runs, int, lambda: 3) == 3


def test_a_figure_made_while_its_run_changed_is_not_used(server):
    store, runs = server.store, [server.store.find_run("new")]
    assert cached(store, "n", runs, int, lambda: store.add_trials("new", [a_trial("c0", 5)])) == 1
    assert cached(store, "n", runs, int, lambda: 2) == 2
