"""The stores and the backup that the release wrote open whole, and what they hold still works."""

import os
import queue
import subprocess
import time
from pathlib import Path

import psycopg

import seatrial
from tests.released.helper import HOOK_SECRET, lost, plain, printed, receiving, serving, stored_run

# The gate works these out again on each reading, by today's statistics and in today's words.
RECOMPUTED = {"verdict", "reasons", "notes", "comparison", "outdated", "pass_rate_interval", "pass_rate_se"}


def stored_part(value):
    if isinstance(value, dict):
        return {key: stored_part(each) for key, each in value.items() if key not in RECOMPUTED}
    return [stored_part(each) for each in value] if isinstance(value, list) else value


def assert_whole(expected):
    assert lost(expected["runs"], {run: stored_run(run) for run in expected["runs"]}) == []
    today = {line: printed(line) for line in expected["commands"]}
    assert lost(stored_part(expected["commands"]), today) == []


def labelled(expected, label):
    [found] = [each for each in expected["runs"].values() if each["run"]["label"] == label]
    return found


def test_the_store_opens_whole(expected):
    assert_whole(expected)


def test_every_documented_reader_gives_the_stored_trials(shop):
    run = labelled(shop, "v2")["run"]["id"]
    trials = shop["runs"][run]["trials"]
    results = [trial["result"] for trial in trials]
    with seatrial.open_store() as store:
        assert [each.run.id for each in store.list_runs(limit=50)] == list(shop["runs"])
        assert lost(results, plain(store.results(run).results)) == []
        assert lost([results], [plain(each.results) for each in store.results_of([run])]) == []
        assert lost(trials[0], plain(store.trial(run, results[0]["case"], 0))) == []
        outputs = [[trial["result"], trial["trace"]["output"]] for trial in trials]
        assert lost(outputs, plain(list(store.outputs(run)))) == []


def test_the_backup_restores_whole(shop, project, monkeypatch):
    monkeypatch.setenv("SEATRIAL_STORE", "restored")
    project.seatrial("store", "restore", "backup", exit_code=0)
    assert_whole(shop)


def test_tokens_sign_in_with_their_teams_and_roles(expected, project):
    def bearer(name):
        return {"authorization": f"Bearer {expected['tokens'][name]}"}

    with serving(project.command("serve", "--sign-in")) as http:
        today = {route: http.get(route, headers=bearer("admin")).json() for route in expected["routes"]}
        assert lost(stored_part(expected["routes"]), today) == []
        reader = {"name": "reader", "team": "payments", "role": "viewer"}
        assert lost(reader, http.get("/api/me", headers=bearer("payments")).json()) == []
        assert http.get("/api/me", headers=bearer("revoked")).status_code == 401


def test_datasets_pull_and_run(expected, project):
    printed("dataset pull refunds@2 --out pulled.yaml")
    assert Path("pulled.yaml").read_text() == expected["pulled"]

    held_out = project.json("run", "exam.yaml", exit_code=0)
    assert held_out["trials"]["passed"] == 2
    assert lost(labelled(expected, "exam")["cases"], stored_run(held_out["run"])["cases"]) == []


def test_the_promoted_baseline_gates_a_new_run(expected, project, models):
    worse = project.json("run", "suite.yaml", "--agent", "agent.py:worse", exit_code=1)
    assert worse["comparison"]["baseline"] == labelled(expected, "v1")["run"]["id"]
    assert worse["comparison"]["cases"] == 4


def test_the_quarantine_sets_its_case_aside(shop, project, models):
    run = project.json("run", "flaky.yaml", "--agent", "agent.py:unlucky", exit_code=0)
    assert run["trials"]["failed"] == 1
    printed("quarantine release coin")
    assert printed(f"gate {run['run']}")["verdict"] == "block"


def test_labels_overrule_the_judge_on_the_same_answers(shop, project, models):
    """The judge passes `wet`, and a person failed it."""
    run = project.json("run", "judged.yaml", exit_code=1)
    statuses = {each["case"]: each["status"] for each in printed(f"show {run['run']} --trials")}
    assert statuses == {"late": "passed", "lost": "passed", "wet": "failed", "rude": "failed"}


def test_an_interrupted_run_resumes(shop, project, models):
    before = labelled(shop, "cut-short")
    run = before["run"]["id"]
    resumed = project.json("run", "suite.yaml", "--resume", run, "--budget", 1)
    assert (resumed["status"], resumed["trials"]["passed"]) == ("finished", 8)
    assert lost(before["trials"], stored_run(run)["trials"][: len(before["trials"])]) == []


def test_stored_traces_score_the_same_again(shop, project):
    before = labelled(shop, "v1")
    project.seatrial("rescore", "v1", "--suite", "suite.yaml", exit_code=0)
    # The scorer's digest covers the version of the checks, which has risen.
    trials = [{key: value for key, value in each.items() if key != "scorer"} for each in before["trials"]]
    assert lost(trials, stored_run("v1")["trials"]) == []


def test_a_worker_finishes_the_queued_run(team, project, models):
    with subprocess.Popen(project.command("worker")) as worker, seatrial.open_store() as store:
        try:
            give_up_at = time.monotonic() + 120
            while store.find_run("queued").status == "running":
                assert worker.poll() is None and time.monotonic() < give_up_at
                time.sleep(0.1)
        finally:
            worker.terminate()
    run = printed("show queued")
    assert (run["status"], run["trials"]["failed"], run["trials"]["errored"]) == ("finished", 0, 0)
    assert run["cases"] == 4


def test_the_server_delivers_the_alert_that_was_pending(team, project):
    with psycopg.connect(os.environ["SEATRIAL_STORE"]) as database:
        # The retry is due now, whatever this machine's clock says.
        database.execute("UPDATE server_duties SET due_at = now() WHERE due_at IS NOT NULL")
    alerts = queue.Queue()
    with receiving(alerts.put) as url:
        hook = {"HOOK_URL": url, "HOOK_SECRET": HOOK_SECRET}
        with serving(project.command("serve", "--registry", "registry.yaml"), env=os.environ | hook):
            assert lost(team["alerts"], [alerts.get(timeout=60)]) == []


def assert_a_review_can_be_accepted():
    """The run has no class labels, so this policy cannot be measured."""
    Path("floors.yaml").write_text("min_metrics: {macro_f1: 0.5}\n")
    assert seatrial.gate("v1", policy="floors.yaml").verdict.decision == "review"
    seatrial.accept("v1", "It is no classifier.", policy="floors.yaml")
    assert seatrial.gate("v1", policy="floors.yaml").verdict.accepted.reason == "It is no classifier."


def test_the_upgraded_store_keeps_acceptances(expected):
    assert_a_review_can_be_accepted()


def test_the_restored_backup_keeps_acceptances(shop, project, monkeypatch):
    monkeypatch.setenv("SEATRIAL_STORE", "restored")
    project.seatrial("store", "restore", "backup", exit_code=0)
    assert_a_review_can_be_accepted()
