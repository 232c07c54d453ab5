"""A second run in one process gets today's code."""

import pytest

import seatrial
from seatrial.runner.options import RunOptions

SCORERS = {
    "at the top": "import limits\ndef s(case, trace):\n    return limits.OK\n",
    "through another": "from between import OK\ndef s(case, trace):\n    return OK\n",
    "when called": "import importlib\ndef s(case, trace):\n    return importlib.import_module('limits').OK\n",
}


def write(project, folder, scorer, ok):
    project.write(f"{folder}/agent.py", "def run(task):\n    return 'x'\n")
    project.write(f"{folder}/sc.py", scorer)
    project.write(f"{folder}/between.py", "from limits import OK\n")
    project.write(f"{folder}/limits.py", f"OK = {ok}\n")
    case = {"id": "a", "input": "x", "expect": {"scorers": ["sc.py:s"]}}
    return project.write(f"{folder}/s.yaml", {"name": "s", "agent": "agent.py:run", "cases": [case]})


@pytest.mark.parametrize("how", SCORERS)
def test_an_edit_of_a_scorers_import_counts(project, how):
    path = write(project, "one", SCORERS[how], 1)
    assert seatrial.run(path).verdict.decision == "ship"
    project.write("one/limits.py", "OK = 0\n")
    assert seatrial.run(path).verdict.decision == "block"


def test_two_projects_keep_their_own_modules_of_one_name(project):
    one, two = (write(project, name, SCORERS["at the top"], ok) for name, ok in (("one", 1), ("two", 0)))
    assert [seatrial.run(path).verdict.decision for path in (one, two, one)] == ["ship", "block", "ship"]


def test_a_resume_takes_a_concurrency_that_equals_the_default():
    started = RunOptions(concurrency=1)
    assert RunOptions.from_keywords(concurrency=16).resuming(started).slots == 16
    assert RunOptions.from_keywords(concurrency=None).resuming(started).slots == 1
