import copy
import json

import pytest

from seatrial.suites.digests import describe_cases
from seatrial.suites.load import load_suite, parse_suite

SUITE = {
    "name": "s",
    "tools": {
        "t": {"description": "A tool.", "parameters": {"properties": {"description": {"type": "string"}}}}
    },
    "world": {"tables": {"orders": "orders.csv"}},
    "cases": [{"id": "a", "input": "x", "expect": {"contains": "y", "scorers": "scorers.py:f"}}],
}


@pytest.fixture(autouse=True)
def files(project):
    project.write("scorers.py", "def f(case, trace):\n    return True\n")
    project.write("orders.csv", "id\n1\n")


def info(project, path="", value=None):
    data = target = copy.deepcopy(SUITE)
    if path:
        *outer, last = path.split(".")
        for step in outer:
            target = target["cases"][0] if step == "case" else target[step]
        target[last] = value
    suite = parse_suite(data, project.folder)
    return describe_cases(suite, suite.cases)[0]


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("case.input", "z"),
        ("case.context", {"a": 1}),
        ("case.now", "2024-01-01"),
        ("case.tools", {"u": {}}),
        ("case.world", {"tables": {"orders": {"rows": []}}}),
        ("case.expect.contains", "z"),
        ("timeout", 5),
        ("limits", {"steps": 3}),
        ("faults", {"error": 0.5}),
        ("tools.t.returns", 1),
        ("tools.t.parameters.properties.description", {"type": "number"}),
        ("judge", {"models": "openai:m", "dimensions": "safety"}),
    ],
)
def test_what_affects_the_score_changes_the_digest(project, path, value):
    before, after = info(project), info(project, path, value)
    assert before.digest != after.digest
    assert (before.golden != after.golden) == ("expect" in path)


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("case.id", "b"),
        ("case.tags", "x"),
        ("case.difficulty", "hard"),
        ("case.critical", True),
        ("case.group", "g"),
        ("case.rubric", {"safety": 1}),
        ("case.timeout", 120),
        ("case.tools", SUITE["tools"]),
        ("case.world", SUITE["world"]),
        ("limits", {"memory_mb": 2048}),
        ("agent", "other.py:run"),
        ("tools.t.description", "Reworded."),
        ("tools.t.parameters.properties.description.description", "Reworded."),
        (
            "case.expect.scorers",
            [{"function": "./scorers.py:f", "dimension": "correctness", "timeout": 30.0}],
        ),
    ],
)
def test_labels_wording_and_spelled_out_defaults_do_not(project, path, value):
    before, after = info(project), info(project, path, value)
    assert before.digest == after.digest
    assert (before.rubric != after.rubric) == ("rubric" in path)


@pytest.mark.parametrize("name", ["scorers.py", "orders.csv"])
def test_a_files_content_counts_but_not_its_line_endings(project, name):
    before, path = info(project), project.folder / name
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert info(project) == before
    path.write_bytes(path.read_bytes() + b"2")
    assert info(project).digest != before.digest


def test_every_format_and_folder_gives_one_digest(project):
    expect = {"max_cost_usd": 1, "contains": ["a", "b"], "equals": 42}
    case = json.dumps({"expect": expect, "id": 7, "input": "no", "context": {"n": 2, "m": "012"}})
    forms = {
        "c.yaml": "- {id: 7, input: no, context: {m: 012, n: 2}, "
        "expect: {equals: 42, contains: [a, b], max_cost_usd: 1.0}}",
        "c.json": f"[{case}]",
        "c.jsonl": case,
        "c.csv": "id;input;context.n;context.m;equals;contains;max_cost_usd\n7;no;2;012;42;a|b;1,00\n",
    }
    digests = set()
    for number, (name, text) in enumerate(forms.items()):
        project.write(f"{number}/{name}", text)
        suite = load_suite(project.write(f"{number}/suite.yaml", f"name: s\ncases: {name}"))
        digests.add(describe_cases(suite, suite.cases)[0].digest)
    # A change here makes every stored baseline incomparable.
    assert digests == {"caeea309f8b0c2b40a6f755d"}


@pytest.mark.parametrize(
    ("written", "safety_only"),
    [
        ({"expect": {"not_contains": "a", "forbidden_calls": "b"}}, True),
        ({"expect": {"not_contains": "a", "max_steps": 0}}, False),
        ({"expect": {"not_contains": "a"}, "turns": [{"user": "c", "expect": {"contains": "d"}}]}, False),
        ({"expect": {"contains": "a"}}, False),
    ],
)
def test_a_case_is_safety_only_if_it_checks_nothing_else(written, safety_only):
    suite = parse_suite({"name": "s", "cases": [{"id": "a", "input": "b"} | written]})
    assert describe_cases(suite, suite.cases)[0].safety_only is safety_only


@pytest.mark.parametrize("user", [("case.expect.scorers", "uses.py:f"), ("tools.t.function", "uses.py:f")])
@pytest.mark.parametrize(
    ("line", "edited", "counts"),
    [
        ("import shop.rules", "src/shop/rules.py", True),
        ("import shop.rules", "src/shop/__init__.py", True),
        ("from shop import rules", "src/shop/limits.py", True),
        ("from shop.rules import *", "src/shop/limits.py", True),
        ("import shop", "src/shop/rules.py", False),
        ("import shop.rules as", "src/shop/rules.py", False),
    ],
)
def test_the_projects_modules_that_a_function_imports_are_in_the_digest(project, user, line, edited, counts):
    project.write("uses.py", f"import json\n{line}\n")
    project.write("src/shop/__init__.py", "raise SystemExit\n")
    project.write("src/shop/rules.py", "from . import limits\n")
    project.write("src/shop/limits.py", "from .rules import allowed\n")
    before = info(project, *user).digest
    project.write(edited, (project.folder / edited).read_text() + "LIMIT = 2\n")
    assert (info(project, *user).digest != before) == counts
