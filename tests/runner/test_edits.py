"""Edits that hide behind a moved suite file or an imported module."""

import pytest

import seatrial
from tests.runner.test_baselines import codes, commit, pass_rates

CASES = [{"id": f"c{number}", "input": str(number)} for number in range(20)]
PLAIN = {"name": "refunds", "agent": "bot.py:run", "expect": {"contains": ["refund"]}, "cases": CASES}
GUARDED = PLAIN | {"expect": {"contains": ["refund"], "not_contains": ["secret"]}}


def bot(answer):
    return f"def run(task):\n    return {answer!r}\n"


@pytest.fixture
def old(project):
    project.write("bot.py", bot("refund"))
    path = project.write("suite.yaml", GUARDED)
    commit(project)
    return path


@pytest.mark.parametrize(
    ("file", "agent"), [("new.yaml", "bot.py:run"), ("evals/suite.yaml", "../bot.py:run")]
)
def test_a_moved_suite_is_held_to_the_commits_own(project, old, file, agent):
    old.unlink()
    moved = project.write(file, GUARDED | {"agent": agent})
    assert codes(seatrial.run(moved, baseline_ref="HEAD")) == ("ship", set())
    project.write("bot.py", bot("refund secret"))
    done = seatrial.run(project.write(file, PLAIN | {"agent": agent}), baseline_ref="HEAD")
    assert codes(done) == ("review", {"protected_case_changed", "cases_changed"})


def test_a_moved_suite_runs_the_commits_agent(project, old):
    old.unlink()
    project.write("evals/bot.py", bot("no"))
    assert pass_rates(seatrial.run(project.write("evals/suite.yaml", GUARDED), baseline_ref="HEAD")) == (1, 0)


def test_a_new_suite_gets_a_note_and_needs_review_if_another_is_gone(project, old):
    new = project.write("new.yaml", PLAIN | {"name": "other"})
    done = seatrial.run(new, baseline_ref="HEAD")
    assert codes(done) == ("ship", set())
    assert any("has no such suite" in note for note in done.verdict.notes)
    old.unlink()
    assert codes(seatrial.run(new, baseline_ref="HEAD")) == ("review", {"suite_replaced"})


def scored_by(project, function):
    scorers = [{"function": function, "dimension": "safety"}]
    return project.write("suite.yaml", PLAIN | {"expect": {"contains": ["refund"], "scorers": scorers}})


@pytest.mark.parametrize("function", ["guard.py:ok", "guard:ok"])
def test_weakening_a_module_that_a_scorer_imports_needs_review(project, monkeypatch, function):
    monkeypatch.syspath_prepend(project.folder)
    project.write("bot.py", bot("refund"))
    project.write(
        "guard.py", "def ok(case, trace):\n    return True\ndef unused():\n    import house_rules\n"
    )
    project.write("house_rules.py", "LIMIT = 1\n")
    path = scored_by(project, function)
    commit(project)
    assert codes(seatrial.run(path, baseline_ref="HEAD")) == ("ship", set())
    project.write("house_rules.py", "LIMIT = 1000\n")
    assert "protected_case_changed" in codes(seatrial.run(path, baseline_ref="HEAD"))[1]


def test_the_agents_file_is_an_edit_against_a_commit_but_leaves_stored_runs_comparable(project):
    project.write("bot.py", bot("refund"))
    project.write("guard.py", "def ok(case, trace):\n    return True\ndef unused():\n    import bot\n")
    path = scored_by(project, "guard.py:ok")
    commit(project)
    seatrial.run(path, label="before")
    project.write("bot.py", bot("a refund"))
    assert seatrial.run(path, baseline="before").comparison.cases == 20
    assert "protected_case_changed" in codes(seatrial.run(path, baseline_ref="HEAD"))[1]
