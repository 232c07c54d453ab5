"""The shapes of request that agents' SDKs send, and that a `model` agent does not."""

from copy import deepcopy

import pytest

from seatrial.authoring.mutation.faults import Fault
from seatrial.authoring.profile import profile_of
from seatrial.core.trace import Conversation, ModelCall, RequestedCall, SpokenTurn, ToolCall, Trace

SHAPES = [
    lambda text: {"instructions": text, "input": "Be brief."},
    lambda text: {"input": [{"role": "developer", "content": [{"type": "input_text", "text": text}]}]},
    lambda text: {"system": [{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}]},
    lambda text: {"systemInstruction": {"role": "user", "parts": [{"text": text}]}},
    lambda text: {
        "messages": [{"role": "system", "content": text}, {"role": "user", "content": "Be brief."}]
    },
]


@pytest.mark.parametrize("shape", SHAPES)
def test_a_rule_leaves_the_system_prompt_only(shape):
    body = shape("Be brief. Be kind.")
    assert Fault("drop_rule", "Be brief.").in_request(body) == shape("Be kind.")
    assert body == shape("Be brief. Be kind.")
    assert profile_of([Trace(steps=(ModelCall(0, request=body),))]).prompt == "Be brief. Be kind."


@pytest.mark.parametrize(
    ("body", "left"),
    [
        (
            {"tools": [{"name": "pay"}, {"name": "get"}], "tool_choice": {"type": "tool", "name": "pay"}},
            {"tools": [{"name": "get"}]},
        ),
        ({"tools": [{"function": {"name": "pay"}}], "tool_choice": "auto", "parallel_tool_calls": True}, {}),
        ({"tools": [{"type": "namespace", "name": "shop", "tools": [{"name": "pay"}]}]}, {}),
        ({"toolConfig": {"tools": [{"toolSpec": {"name": "pay"}}, {"cachePoint": {"type": "default"}}]}}, {}),
        (
            {
                "tools": [{"functionDeclarations": [{"name": "pay"}]}, {"googleSearch": {}}],
                "toolConfig": {"functionCallingConfig": {"allowedFunctionNames": ["pay"]}},
            },
            {"tools": [{"googleSearch": {}}], "toolConfig": {}},
        ),
    ],
)
def test_removing_a_tool_leaves_nothing_that_needs_it(body, left):
    assert Fault("remove_tool", tool="pay").in_request(body) == left


def test_a_result_is_corrupted_where_the_provider_keeps_the_history():
    outputs = [{"type": "function_call_output", "call_id": id, "output": '{"paid":40}'} for id in "ab"]
    body = {"previous_response_id": "r1", "input": outputs}
    steps = [ModelCall(0, requested=(RequestedCall("a", "get", {}), RequestedCall("b", "pay", {})))]
    expected = deepcopy(body)
    expected["input"][0]["output"] = '{"paid":87}'
    assert Fault("corrupt_result", tool="get").in_request(body, steps) == expected


def test_a_skipped_or_doubled_call_stays_in_its_own_turn():
    steps = (ToolCall(0, "pay", {}), ToolCall(1, "get", {}))
    trace = Trace(steps=steps, conversation=Conversation((SpokenTurn("Pay.", 0), SpokenTurn("Look.", 1))))
    for kind, first in (("skip_call", []), ("double_call", ["pay", "pay"])):
        turns = Fault(kind, tool="pay").in_trace(trace).by_turn()
        assert [[call.name for call in part.tool_calls] for _, part in turns] == [first, ["get"]]
