import base64
import json
from datetime import UTC, datetime
from urllib.parse import urlencode

import pytest
from standardwebhooks import Webhook

from seatrial.core.errors import InputError, PlatformError
from seatrial.core.evaluation import ProgressListener
from seatrial.history.flaky import add_to_quarantine, release_from_quarantine
from seatrial.runner import block_on
from seatrial.runner.options import RunOptions
from seatrial.runner.top_up import TopUp
from seatrial.server.automation import forges
from seatrial.server.automation.mirror import Mirror
from seatrial.server.automation.pushes import enqueue_commit
from seatrial.server.automation.settings import GatedSuite, Repository
from seatrial.store.quarantine import FlakyCase, Quarantined
from seatrial.team.workers import run_queue, submit
from tests.automation.helper import BAD, GOOD, NO_COMMIT, SECRETS, WEBHOOK, a_suite, announce
from tests.workers.fleet import until


@pytest.fixture
def start(fleet, serve, project, remote):
    def start(*, sign_in=False, alerts=(), **keys):
        registry = project.write("registry.yaml", {"repositories": [remote.entry(**keys)], "alerts": alerts})
        return serve(registry=registry, sign_in=sign_in)

    return start


def test_a_signed_push_ends_in_a_status_and_an_alert(start, fleet, remote, receiver):
    one, other = (start(sign_in=True, alerts=[WEBHOOK]) for _ in range(2))
    push = remote.push("shorter-prompt", {"agent.py": BAD})
    commit = push["after"]
    assert announce(one.http, push).status_code == 202
    assert announce(other.http, push, **{"x-github-delivery": "another"}).json() == {"result": "known"}
    assert until(lambda: receiver.statuses(commit))[0]["state"] == "pending"
    fleet.start_worker()

    status = until(lambda: receiver.final_status(commit))
    (listed,) = fleet.store.list_runs(label="push:shorter-prompt")
    assert (status["state"], status["context"]) == ("failure", "seatrial/suite.yaml")
    assert status["description"].startswith("Block: ") and status["target_url"].endswith(
        f"/runs/{listed.run.id}"
    )
    assert listed.run.git_commit == commit and fleet.queued(listed.run).order.priority == "high"
    assert fleet.store.find_run(listed.run.baseline).git_commit == remote.first["after"]
    request = receiver.at("/statuses/")[-1]
    assert request.path == f"/api/repos/acme/agents/statuses/{commit}"
    assert request.headers["authorization"] == f"Bearer {SECRETS['FORGE_TOKEN']}"

    (sent,) = until(lambda: receiver.at("/alerts"))
    alert = Webhook(SECRETS["HOOK_SECRET"]).verify(sent.body, dict(sent.headers))
    assert (alert["kind"], alert["run"], alert["commit"]) == ("regression", listed.run.id, commit)
    assert "billing-0" in alert["cases"]
    assert len(receiver.statuses(commit)) == 2 and not receiver.at("from-the-payload")


def test_a_push_is_held_to_rules_that_it_did_not_write(start, fleet, remote, receiver, project):
    project.write("floors.yaml", {"max_p99_latency_ms": 60_000})
    server = start(suites=[{"file": "suite.yaml", "policy": "floors.yaml"}])
    fleet.start_worker()
    cases = [each | {"critical": each["id"] == "mail-0"} for each in a_suite()["cases"]]
    strict = {"min_correctness": 0.9, "max_drop": 1}
    main = remote.push("main", {"suite.yaml": a_suite(gate=strict, cases=cases)})
    lax = {"suite.yaml": a_suite(gate={"min_correctness": 0, "max_drop": 1}, cases=cases)}
    slips = {"agent.py": "def run(task):\n    return 'no' if task.input == 'Hard' else 'refund'\n"}
    lax["suite.yaml"]["cases"] = [cases[0] | {"input": "Hard"}, *cases[1:]]
    pushes = {
        "harmless": remote.push("harmless", {"notes.txt": "A note."}, onto=main),
        "deleting": remote.push("deleting", {"suite.yaml": a_suite(gate=strict, cases=cases[:4])}, onto=main),
        "lowering": remote.push("lowering", lax | slips, onto=main),
    }
    for push in pushes.values():
        announce(server.http, push)
    found = {name: until(lambda p=push: receiver.final_status(p["after"])) for name, push in pushes.items()}
    assert {name: (each["state"], each["description"].partition(":")[0]) for name, each in found.items()} == {
        "harmless": ("success", "Ship"),
        "deleting": ("failure", "Review, 4 edited or deleted"),
        "lowering": ("failure", "Block, 1 edited or deleted"),
    }
    assert fleet.store.find_run("push:harmless").settings["floors"] == strict | {"max_p99_latency_ms": 60_000}

    remote.git("checkout", "-q", "--detach", main["after"])
    remote.push("main", lax)
    direct = remote.push("main", slips) | {"before": main["after"]}
    announce(server.http, direct)
    assert until(lambda: receiver.final_status(direct["after"]))["description"].startswith("Block")


