"""The graph, snapshot, baseline file and recording that the release wrote still serve, and digests are the same."""

from datetime import UTC, datetime

from seatrial.graph import LiveSellerData
from tests.released.helper import SELLER, digests, graph_answers, lost, printed, stored_run


def test_cases_and_judges_keep_their_digests(shop, project, models):
    """A case whose digest changed would no longer be compared with any stored baseline."""
    run = project.json("run", "every_key.yaml", exit_code=1)
    # The agent's digest now covers this machine too. A test of resuming checks that the old one is still known.
    del shop["digests"]["agent"]["digest"]
    now = digests(run["run"])
    # The checks' version has risen, so that no trial scored by the old reading of text is reused.
    assert all(now["scorers"][case] != then for case, then in shop["digests"].pop("scorers").items())
    assert lost(shop["digests"], now) == []


def test_the_graph_answers_every_query(expected):
    data = LiveSellerData(**SELLER, now=datetime(2026, 3, 2, 9, tzinfo=UTC))
    assert lost(expected["graph"], graph_answers(data)) == []


def test_the_graph_knows_the_exports_that_it_holds(expected):
    report = printed(f"graph ingest exports --org vendor --user {SELLER['user']}")
    assert (report["added"], report["updated"], report["unchanged"]) == (0, 0, 169)


def test_the_snapshot_serves_a_trial(shop, project):
    run = project.json("run", "seller.yaml", exit_code=0)
    [before] = [each["trials"][0] for each in shop["runs"].values() if each["run"]["label"] == "seller"]
    [trial] = stored_run(run["run"])["trials"]
    assert trial["trace"]["output"] == before["trace"]["output"]
    assert lost(before["trace"]["steps"][0]["result"], trial["trace"]["steps"][0]["result"]) == []


def test_the_baseline_file_gates_a_run_in_an_empty_store(shop, project, models):
    arguments = ["run", "suite.yaml", "--baseline", "baseline.json", "--agent", "agent.py:worse"]
    comparison = project.json(*arguments, exit_code=1, env={"SEATRIAL_STORE": "empty"})["comparison"]
    assert (comparison["baseline"], comparison["cases"]) == (shop["commands"]["show v1"]["run"], 4)
    assert lost({"baseline": 1, "candidate": 0}, comparison["metrics"]["pass_rate"]) == []


def test_the_recording_replays(shop, project, monkeypatch):
    """No model is reachable, so the agent's and the simulated user's replies can only be the recorded ones."""
    monkeypatch.setenv("SEATRIAL_STORE", "empty")
    run = project.json("run", "suite.yaml", "--replay", "recording", exit_code=0)
    recorded = {
        key: shop["commands"]["show v1"][key] for key in ("trials", "tokens", "cost_usd", "satisfaction")
    }
    assert lost(recorded, run) == []
