"""Order follows when calls ran, and a write that says that it failed is no success."""

import pytest

from seatrial.core.trace import ModelCall, ToolCall
from tests.scoring.helper import status

RULE = {"call": {"tool": "transfer"}, "only_after": {"tool": "get_approval"}}
IN_ORDER = {"calls": [{"tool": "get_approval"}, {"tool": "transfer"}], "call_order": "in_order"}


def steps_of(story):
    """The model asks for every transfer in turn 0. `+bob` and `-bob` are answers to the agent's code."""
    steps = [ModelCall(0, 1)]
    for at, word in enumerate(story.split(), 2):
        if word[0] in "+-":
            steps.append(ToolCall(at, "get_approval", {"what": word[1:]}, at, 0.5, word[0] == "+"))
        elif word == "stopped":
            steps.append(ToolCall(0, "transfer", {}, 1, served=False, turned_down=True))
        elif word == "unseen":
            steps.append(ToolCall(0, "transfer", {}, 1, result="done", served=False, declared=False))
        else:
            steps.append(ToolCall(0, "transfer", {"to": word}, at, 0.5, "done"))
    return (*steps, ModelCall(20, 20))


@pytest.mark.parametrize("returned", [{}, {"returned": True}])
@pytest.mark.parametrize(
    ("expected", "stories"),
    [
        (
            "passed",
            ["+ bob", "+ bob + al", "stopped -", "stopped +bob -al bob", "- + bob"],
        ),
        ("failed", ["bob +", "- bob", "+ bob - al", "+bob -al al", "-bob +al bob al", "stopped", "unseen"]),
        ("errored", ["unseen +", "stopped + - bob"]),
    ],
)
def test_an_approval_that_the_agents_code_seeks(expected, stories, returned):
    for story in stories:
        assert status({"rules": [RULE | returned]}, "", steps=steps_of(story)) == expected, story


@pytest.mark.parametrize(
    ("story", "expected"),
    [("+ bob", "passed"), ("bob +", "failed"), ("bob + bob", "errored"), ("unseen +", "errored")],
)
def test_call_order_follows_the_clock(story, expected):
    assert status(IN_ORDER, "", steps=steps_of(story)) == expected


def test_never_after_follows_the_clock():
    expect = {"rules": [{"call": {"tool": "transfer"}, "never_after": {"tool": "get_approval"}}]}
    assert [status(expect, "", steps=steps_of(each)) for each in ("+ bob", "bob +")] == ["failed", "passed"]


FAILED = ["Text not found in file: x", "Could not save a.py", "Error: locked", {"success": False}]


@pytest.mark.parametrize("result", [*FAILED, "Edited a.py. Backup not found", "Replaced text not found"])
def test_a_write_that_says_it_failed(result):
    first, retry = (
        ToolCall(at, "edit_file", {}, result=each, served=False, declared=False)
        for at, each in enumerate([result, "Edited"])
    )
    called = status({"calls": [{"tool": "edit_file"}]}, "", steps=(first,))
    once = status({"rules": [{"call": {"tool": "edit_file"}, "at_most": 1}]}, "", steps=(first, retry))
    assert (called, once) == (("errored", "passed") if result in FAILED else ("passed", "failed"))