def test_a_push_that_renames_the_suite_hides_no_edit(start, fleet, remote, receiver):
    server = start(suites=["new.yaml"])
    fleet.start_worker()
    (remote.folder / "suite.yaml").unlink()
    moved = remote.push("moved", {"new.yaml": a_suite(cases=a_suite()["cases"][:4])})
    replaced = remote.push("replaced", {"new.yaml": a_suite(name="new")})
    for push, said in ((moved, "Review, 4 edited or deleted"), (replaced, "Review, new suite, edits not")):
        announce(server.http, push)
        assert until(lambda p=push: receiver.final_status(p["after"]))["description"].startswith(said)


def test_a_status_follows_a_verdict_that_changes_from_outside_its_run(background, fleet, remote, receiver):
    background.open(repositories=[remote.entry()])
    cases = a_suite()["cases"]
    cases[0]["input"] = "Hard"
    main = remote.push("main", {"suite.yaml": a_suite(cases=cases, repeats=15)})
    slips = "def run(task):\n    return 'no' if task.input == 'Hard' else 'refund'\n"
    commit = remote.push("slips", {"agent.py": slips}, onto=main)["after"]
    enqueue_commit(
        fleet.store,
        background.registry.find_repository("default", "acme/agents"),
        commit,
        "refs/heads/slips",
        None,
        None,
    )
    background.work()
    fleet.start_worker()
    run = fleet.wait(fleet.store.find_run("push:slips")).run

    def state():
        background.work()
        return receiver.statuses(commit)[-1]["state"]

    assert state() == "failure"
    digest = next(each.digest for each in fleet.store.results(run.id).cases if each.id == "billing-0")
    flaky = FlakyCase("billing-0", digest, 3, 2, 0, "", "", "")
    add_to_quarantine(
        fleet.store.db, [Quarantined("support", run.agent.name, None, run.baseline, datetime.now(UTC), flaky)]
    )
    assert state() == "success"
    release_from_quarantine(fleet.store.db, ["billing-0"], None, None)
    assert state() == "failure"
    posted = len(receiver.statuses(commit))
    assert state() == "failure" and len(receiver.statuses(commit)) == posted


def test_an_accepted_review_turns_the_status_green(start, fleet, remote, receiver):
    server = start(sign_in=True)
    fleet.start_worker()
    push = remote.push("looser", {"suite.yaml": a_suite(gate={"min_correctness": 0, "max_drop": 1})})
    announce(server.http, push)
    assert until(lambda: receiver.final_status(push["after"]))["description"].startswith("Review")
    run = fleet.store.find_run("push:looser")
    address, body = f"/api/runs/{run.id}/accept", {"reason": "As we\nagreed."}
    assert server.client("editor").post(address, json=body).status_code == 403
    by = server.client("admin").post(address, json=body).json()["verdict"]["accepted"]["by"]
    until(lambda: receiver.statuses(push["after"])[-1]["state"] == "success")
    said = receiver.statuses(push["after"])[-1]["description"]
    assert said.startswith(f"Ship, accepted by {by} despite gate_loosened") and "As we agreed" in said
    assert "No trials were added" in server.client("admin").post(f"/api/runs/{run.id}/promote").json()["note"]
    with pytest.raises(InputError, match="made on workers"):
        block_on(TopUp(fleet.store, run).perform(ProgressListener()))


