import json

import pytest
from msgspec.structs import replace

from tests.server.helper import follow, write_suite


def start(http, **request):
    answer = http.post("/api/runs", json={"suite": "support", **request})
    assert answer.status_code == 201, answer.text
    return answer.json()


def test_a_teams_registered_agents_run_in_a_sandbox_under_the_operators_policy(serve, project):
    write_suite(project)
    project.write("policy.yaml", {"min_correctness": 0.9})
    entry = {
        "file": "suite.yaml",
        "team": "payments",
        "agents": {"rude": "agent.py:rude"},
        "policy": "policy.yaml",
    }
    server = serve(registry=project.write("registry.yaml", {"suites": [entry]}), sign_in=True)
    http, token = server.client("editor", "payments"), server.token("viewer", "payments")

    def verdict(run):
        with server.socket(f"/api/runs/{run['id']}/live", authorization=f"Bearer {token}") as socket:
            return [json.loads(text) for text in socket][-1]["verdict"]

    good = start(http, label="v1")
    assert verdict(good) == "ship"
    assert good["sandbox"] in ("namespace", "landlock") and good["settings"]["floors"] == {
        "min_correctness": 0.9
    }
    bad = start(http, agent="rude", baseline="v1", label="main")
    assert (verdict(bad), bad["baseline"], bad["team"]) == ("block", good["id"], "payments")
    again = start(http, agent="rude", baseline="main", label="main")
    assert (verdict(again), again["baseline"]) == ("block", good["id"])
    assert (
        http.get(f"/api/runs/{bad['id']}/gate?baseline=main").json()["comparison"]["baseline"] == good["id"]
    )
    assert http.get(f"/api/runs/{bad['id']}/trial?case=b").json()["case"]["input"] == "Help"
    assert project.json("show", "v1", env={"SEATRIAL_TEAM": "payments"})["run"] == good["id"]
    assert server.store.list_runs() == []
    assert server.client("admin").post("/api/runs", json={"suite": "support"}).status_code == 404
    assert http.post("/api/runs", json={"suite": "support", "approve": True}).status_code == 403


def test_a_retry_is_gated_against_the_stored_copy_of_a_baseline_file(serve, project):
    suite, file, elsewhere = write_suite(project), project.folder / "v1.json", {"SEATRIAL_TEAM": "elsewhere"}
    good = project.json("run", suite, "--name", "v1", env=elsewhere)["run"]
    project.seatrial("baseline", "export", "v1", "--out", file, env=elsewhere, exit_code=0)
    rude = ("--agent", "agent.py:rude", "--name", "main", "--baseline", file)
    blocked = project.json("run", suite, *rude, exit_code=1)["run"]
    file.unlink()
    entry = {"file": "suite.yaml", "agents": {"rude": "agent.py:rude"}}
    server = serve(registry=project.write("registry.yaml", {"suites": [entry]}))

    def gated(run, baseline):
        return server.http.get(f"/api/runs/{run}/gate", params={"baseline": baseline}).json()

    again = start(server.http, agent="rude", baseline="main", label="main")
    with server.socket(f"/api/runs/{again['id']}/live") as socket:
        assert [json.loads(text) for text in socket][-1]["verdict"] == "block"
    assert again["baseline"] == good
    report = gated(blocked, "main")
    assert report["comparison"]["baseline"] == good
    assert (
        report["verdict"]["notes"]
        == project.json("gate", blocked, "--baseline", "main", exit_code=1)["notes"]
    )
    # Naming a blocked run by its id accepts it.
    assert gated(blocked, again["id"])["comparison"]["baseline"] == again["id"]


def test_cancel_keeps_finished_trials_and_resume_goes_on(serve, project):
    server = serve(write_suite(project, slow=1))
    server.site.queue._most_runs = 1
    run = start(server.http)["id"]
    with server.socket(f"/api/runs/{run}/live") as socket:
        while json.loads(socket.recv(30))["totals"]["total"] < 2:
            pass
    assert server.http.post("/api/runs", json={"suite": "support"}).status_code == 429
    assert server.http.post(f"/api/runs/{run}/cancel").json()["status"] == "interrupted"
    assert follow(server, run)[-1]["totals"]["passed"] == 2
    assert server.http.post(f"/api/runs/{run}/resume").json()["status"] == "running"
    server.site.queue.close()
    assert server.store.find_run(run).status == "interrupted"


@pytest.mark.parametrize(
    ("request_", "status"),
    [
        ({"agent": "agent.py:rude"}, 404),
        ({"agent": {"command": ["true"]}}, 422),
        ({"agent": {"url": "http://shop.test/"}}, 422),
        *(({key: "process"}, 422) for key in ("sandbox", "policy", "record", "replay", "baseline_ref")),
        ({"max_repeats": 3}, 422),
        ({"selection": {"ids": ["nothing"]}}, 422),
    ],
)
def test_a_request_names_no_code_file_or_sandbox(serve, project, request_, status):
    server = serve(write_suite(project))
    assert server.http.post("/api/runs", json={"suite": "support", **request_}).status_code == status
    assert server.store.list_runs() == []


def test_a_suite_that_confines_nothing_is_not_started(serve, project):
    answer = serve(write_suite(project, sandbox="process")).http.post("/api/runs", json={"suite": "support"})
    assert answer.status_code == 422 and "confines nothing" in answer.text


@pytest.mark.parametrize("option", [("--sandbox", "process"), ("--agent", "agent.py:rude")])
def test_a_terminals_options_are_not_taken_up_by_resuming(serve, project, option):
    server = serve(write_suite(project))
    run = server.store.find_run(project.json("run", "suite.yaml", *option)["run"])
    server.store.update_run(replace(run, status="interrupted"))
    answer = server.http.post(f"/api/runs/{run.id}/resume")
    assert answer.status_code == 409 and "does not offer" in answer.text
