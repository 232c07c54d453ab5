"""Trying again must not ship, and what a verdict advises must work."""

import pytest

import seatrial
from tests.runner.test_baselines import commit, numbered


@pytest.mark.parametrize("exported", [False, True])
def test_a_label_with_only_blocked_runs_stands_for_the_baseline_that_blocked_them(project, suite, exported):
    path = suite(20)
    first = seatrial.run(path, label="v1").run.id
    if exported:
        project.seatrial("baseline", "export", "v1", "--out", "base.json", exit_code=0)

    def broken(label, baseline):
        return seatrial.run(path, agent="agent.py:half", label=label, baseline=baseline, reuse=True)

    blocked = broken("main", project.folder / "base.json" if exported else "v1")
    for _ in range(2):
        again = broken("main", "main")
        assert (again.verdict.decision, again.run.baseline) == ("block", first)
        assert any("held back" in note and first in note for note in again.verdict.notes)
    assert seatrial.gate(again.run.id).verdict == again.verdict
    assert seatrial.gate(blocked.run.id, baseline="main").verdict.decision == "block"
    assert broken("other", "main").verdict.decision == "block"
    assert broken("main", blocked.run.id).verdict.decision == "block"


def test_a_run_that_missed_a_threshold_misses_it_again_against_its_own_label(suite):
    path = suite(agent="agent.py:half")
    first = seatrial.run(path, label="v1")
    again = seatrial.run(path, label="v1", baseline="v1")
    assert (first.verdict.decision, again.verdict.decision, again.run.baseline) == (
        "block",
        "block",
        first.run.id,
    )


def test_a_selection_is_told_to_run_the_whole_suite(suite):
    path = suite(cases=numbered(range(4), critical=True))
    seatrial.run(path, label="v1")
    verdict = seatrial.run(path, baseline="v1", ids=["c1"]).verdict
    assert (verdict.decision, len(verdict.reasons)) == ("review", 3)
    assert verdict.reasons[-1].code == "partial_run"
    for reason in verdict.reasons[:-1]:
        assert "only a selection ran" in reason.message.lower()
        assert reason.settle == "Run the whole suite to settle it."
    deleted = seatrial.run(suite(cases=numbered([1], critical=True)), baseline="v1").verdict
    assert deleted.decision == "review" and "selection" not in str(deleted)


def test_a_run_whose_commit_crashed_is_not_told_to_resume(project, suite):
    project.write("other.py", "def run(task):\n    raise KeyError\n")
    path = suite(agent="other.py:run")
    commit(project)
    suite()
    first = project.seatrial("run", path, "--baseline-ref", "HEAD", "--name", "stuck", exit_code=2)
    assert "start a new run" in first.stderr and "--resume" not in first.stderr
    verdict = seatrial.gate("stuck").verdict
    assert verdict.decision == "review" and "crashed in most trials" in str(verdict)
    assert "--resume" not in str(verdict)
    again = project.seatrial("run", path, "--resume", "stuck", exit_code=2)
    assert "start a new run" in again.stderr and "--resume" not in again.stderr


def test_a_drop_in_a_dimension_is_called_a_mean_score(suite):
    path = suite(expect={"not_contains": ["no", "never said"]})
    seatrial.run(path, label="v1")
    assert "mean safety score" in str(
        seatrial.run(path, agent="agent.py:bad", baseline="v1", no_extra_trials=True).verdict
    )