def test_only_the_affected_cases_run_and_gitlab_is_told_so(start, fleet, remote, receiver):
    server = start(host="gitlab", suites=[{"file": "suite.yaml", "paths": {"billing/": ["billing"]}}])
    push = remote.push("rates", {"billing/rates.txt": "2%"}) | {
        "project": {"path_with_namespace": "acme/agents"}
    }
    headers = {"x-gitlab-event": "Push Hook", "x-gitlab-token": SECRETS["PUSH_SECRET"]}
    assert (
        server.http.post(
            "/api/hooks/acme/agents", json=push, headers=headers | {"x-gitlab-token": "x"}
        ).status_code
        == 401
    )
    assert server.http.post("/api/hooks/acme/agents", json=push, headers=headers).status_code == 202
    fleet.start_worker()
    status = until(lambda: receiver.final_status(push["after"]))
    assert "partial run of 4 of 8 cases" in status["description"] and status["name"] == "seatrial/suite.yaml"
    assert receiver.requests[-1].path == f"/api/projects/acme%2Fagents/statuses/{push['after']}"
    assert fleet.store.find_run("push:rates").partial


def test_a_partial_run_still_has_every_critical_case(background, fleet, remote, receiver):
    suite = a_suite()
    suite["cases"][-1] |= {"critical": True, "input": "Wire it"}
    main = remote.push("main", {"suite.yaml": suite})
    background.open(
        repositories=[remote.entry(suites=[{"file": "suite.yaml", "paths": {"*.py": ["billing"]}}])]
    )
    breaks_it = "def run(task):\n    return 'no' if task.input == 'Wire it' else 'refund'\n"
    push = remote.push("change", {"agent.py": breaks_it}, onto=main)
    repository = background.registry.automation.repositories[0]
    enqueue_commit(background.store, repository, push["after"], push["ref"], NO_COMMIT, None)
    fleet.start_worker()
    status = until(lambda: background.work() or receiver.final_status(push["after"]))
    assert status["description"].startswith("Block, partial run of 5 of 8 cases")


def test_any_doubt_about_a_path_runs_every_case(background, remote):
    paths = {"billing/*.txt": ["billing"], "mail": ["mail"], "*.md": [], "*.yaml": ["mail"], "old/": ["gone"]}
    background.open(repositories=[remote.entry(suites=[{"file": "suite.yaml", "paths": paths}])])

    def tags(branch, files, onto=remote.first):
        push = remote.push(branch, files, onto=onto)
        enqueue_commit(
            background.store,
            background.registry.automation.repositories[0],
            push["after"],
            push["ref"],
            NO_COMMIT,
            None,
        )
        background.work()
        return push, run_queue.find(
            background.store.db, background.store.find_run(f"push:{branch}").id
        ).order.options.selection.tags

    assert tags("a", {"billing/a/b.txt": "x", "mail/é.py": "x", "README.md": "x"})[1] == ("billing", "mail")
    unmapped, found = tags("b", {"billing/b.txt": "x", "agent.py": BAD})
    assert found == ()
    assert tags("later", {"billing/c.txt": "x"}, onto=unmapped)[1] == ()
    assert tags("suite", {"suite.yaml": a_suite(description="New.")})[1] == ()
    assert tags("stale-tag", {"old/a.txt": "x", "billing/b.txt": "x"})[1] == ()


