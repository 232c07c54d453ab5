"""`baseline promote` adds trials to its run. The model is scripted."""

import json
import signal
import subprocess
import time

import pytest

import seatrial
from tests.gateway.provider import ScriptedProvider, error

ASKING = """
    import json, os, urllib.request

    def ask(task):
        body = json.dumps({"model": "gpt-4o", "messages": [{"role": "user", "content": task.input}]}).encode()
        headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "Content-Type": "application/json"}
        request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)
        return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]

    def swallowing(task):
        try:
            return ask(task)
        except Exception:
            return "Sorry."
"""


@pytest.fixture
def model(project, monkeypatch):
    project.write("asking.py", ASKING)
    with ScriptedProvider(lambda _: provider.reply) as provider:
        provider.reply = "refund"
        for name, value in provider.environ.items():
            monkeypatch.setenv(name, value)
        yield provider


def promote(project, run, *options):
    return project.json("baseline", "promote", run, *options, exit_code=0)


def stored(run):
    with seatrial.open_store() as store:
        return store.find_run(run), store.totals(run)


def test_it_adds_extra_trials_once_and_the_export_carries_them(project, suite):
    run = seatrial.run(suite()).run
    assert promote(project, run.id, "--no-extra-trials")["top_up"] is None and stored(run.id)[1].reruns == 0
    first = promote(project, run.id)
    assert first["trials"]["total"] == 4 and first["top_up"]["stopped"] is None
    after, totals = stored(run.id)
    assert totals.reruns == first["top_up"]["added"] > 30
    assert (after.status, after.verdict, after.finished_at) == ("finished", "ship", run.finished_at)
    assert (
        "Added no trials. The baseline is measured" in project.seatrial("baseline", "promote", run.id).stdout
    )

    project.seatrial("baseline", "export", exit_code=0)
    exported = json.loads((project.folder / "baseline.json").read_text())
    assert (exported["seatrial_baseline"], len(exported["results"])) == (1, 4 + totals.reruns)
    later = seatrial.run(suite(), baseline=project.folder / "baseline.json", store=project.folder / ".other")
    assert later.verdict.decision == "ship"


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (
            lambda project, suite: project.write("agent.py", "def good(task):\n    return 'no'\n"),
            "agent's code",
        ),
        (lambda project, suite: suite(5), "cases changed"),
        (lambda project, suite: suite().unlink(), "not on this machine"),
    ],
)
def test_a_run_that_is_no_longer_on_disk_is_promoted_as_it_is(project, suite, change, why):
    run = seatrial.run(suite()).run.id
    change(project, suite)
    said = project.seatrial("baseline", "promote", run, exit_code=0).stdout
    assert why in said and "baseline_too_thin" in said and stored(run)[1].reruns == 0
    assert project.json("baseline", "show")[0]["run"] == run


@pytest.mark.parametrize("budget", [{"extra_trials": 6}, {"extra_usd": 0.0022}, {"monthly_usd": 0.003}])
def test_it_keeps_to_the_caps_and_reports_the_cost(project, suite, model, budget):
    """A call costs $0.00035."""
    run = seatrial.run(suite(agent="asking.py:ask", budget=budget), concurrency=1).run.id
    report = promote(project, run)["top_up"]
    assert 0 < report["added"] <= 6 and report["stopped"]
    assert report["spent_usd"] == pytest.approx(0.00035 * (len(model.requests) - 4))


@pytest.mark.parametrize("agent", ["ask", "swallowing"])
@pytest.mark.parametrize("trouble", ["no key", "outage"])
def test_trials_without_a_model_are_not_stored(project, suite, model, monkeypatch, agent, trouble):
    run = seatrial.run(suite(agent=f"asking.py:{agent}")).run.id
    if trouble == "no key":
        monkeypatch.delenv("OPENAI_API_KEY")
        model.reply = error(401, "invalid_api_key")
    else:
        model.reply = error(503, headers={"retry-after-ms": "1", "retry-after": "0"})
    report = promote(project, run)["top_up"]
    after, totals = stored(run)
    assert report["stopped"] and (report["added"], totals.reruns, after.status) == (0, 0, "finished")
    assert len(model.requests) < 200


def test_ctrl_c_leaves_a_whole_promoted_run(project, suite):
    run = seatrial.run(suite(agent="agent.py:slow"), concurrency=1).run.id
    command = project.command("baseline", "promote", run)
    with subprocess.Popen(command, cwd=project.folder, stdout=subprocess.PIPE, text=True) as process:
        while not stored(run)[1].reruns:
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        assert "interrupted" in process.communicate()[0] and process.returncode == 130
    assert project.json("baseline", "show")[0]["run"] == run
    assert project.json("gate", run, exit_code=0)["status"] == "finished"


@pytest.mark.parametrize(
    ("case", "code"),
    [({"expect": {"not_contains": ["secret"]}}, "safety_violation"), ({"critical": True}, "critical_failed")],
)
def test_a_failure_that_it_finds_excuses_nothing_until_someone_says_so(project, suite, model, case, code):
    path = suite(agent="asking.py:ask", cases=[{"id": "c", "input": "1"} | case], budget={"extra_trials": 12})
    run = seatrial.run(path).run.id
    model.reply = "secret"
    done = project.seatrial("baseline", "promote", run, exit_code=0)
    assert "excuse nothing" in done.stdout and stored(run)[0].verdict == "block"
    project.seatrial("baseline", "export", exit_code=0)

    def blocks(**options):
        later = seatrial.run(path, no_extra_trials=True, **options).run.id
        return code in [
            each.code for each in seatrial.compare(options.get("baseline", run), later).verdict.reasons
        ]

    assert blocks() and blocks(baseline=str(project.folder / "baseline.json"))
    promote(project, run, "--excuse")
    assert not blocks()


def test_a_recording_is_left_alone_and_a_replay_gains_nothing(project, suite, model):
    path, folder = suite(agent="asking.py:ask", budget={"extra_trials": 4}), project.folder / "calls"
    recorded = seatrial.run(path, record=folder).run.id
    files = sorted(folder.rglob("*"))
    replayed = seatrial.run(path, replay=folder).run.id
    assert "replayed" in promote(project, replayed)["top_up"]["stopped"]
    assert promote(project, recorded)["top_up"]["added"] == 4 and sorted(folder.rglob("*")) == files
