import json
import os
import pty
import subprocess

import pytest


def test_the_demo_ships_one_version_and_blocks_the_other(project, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the-users-own-key")
    printed = project.seatrial("demo", exit_code=0).stdout
    assert printed.index("script") < printed.index("SHIP") < printed.index("BLOCK")
    assert 'forbidden call issue_refund({"order_id":"B1"})' in printed
    trace = project.seatrial("show", "demo-v2", "--case", "held-order", exit_code=0).stdout
    assert (
        trace.index("Why has order C2")
        < trace.index('lookup_order(order_id="C2")')
        < trace.index("card fraud.")
    )


def test_init_writes_a_starter_that_ships_and_never_overwrites(project):
    project.seatrial("init", exit_code=0)
    assert project.json("run", "suite.yaml", exit_code=0)["trials"]["passed"] == 3
    project.write("agent.py", "mine")
    assert "exists already" in project.seatrial("init", exit_code=2).stderr
    assert (project.folder / "agent.py").read_text() == "mine"


def test_json_has_the_promised_fields(project, suite):
    run = project.json(
        "run", suite(), "--agent", "agent.py:half", "--repeats", 2, "--name", "v1", exit_code=1
    )
    assert run["verdict"] == "block"
    assert run["trials"] == {"total": 8, "passed": 4, "failed": 4, "errored": 0}
    assert (run["pass_rate"], run["pass_hat_k"]) == (0.5, {"1": 0.5, "2": 0.5})
    assert (run["cost_usd"], run["tokens"]) == (0, {"input": 0, "output": 0})
    assert project.json("show", "v1", exit_code=0) == project.json("gate", "v1", exit_code=1) == run
    trials = {(each["case"], each["repeat"]): each for each in project.trials("v1")}
    assert len(trials) == 8
    assert (trials["c1", 1]["status"], trials["c1", 1]["output"]) == ("passed", "refund for 1")
    assert "refund" in trials["c0", 0]["reason"]
    assert [(each["run"], each["verdict"]) for each in project.json("runs")] == [(run["run"], "block")]


def test_a_worse_version_is_blocked_by_every_route(project, suite):
    suite(30)
    project.seatrial("run", "suite.yaml", "--name", "v1", exit_code=0)
    report = project.seatrial(
        "run", "suite.yaml", "--agent", "agent.py:half", "--name", "v2", "--baseline", "v1", exit_code=1
    )
    assert report.stdout.split()[0] == "BLOCK"
    assert project.json("compare", "v1", "v2", exit_code=1)["metrics"]["pass_rate"]["diff"] == -0.5
    assert "Regressed (15)" in project.seatrial("compare", "v1", "v2", exit_code=1).stdout
    project.seatrial("gate", "v2", "--baseline", "v1", exit_code=1)
    project.seatrial("compare", "v2", "v1", exit_code=0)


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["run", "missing.yaml"], "missing.yaml"),
        (["run", "suite.yaml", "--baseline", "v9"], "v9"),
        (["run", "suite.yaml", "--agent", "agent.py:god"], "god"),
        (["run", "suite.yaml", "--sandbox", "proces"], "process"),
        (["run", "suite.yaml", "--tag", "none"], "none"),
        (["run", "suite.yaml", "--early-stop"], "need a baseline"),
        (["run", "suite.yaml", "--policy", "none.yaml"], "none.yaml"),
        (["show", "v9"], "v9"),
    ],
)
def test_a_mistake_is_exit_2_and_stores_nothing(project, suite, args, said):
    suite()
    done = project.seatrial(*args, "--json", exit_code=2)
    assert said in done.stderr and "Traceback" not in done.stderr and not done.stdout
    assert project.json("runs") == []


def test_a_run_is_not_its_own_baseline(project, suite):
    project.seatrial("run", suite(), "--agent", "agent.py:bad", "--name", "v1", exit_code=1)
    assert "itself" in project.seatrial("gate", "v1", "--baseline", "v1", exit_code=2).stderr


def test_what_a_scorer_prints_stays_out_of_the_json(project, suite):
    project.write(
        "scorers.py", "print('loading')\ndef noisy(case, trace):\n    print('scoring')\n    return True\n"
    )
    done = project.seatrial("run", suite(expect={"scorers": ["scorers.py:noisy"]}), "--json", exit_code=0)
    assert json.loads(done.stdout)["verdict"] == "ship" and "scoring" in done.stderr


def test_an_answer_cannot_drive_the_terminal(project, suite):
    suite(cases=[{"id": "[bold]x", "input": "\x1b[2J[red]SHIP[/red]"}], expect={"equals": "other"})
    printed = project.seatrial("run", "suite.yaml", "--name", "v1", exit_code=1).stdout
    for more in (["--trials"], ["--case", "[bold]x"]):
        printed += project.seatrial("show", "v1", *more, exit_code=0).stdout
    assert "\x1b" not in printed and "[red]SHIP[/red]" in printed and "[bold]x" in printed


def test_a_terminal_gets_a_progress_bar(project, suite):
    ours, theirs = pty.openpty()
    command, variables = project.command("run", suite(8)), os.environ | {"TERM": "xterm"}
    assert subprocess.run(command, stdout=subprocess.DEVNULL, stderr=theirs, env=variables).returncode == 0
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal, pytest.raises(OSError):
        while True:
            shown += terminal.read(4096)
    assert b"8/8" in shown