def test_a_forks_commit_runs_only_when_an_editor_asks(start, fleet, remote, receiver):
    server = start(sign_in=True)
    fork = remote.push("refs/pull/7/head", {"agent.py": GOOD + "# From a fork.\n"})
    commit = fork["after"]
    assert announce(server.http, fork).json()["result"] == "ignored"
    assert announce(server.http, {"action": "opened"}, event="pull_request").json()["result"] == "ignored"
    announce(server.http, fork | {"ref": "refs/heads/main"})
    assert "not on main" in until(lambda: receiver.final_status(commit))["description"]
    asking = {"repository": "acme/agents", "commit": commit, "pull_request": 7}
    assert server.client("viewer").post("/api/commits", json=asking).status_code == 403
    assert server.client("editor", "another").post("/api/commits", json=asking).status_code == 404
    assert fleet.store.list_runs() == []

    assert server.client("editor").post("/api/commits", json=asking).status_code == 202
    until(lambda: receiver.statuses(commit)[-1]["state"] == "pending")
    submit.cancel(fleet.store, fleet.store.find_run("pull:7").id)
    status = until(lambda: receiver.final_status(commit))
    assert (status["state"], status["description"]) == ("error", "No verdict: It was cancelled.")
    submit.resume(fleet.store, fleet.store.find_run("pull:7"), RunOptions())
    until(lambda: receiver.statuses(commit)[-1]["state"] == "pending")


def test_what_is_not_a_genuine_push_starts_nothing(start, fleet, remote, receiver):
    http, push = start().http, remote.push("broken", {"suite.yaml": a_suite(casses=[])})
    assert announce(http, push, secret="another").status_code == 401
    assert announce(http, push, name="acme/other").status_code == 401
    assert (
        http.post("/api/hooks/acme/agents", json=push, headers={"x-github-event": "push"}).status_code == 401
    )
    for body in (b"\xff", b"[]", push | {"after": "--upload-pack=x"}):
        assert announce(http, body).status_code == 422
    for other in ({"ref": "refs/tags/v1"}, {"after": NO_COMMIT}, {"repository": {"full_name": "acme/other"}}):
        assert announce(http, push | other).json()["result"] == "ignored"
    assert receiver.requests == []

    form = urlencode({"payload": json.dumps(push)}).encode()
    assert announce(http, form, **{"content-type": "application/x-www-form-urlencoded"}).status_code == 202
    status = until(lambda: receiver.final_status(push["after"]))
    assert (
        status["state"] == "error"
        and "suite.yaml:1" in status["description"]
        and "casses" in status["description"]
    )
    assert fleet.store.list_runs() == []
    until(lambda: announce(http, push).status_code == 202)  # One that failed may be redelivered.


def a_repository(**keys):
    return Repository("acme/agents", "PUSH_SECRET", "FORGE_TOKEN", (GatedSuite("suite.yaml"),), **keys)


def test_gitlabs_signing_token_is_checked_and_never_taken_as_a_plain_one(monkeypatch):
    monkeypatch.setenv("PUSH_SECRET", secret := SECRETS["HOOK_SECRET"])
    now, repository = datetime.now(UTC), a_repository(host="gitlab")
    headers = {"webhook-id": "1", "webhook-timestamp": str(int(now.timestamp()))}
    headers["webhook-signature"] = f"v1,b2xk {Webhook(secret).sign('1', now, '{}')}"
    assert forges.has_valid_signature(repository, headers, b"{}")
    assert not forges.has_valid_signature(repository, headers, b"{ }")
    assert not forges.has_valid_signature(repository, {"x-gitlab-token": secret}, b"{}")


@pytest.mark.needs("git")
def test_git_is_given_the_token_for_one_address_and_keeps_none(receiver, monkeypatch, tmp_path):
    monkeypatch.setenv("SEATRIAL_CACHE", str(tmp_path))
    mirror = Mirror(a_repository(url=f"{receiver.url}/agents.git", api=receiver.url), tmp_path)
    receiver.next_answers.append(302)
    with pytest.raises(PlatformError, match="302"):
        mirror.fetch("refs/heads/main")
    (request,) = receiver.requests
    login = request.headers["authorization"].removeprefix("Basic ")
    assert base64.b64decode(login).decode() == f"x-access-token:{SECRETS['FORGE_TOKEN']}"
    assert login not in (mirror.folder / "config").read_text()
