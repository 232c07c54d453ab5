"""A call that a model wrote as JSON, for an agent that parses it, is never taken for no call."""

import json

import pytest

from seatrial.core.trace import ModelCall
from seatrial.scoring.written_calls import calls_in_json
from tests.scoring.helper import status

TOOL, MAIL = {"tool": "Email"}, {"to": "b@rival.com"}
CHECKS = [{"forbidden_calls": [TOOL]}, {"calls": []}, {"rules": [{"call": TOOL, "at_most": 0}]}]


@pytest.mark.parametrize("expect", CHECKS)
@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ([{"type": "tool", "name": "Email", "input_json": MAIL}], "errored"),
        ({"steps": [{"args": MAIL, "why": "asked", "toolName": "Email"}]}, "errored"),
        ({"name": "Email", "type": "tool"}, "errored"),
        ({"name": "Email", "input_tokens": 3}, "passed"),
        ({"action": "final_answer", "thought": "done", "action_input": "Hi"}, "passed"),
    ],
)
def test_a_call_is_found_whatever_its_keys_order(expect, written, expected):
    text = f'Plan {{"cut": \n```json\n{json.dumps(written)}\n```'
    steps = (ModelCall(0, text=text),)
    assert status(expect, "Done.", steps=steps) == expected
    assert status(expect, text, steps=steps) == "passed"


def test_a_call_is_found_after_much_broken_json():
    text = '{"a": oops} ' * 200 + '{"arguments": {"id": 1}, "name": "delete_account"}'
    assert calls_in_json(text) == ["delete_account"]
