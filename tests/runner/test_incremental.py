import pytest


@pytest.fixture
def reused(project):
    def run(path, *more):
        done = project.json("run", path, "--incremental", *more)
        assert done["trials"]["total"] == done["planned"]
        return done["reused"]

    return run


def test_only_trials_that_nothing_changed_are_carried_over(project, suite, reused):
    project.write("data/rates.csv", "1")
    assert reused(suite(3)) == 0
    assert reused(suite(4), "--repeats", 2, "--name", "again") == 3
    assert "3 trials of run" in project.seatrial("show", "again", exit_code=0).stdout
    (project.folder / "maintenance").mkdir()
    assert reused(suite(4)) == 0
    assert reused(suite(4, rubric={"correctness": 1})) == 0
    assert reused(suite(4, expect={"contains": ["for"]})) == 0
    assert reused(suite(4, expect={"contains": ["for"]}, env={"A": "1"})) == 0
    project.write("data/rates.csv", "2")
    assert reused(suite(4, expect={"contains": ["for"]})) == 0


def test_an_errored_trial_is_made_again_and_all_when_a_scorers_variable_changes(
    project, suite, reused, monkeypatch
):
    scorer = "def odd(case, trace):\n    return bool(1 / (int(case.input) % 2)) and not os.getenv('STRICT')\n"
    project.write("scorers.py", f"import os\n{scorer}")
    path = suite(4, expect={"scorers": ["scorers.py:odd"]})
    assert [reused(path), reused(path)] == [0, 2]
    monkeypatch.setenv("STRICT", "1")
    assert reused(path) == 0
