"""What `check` tells of routes and replaced functions."""

import pytest

from seatrial.authoring.check.check import check_suite

SOURCE = "from bank import wire\n\nclass Shop:\n    def close(self): ...\n\ndef refund(order): ...\n"


def errors(project, tools):
    project.write("pay.py", SOURCE)
    cases = [{"id": "a", "input": "Hi", "expect": {"contains": ["x"]}}]
    found = check_suite(project.write("suite.yaml", {"name": "s", "tools": tools, "cases": cases}))
    return " ".join(each.message for each in found.problems if each.severity == "error")


@pytest.mark.parametrize(
    ("key", "values", "words"),
    [
        ("route", ["GET $S/x/{one}", "GET $S/x/{other}"], "have one route"),
        ("replaces", ["pya.py:refund"], "pya.py"),
        ("replaces", ["pay.py:refnd"], "Did you mean 'refund'?"),
        ("replaces", ["pay.py:close"], "Class.name"),
        ("replaces", ["pay.py:refund"] * 2, "Remove one"),
    ],
)
def test_a_mistake_is_named(project, key, values, words):
    assert words in errors(project, {f"t{n}": {key: each, "returns": 1} for n, each in enumerate(values)})


def test_what_only_a_run_can_tell_is_no_error(project):
    names = ["pay.py:refund", "pay.py:wire", "pay.py:Shop.close", "installed.module:send"]
    tools = {f"t{n}": {"replaces": each, "returns": 1} for n, each in enumerate(names)}
    keyed = {"url": "https://example.com", "headers": {"Authorization": "$UNSET_KEY"}}
    assert not errors(project, tools | {"real": {"route": "GET $S/x", "forward_to": keyed}})
