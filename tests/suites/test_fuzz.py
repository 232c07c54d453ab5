"""Damaged input loads or gives a clean error. Any other exception fails the test."""

import json
from pathlib import Path

import pytest
import yaml

from seatrial.authoring.check.lint import lint
from seatrial.interop.result_import.importing import read_results
from seatrial.interop.result_import.transcripts import trace_of
from seatrial.suites.digests import describe_cases
from seatrial.suites.load import load_suite
from tests.suites.fuzzing import fuzz, with_an_odd_value, with_damaged_bytes

RESULTS = Path(__file__).parents[1] / "result_import" / "files"
SUITE = """
name: s
agent: {command: [a, b]}
env: {A: 1}
x-call: &call {tool: t, args: {id: 012, n: {$one_of: [1, 2]}}}
tools: {t: {parameters: {properties: {id: {type: string}, n: {$ref: "#/properties/id"}}}, responses: [{args: {id: 1}}]}}
world: {tables: {t: {rows: [{id: 1}]}}}
expect: {not_contains: x, state: {added: {t: [{a: 1}]}}}
gate: {max_drop: 0.1}
cases:
  - id: a
    input: [{role: user, content: hi}]
    now: 2024-01-01
    rubric: {safety: 1}
    expect: {equals: 1.10, calls: [*call, {<<: *call}], number: 3, regex: a+, ranking: {a: 1}}
  - {id: b, input: x, tags: [a], difficulty: easy, critical: true, context: {a: [1]}}
"""
CASES = {
    "c.csv": "id,input,tags,contains,max_steps,context.a,equals,calls\n"
    'a,"x, y",a;b,"[""y""]",3,"{""b"": 1}",5,t\nb,x,,y,,,,\n',
    "c.jsonl": '{"id": "a", "input": "x", "expect": {"contains": ["y"], "number": 1.5}}\n',
}


def use(path):
    suite = load_suite(path)
    return describe_cases(suite, suite.cases), list(lint(suite))


def test_damaged_yaml(tmp_path):
    path = tmp_path / "s.yaml"
    fuzz(path, lambda random: with_damaged_bytes(SUITE, random), lambda: use(path))


@pytest.mark.parametrize("name", ["s.yaml", "s.json"])
def test_odd_values_in_a_suite(tmp_path, name):
    data = json.loads(json.dumps(yaml.safe_load(SUITE), default=str))
    fuzz(tmp_path / name, lambda random: with_an_odd_value(data, random), lambda: use(tmp_path / name))


@pytest.mark.parametrize("name", CASES)
def test_damaged_case_files(project, name):
    suite = project.write("s.yaml", f"name: s\ncases: {name}")
    fuzz(project.folder / name, lambda random: with_damaged_bytes(CASES[name], random), lambda: use(suite))


@pytest.mark.parametrize("name", ["inspect.json", "promptfoo.json"])
def test_odd_values_in_other_tools_results(tmp_path, name):
    data = json.loads((RESULTS / name).read_text())
    if "samples" in data:
        data["samples"] = [data["samples"][1] | {"events": [], "events_data": {}}]
    else:
        data = {"results": {"results": data["results"]["results"][1:3]}}

    def read():
        for trial in read_results(tmp_path / name, columns={}).trials:
            try:
                trace_of(trial.row)
            except ValueError as error:
                assert "Write messages" in str(error) or "answers no call" in str(error)

    fuzz(tmp_path / name, lambda random: with_an_odd_value(data, random), read)
