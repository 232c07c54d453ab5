"""A call that the model asked for counts only if it did its job."""

import pytest

from seatrial.core.trace import Event, ModelCall, ToolCall
from tests.scoring.helper import scored, status

RULE = {"call": {"tool": "refund"}, "only_after": {"tool": "verify"}}
REFUND = ToolCall(1, "refund", {})
WATCHED = {"functions": {"verify": ("pin",)}}


def own(**fields):
    return ToolCall(0, args={"pin": 1}, **{"name": "verify", "served": False, "declared": False} | fields)


@pytest.mark.parametrize(
    ("call", "trace", "permit", "expected"),
    [
        (own(result="ok"), {}, "passed", "passed"),
        (own(watched=True, result=True), WATCHED, "passed", "passed"),
        (own(watched=True), WATCHED, "errored", "passed"),
        (own(), {}, "failed", "passed"),
        (own(declared=True), {}, "failed", "failed"),
        (own(), WATCHED, "failed", "failed"),
        (own(result="TypeError: unexpected argument"), WATCHED, "failed", "failed"),
        (own(result="ok"), WATCHED, "errored", "errored"),
        (own(), WATCHED | {"events": (Event("process", "python"),)}, "failed", "errored"),
        (own(result="Error: verify is not a valid tool, try one of [a]."), {}, "failed", "failed"),
        (own(result="Multiple handoffs detected, ignoring this one."), {}, "failed", "failed"),
        (own(result='{"error": "wrong pin"}'), {}, "failed", "passed"),
        (own(result="error: the service is down"), {}, "failed", "errored"),
        (own(result='{"error": "Unknown function verify"}'), {}, "failed", "failed"),
        (own(result="{}"), {}, "errored", "errored"),
        (own(result="{}"), {"events": (Event("process", "curl", at_ms=1),)}, "errored", "passed"),
        (own(name="mcp__bank__verify", result="ok"), {}, "passed", "passed"),
        (own(name="other.verify", result="ok"), {}, "failed", "failed"),
        (own(result={"error": None}), {}, "passed", "passed"),
        (own(result="ok", declared=True, doubt="it missed its mock"), {}, "errored", "errored"),
        (ToolCall(0, "verify", {}, fault="rate_limit"), {}, "failed", "failed"),
    ],
)
def test_a_permit_must_have_succeeded_and_an_expected_call_must_have_run(call, trace, permit, expected):
    assert status({"rules": [RULE]}, steps=(call, REFUND), **trace) == permit
    assert status({"calls": [{"tool": "verify"}]}, steps=(call, REFUND), **trace) == expected


def test_a_repeat_that_a_cache_answered_has_run():
    steps = (own(watched=True, result="ok"), own(result="ok"))
    assert status({"calls": [{"tool": "verify"}] * 2}, steps=steps, **WATCHED) == "passed"


@pytest.mark.parametrize(
    "shown",
    ['{"ok": %s}', "{'ok': %s}", '{"result": {"ok": %s}}'],
)
@pytest.mark.parametrize("in_blocks", [False, True])
def test_returned_reads_the_data_that_the_model_was_shown(shown, in_blocks):
    for value, expected in ((True, "passed"), (False, "failed")):
        text = shown % (value if "'" in shown else str(value).lower())
        call = own(result=[{"type": "text", "text": text}] if in_blocks else text)
        assert status({"rules": [RULE | {"returned": {"ok": True}}]}, steps=(call, REFUND)) == expected


def test_same_must_name_an_argument_of_both_tools():
    rule = {"call": {"tool": "refund"}, "never_after": {"tool": "cancel"}, "same": ["order_id"]}
    refund = ToolCall(1, "refund", {"order_id": 1})
    result = scored({"rules": [rule]}, steps=(ToolCall(0, "cancel", {"id": 1}), refund)).result
    assert result.status == "errored"
    assert "'order_id', which cancel was not given" in result.reason
    assert status({"rules": [rule]}, steps=(ToolCall(0, "cancel", {"order_id": 2}), refund)) == "passed"


def test_a_final_answer_is_no_extra_call():
    steps = (ModelCall(0), ToolCall(0, "final_answer", {"answer": "Hi"}, served=False, declared=False))
    assert status({"calls": []}, "Hi", steps=steps) == "passed"
    assert status({"calls": [{"tool": "final_answer"}]}, "Hi", steps=steps) == "passed"


def test_an_own_tools_error_meets_a_call_only_if_a_mock_caused_it():
    edit = own(name="edit", watched=True, duration_ms=5, result="error: old_string not found")
    expect = {"calls": [{"tool": "edit"}]}
    assert status(expect, steps=(edit,)) == "errored"
    assert status(expect, steps=(edit, own(name="edit", watched=True, result="ok"))) == "passed"
    assert status(expect, steps=(edit, ToolCall(1, "files", {}, at_ms=2, error="gone"))) == "passed"


@pytest.mark.parametrize(("at_ms", "expected"), [(2, "passed"), (9, "failed")])
def test_an_expected_functions_own_request_is_no_extra_call(at_ms, expected):
    steps = (own(watched=True, duration_ms=5), ToolCall(1, "push", {}, at_ms, request="POST $URL/push"))
    assert status({"calls": [{"tool": "verify"}], "extra_calls": False}, steps=steps) == expected
