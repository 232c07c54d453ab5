import re
import signal
import subprocess
import time

import pytest

import seatrial


def start_and_wait_for_trials(project, *args):
    process = subprocess.Popen(
        project.command("run", "suite.yaml", "--concurrency", 2, *args),
        cwd=project.folder,
        stderr=subprocess.PIPE,
        text=True,
    )
    run = re.match(r"Run (\w+)", process.stderr.readline())[1]
    with seatrial.open_store() as store:
        while len(store.finished_trials(run)) < 3:
            time.sleep(0.01)
    return process, run


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_a_stopped_run_never_ships_and_resumes_to_the_whole(project, suite, stop):
    suite(120, agent="agent.py:slow")
    process, run = start_and_wait_for_trials(project)
    process.send_signal(stop)
    said = process.communicate()[1]
    if stop != signal.SIGKILL:
        assert process.returncode == 130 and f"--resume {run}" in said
    before = project.trials(run)
    assert 3 <= len(before) < 120 and {each["status"] for each in before} == {"passed"}
    project.seatrial("gate", run, exit_code=3)

    resumed = project.json("run", "suite.yaml", "--resume", run, "--concurrency", 16, exit_code=0)
    after = project.trials(run)
    assert (resumed["run"], resumed["trials"]["passed"]) == (run, 120)
    assert sorted(each["case"] for each in after) == sorted(f"c{number}" for number in range(120))
    assert all(each in after for each in before)


def test_a_resume_never_mixes_two_versions(project, suite):
    suite(400, agent="agent.py:slow")
    process, run = start_and_wait_for_trials(project)
    process.send_signal(signal.SIGSTOP)
    resume = ["run", "suite.yaml", "--resume", run]
    assert "Another process" in project.seatrial(*resume, exit_code=2).stderr
    process.kill()
    process.communicate()
    assert "keeps its repeats" in project.seatrial(*resume, "--repeats", 2, exit_code=2).stderr
    suite(400, agent="agent.py:slow", expect={"contains": ["for"]})
    assert "cases changed" in project.seatrial(*resume, exit_code=2).stderr
    suite(400, agent="agent.py:slow")
    project.write("agent.py", "def slow(task):\n    return 'refund'\n")
    assert "agent's code" in project.seatrial(*resume, exit_code=2).stderr


def test_two_runs_share_a_new_store(project, suite):
    command = project.command("run", suite(50))
    processes = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]
    assert [each["trials"]["passed"] for each in project.json("runs")] == [50, 50]


def test_a_store_that_fails_stops_the_run(suite, monkeypatch):
    def full(*_):
        raise seatrial.PlatformError("disk full")

    monkeypatch.setattr("seatrial.store.store.Store.add_trials", full)
    with pytest.raises(seatrial.PlatformError, match="disk full"):
        seatrial.run(suite(), label="v1")
    assert seatrial.gate("v1").verdict.decision == "review"
