"""Rules that hold for the options of every command."""

import pytest

PRINTING_SCORER = """
print("loading")

def score(case, trace):
    print("scoring")
    return True
"""


@pytest.fixture
def suite(project):
    project.write("agent.py", "def run(task):\n    return 'yes'\n")
    project.write("scorer.py", PRINTING_SCORER)
    cases = [{"id": "a", "input": "Hello", "expect": {"scorers": ["scorer.py:score"]}}]
    project.write("suite.yaml", {"name": "s", "agent": "agent.py:run", "cases": cases})


@pytest.mark.usefixtures("suite")
@pytest.mark.parametrize(
    "words",
    [
        "run suite.yaml --agent",
        "run suite.yaml --replay",
        "token create ada --team",
        "rescore v1 --suite",
    ],
)
def test_an_unset_variable_does_not_switch_an_option_off(project, words):
    assert "It is empty" in project.seatrial(*words.split(), "", exit_code=2).stderr


@pytest.mark.usefixtures("suite")
def test_what_a_scorer_prints_stays_out_of_the_json(project):
    project.write("rows.jsonl", '{"case": "a", "output": "yes"}\n')
    assert project.json("import", "results", "rows.jsonl", "--suite", "suite.yaml")
    assert len(project.json("runs", "--suite", "suite.yaml")) == 1


def test_a_column_cannot_be_given_two_names(project):
    twice = ["--column", "case=A", "--column", "case=B"]
    done = project.seatrial("import", "results", "rows.csv", "--suite", "s", *twice, exit_code=2)
    assert "once for each name" in done.stderr
