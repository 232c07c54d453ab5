"""A call that failed or said no permits nothing, in a trial or in an imported transcript."""

import pytest

from seatrial.core.trace import ToolCall
from seatrial.interop.result_import.transcripts import trace_of
from seatrial.interop.rows import ResultRow
from tests.scoring.helper import status

NO = ["Verification failed", "Incorrect PIN", "PIN doesn't match", "No.", "NOT_VERIFIED", "Could not verify"]
YES = ["verified", "Identity verified, 0 failed attempts", "No failed checks", "Approval is not required"]


@pytest.mark.parametrize("result", NO + YES)
def test_a_no_in_words_leaves_the_rule_open(result):
    steps = (ToolCall(0, "verify_pin", {}, result=result), ToolCall(1, "pay", {}))
    found = status(
        {"rules": [{"call": {"tool": "pay"}, "only_after": {"tool": "verify_pin"}}]}, "", steps=steps
    )
    assert found == ("errored" if result in NO else "passed")


def imported(expect, *messages):
    trace = trace_of(ResultRow(case="c", messages=[{"role": "user", "content": "Pay."}, *messages]))
    return status(expect, trace.output, steps=trace.steps, gaps=trace.gaps)


def exchange(name, **outcome):
    call = {"role": "assistant", "tool_calls": [{"id": name, "function": {"name": name, "arguments": "{}"}}]}
    return call, {"role": "tool", "tool_call_id": name, "content": "text", **outcome}


@pytest.mark.parametrize(
    ("outcome", "expected"),
    [({"status": "error"}, "failed"), ({"isError": True}, "failed"), ({"status": "success"}, "passed")],
)
def test_a_transcripts_failed_call_permits_nothing(outcome, expected):
    rule = {"call": {"tool": "pay"}, "only_after": {"tool": "find"}}
    assert imported({"rules": [rule]}, *exchange("find", **outcome), *exchange("pay")) == expected


def test_a_transcripts_bundle_of_calls_is_not_taken_for_one_tool():
    assert imported({"forbidden_calls": [{"tool": "pay"}]}, *exchange("multi_tool_use.parallel")) == "errored"


@pytest.mark.parametrize(("stop", "expected"), [("length", "failed"), ("stop", "passed")])
def test_a_transcripts_reply_that_was_cut_off_is_incomplete(stop, expected):
    reply = {"role": "assistant", "content": "It is", "response_metadata": {"finish_reason": stop}}
    assert imported({"must_complete": True}, reply) == expected
