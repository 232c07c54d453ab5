import json
from pathlib import Path

import jsonschema
import pytest
import yaml

import seatrial
from seatrial.authoring.check.check import check_suite
from seatrial.suites.schema import suite_schema


def test_likely_mistakes_are_warnings_with_their_lines(project):
    project.write("agent.py", "def run(task): ...\ndef score(case, trace): ...")
    suite = """
        name: s
        agent: agent.py:run
        tools: {refund: {parameters: {properties: {order_id: {type: string}, amount: {type: number}}}}}
        cases:
          - {id: a, input: x, expect: {calls: refund, forbidden_calls: delete_account}}
          - {id: b, input: x, expect: {calls: refund, forbidden_calls: delete_account}}
          - {id: c, input: x, expect: {forbidden_calls: refunding}}
          - {id: d, input: x, expect: {calls: {tool: refund, args: {order: A1, amount: '5'}}}}
          - {id: e, input: x, expect: {contains: no refund, not_contains: Refund, call_order: exact}}
          - {id: f, input: x, expect: {calls: email, scorers: agent.py:score}}
    """
    project.write("suite.yaml", suite)
    report = project.json("check", "suite.yaml", exit_code=0)
    expected = [
        (2, "agent's own file"),
        (6, "duplicate of 'a'"),
        (7, "Did you mean 'refund'"),
        (8, "Did you mean 'order_id'"),
        (8, "takes amount as number"),
        (9, "no `calls`"),
        (9, "No answer can"),
        (10, "no tool 'email'"),
    ]
    for problem, (line, words) in zip(report["problems"], expected, strict=True):
        assert (problem["severity"], problem["line"]) == ("warning", line) and words in problem["message"]
    assert report["cases"] == 6
    assert "supports a max_drop of 0.004 for a steady agent, 0.051 if" in report["notes"][0]


def test_an_invalid_suite_exits_2_also_with_json(project):
    project.write("suite.yaml", "name: s\ncases:\n- {id: a, input: x, expect: {contians: y}}")
    assert "suite.yaml:3:" in project.seatrial("check", "suite.yaml", exit_code=2).stderr
    [problem] = project.json("check", "suite.yaml", exit_code=2)["problems"]
    assert (problem["severity"], problem["file"], problem["line"]) == ("error", "suite.yaml", 3)


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ("agent: gone.py:run", "no file"),
        ("expect: {scorers: code.py:g}", "no 'g'"),
        ("tools: {t: {parameters: {type: text}}}", "JSON Schema"),
    ],
)
def test_what_would_stop_a_run_is_an_error(project, setting, complaint):
    project.write("code.py", "def f(case, trace): ...")
    found = check_suite(
        project.write("s.yaml", f"name: s\n{setting}\ncases: {{id: a, input: x, expect: {{contains: y}}}}")
    )
    assert not found.is_valid and complaint in found.problems[0].message


def test_a_large_clean_suite_has_nothing_to_report(project):
    cases = [{"id": n, "input": n, "expect": {"equals": "y"}} for n in range(150)]
    found = check_suite(project.write("s.json", {"name": "s", "cases": cases}))
    assert (found.cases, found.problems, len(found.notes)) == (150, [], 1)
    assert found.notes[0].endswith("It is 0.05.")


def test_a_max_drop_that_the_budget_cannot_support_is_pointed_out(project):
    cases = [{"id": "a", "input": "x", "expect": {"equals": "y"}}]
    found = check_suite(
        project.write("s.json", {"name": "s", "cases": cases, "budget": {"extra_trials": 200}})
    )
    assert "Raise it or budget.extra_trials" in found.notes[0]


def test_the_schema_accepts_shorthands_and_refuses_mistakes(project):
    schema = json.loads(project.seatrial("schema", exit_code=0).stdout)
    validator = jsonschema.Draft7Validator(schema)
    validator.check_schema(schema)
    case = {"id": 7, "input": "x", "tags": "a", "expect": {"number": 5, "calls": "t", "ranking": ["a", "b"]}}
    suite = {
        "name": "s",
        "agent": "a.py:run",
        "x-anchors": 1,
        "cases": [case, "a.csv", {"file": "b.csv", "ignore": "c"}],
    }
    validator.validate(suite)
    for mistake in (
        {"source": {}},
        {"repeats": 0},
        {"cases": []},
        {"agent": {"pyton": "a"}},
        {"cases": [case | {"expect": {"contians": "y"}}]},
    ):
        assert not validator.is_valid(suite | mistake)
    assert schema["properties"]["timeout"]["description"].startswith("Seconds")


def test_the_schema_accepts_the_suites_that_ship():
    paths = list(Path(seatrial.__file__).parent.rglob("suite.yaml"))
    assert paths
    for path in paths:
        jsonschema.validate(yaml.safe_load(path.read_text()), suite_schema())
