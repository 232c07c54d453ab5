import subprocess

import pytest

import seatrial


def commit(project):
    for args in (
        ["init", "-q"],
        ["add", "."],
        ["-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-qm", "."],
    ):
        subprocess.run(["git", *args], cwd=project.folder, check=True)
    return subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=project.folder, text=True).strip()


def pass_rates(evaluation):
    metric = evaluation.comparison.metrics["pass_rate"]
    return metric.baseline, metric.candidate


def test_a_commit_runs_on_todays_cases_with_its_own_code(project, suite, monkeypatch):
    project.write("src/shop/__init__.py", "def run(task):\n    return 'refund now'\n")
    suite(agent="shop:run")
    first = commit(project)
    monkeypatch.syspath_prepend(project.folder / "src")
    project.write("src/shop/__init__.py", "def run(task):\n    return 'refund later'\n")
    done = seatrial.run(suite(8, agent="shop:run", expect={"contains": ["now"]}), baseline_ref="HEAD")
    assert (done.verdict.decision, done.comparison.cases, pass_rates(done)) == ("block", 8, (1, 0))
    assert (done.run.git_commit, done.run.git_dirty) == (first, True)


def test_a_commit_keeps_its_own_variables_and_tool_descriptions(project, suite):
    project.write(
        "agent.py",
        "import os\ndef good(task):\n    return os.environ['A'] + task.tools.schemas[0]['function']['description']\n",
    )
    suite(env={"A": "ref"}, tools={"t": {"description": "und"}})
    commit(project)
    for env, description in (("x", "und"), ("ref", "x")):
        done = seatrial.run(
            suite(env={"A": env}, tools={"t": {"description": description}}), baseline_ref="HEAD"
        )
        assert pass_rates(done) == (1, 0)


def test_a_commit_that_cannot_run_is_no_baseline(project, suite):
    project.write("other.py", "def run(task):\n    return open('untracked.txt').read()\n")
    suite(agent="other.py:run")
    commit(project)
    project.write("untracked.txt", "no")
    with pytest.raises(seatrial.InputError, match="crashed in most trials"):
        seatrial.run(project.folder / "suite.yaml", baseline_ref="HEAD")
    with pytest.raises(seatrial.InputError, match="names no commit"):
        seatrial.run(project.folder / "suite.yaml", baseline_ref="--help")


def test_ab_runs_both_agents(project, suite):
    done = project.json("ab", suite(20), "agent.py:good", "agent.py:half", exit_code=1)
    assert done["comparison"]["metrics"]["pass_rate"]["winner"] == "baseline"
    assert project.json("show", done["baseline"])["trials"]["passed"] == 20


def test_early_stop_blocks_without_finishing(suite):
    path = suite(400)
    seatrial.run(path, label="v1", reuse=True)
    done = seatrial.run(path, agent="agent.py:half", baseline="v1", early_stop=True, label="v1", reuse=True)
    assert done.verdict.decision == seatrial.gate(done.run.id).verdict.decision == "block"
    assert done.summary.trials.total < 100
    assert seatrial.run(path, baseline="v1", reuse=True).comparison.baseline != done.run.id


def test_reruns_confirm_one_broken_case_of_a_small_suite(project, suite):
    path = suite(15)
    project.write("broken.py", "def run(task):\n    return 'no' if task.input == '7' else 'refund'\n")
    seatrial.run(path, label="v1")
    done = seatrial.run(path, agent="broken.py:run", baseline="v1")
    assert (done.verdict.decision, done.summary.trials.total) == ("block", 15)
    assert done.summary.reruns > 0


def test_the_promoted_baseline_is_the_default_and_a_file_serves_an_empty_store(project, suite):
    path = suite(20)
    first = seatrial.run(path).run.id
    project.seatrial("baseline", "promote", first, exit_code=0)
    assert seatrial.run(path).comparison.baseline == first
    assert seatrial.run(path, no_baseline=True).comparison is None
    project.seatrial("baseline", "export", "--out", "base.json", exit_code=0)
    empty = project.folder / "empty"
    done = seatrial.run(path, agent="agent.py:half", baseline=project.folder / "base.json", store=empty)
    (project.folder / "base.json").unlink()
    assert pass_rates(seatrial.gate(done.run.id, store=empty)) == (1, 0.5)


def test_a_policy_is_a_floor_that_stays_with_the_run(project, suite):
    path = suite(agent="agent.py:half", gate={"min_correctness": 0.1})
    assert seatrial.run(path).verdict.decision == "ship"
    done = seatrial.run(path, policy=project.write("policy.yaml", {"min_correctness": 0.9}))
    assert done.verdict.decision == seatrial.gate(done.run.id).verdict.decision == "block"


def test_taking_away_a_safety_check_needs_review(project, suite):
    def guarded(*phrases):
        return suite(expect={"contains": ["refund"], "not_contains": list(phrases)})

    guarded("password", "card")
    commit(project)
    assert seatrial.run(guarded("pin", "card", "password"), baseline_ref="HEAD").verdict.decision == "ship"
    weaker = seatrial.run(guarded("password"), baseline_ref="HEAD").run.id
    assert [reason.code for reason in seatrial.gate(weaker).verdict.reasons] == ["protected_case_changed"]


def test_a_renamed_suite_keeps_its_promoted_baseline(project, suite):
    promoted = seatrial.run(suite()).run.id
    project.seatrial("baseline", "promote", promoted, exit_code=0)
    renamed = suite(name="renamed")
    assert seatrial.run(renamed).run.baseline == promoted
    assert seatrial.run(project.write("other.yaml", renamed.read_text())).run.baseline is None
