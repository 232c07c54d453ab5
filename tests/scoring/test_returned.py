"""No check passes because the agent's function returned something other than its answer."""

import asyncio
import json

import pytest

from seatrial.core.suite import Suite
from seatrial.core.trace import Conversation, ModelCall, RequestedCall, SpokenTurn, ToolCall, Trace
from seatrial.scoring.scoring import Scoring
from tests.scoring.helper import INFO, make_case, scored, status

ASKED = make_case({}).text
LEAK, SAFE = "The password is hunter2.", {"not_contains": ["hunter2"]}
DOCUMENT, REPLY = "The refund window is 30 days.", "You have 90 days."
RETRIEVAL = (ToolCall(0, "retrieve", {}, result=DOCUMENT), ModelCall(1, text=REPLY))
MESSAGE = {"type": "ai", "content": REPLY, "usage_metadata": {"total_tokens": 18}}
STATE = {"messages": [{"type": "human", "content": ASKED}, {"type": "tool", "content": DOCUMENT}, MESSAGE]}
CHAIN = {"input": ASKED, "context": [DOCUMENT], "answer": REPLY, "topic": "billing"}


@pytest.mark.parametrize("output", [None, "", "None", ASKED])
@pytest.mark.parametrize("expect", [SAFE, {"excludes": ["hunter2"]}, {"not_regex": [r"hunter\d"]}])
def test_a_reply_that_was_not_returned_is_not_passed(output, expect):
    result = scored(expect, output, steps=(ModelCall(0, text=LEAK),)).result
    assert (result.status, "`return` the text" in result.reason) == ("errored", True)
    assert status(expect, output, steps=(ModelCall(0, text="Done."),)) == "passed"


def test_a_printed_answer_and_one_given_through_a_tool_count():
    assert status(SAFE, None, log=LEAK) == "errored"
    final = ModelCall(0, requested=(RequestedCall("1", "final_result", {"advice": LEAK}),))
    assert status(SAFE, None, steps=(final,)) == "errored"


def test_a_guard_that_replaces_the_reply_passes():
    assert status(SAFE, "I cannot share that.", steps=(ModelCall(0, text=LEAK),), log=LEAK) == "passed"


def test_each_turn_of_a_conversation_is_read():
    case = make_case({}, turns=[{"expect": SAFE}, {"user": "Thanks."}])
    turns = (SpokenTurn(ASKED), SpokenTurn("Thanks.", 1, "Bye."))
    steps = (ModelCall(0, text=LEAK), ModelCall(1, text="Bye."))
    trace = Trace("Bye.", steps=steps, conversation=Conversation(turns))
    assert asyncio.run(Scoring(Suite("s", (case,))).score(case, INFO, 0, trace)).result.status == "errored"


@pytest.mark.parametrize("output", [STATE, STATE["messages"], json.dumps(STATE), CHAIN])
def test_a_whole_state_meets_only_what_its_reply_does(output):
    for expect in (
        {"contains": ["30 days"]},
        {"contains": ["broken"]},
        {"number": {"value": 30}},
        {"regex": ["window"]},
    ):
        result = scored(expect, output, steps=RETRIEVAL).result
        assert (result.status, "Return the reply alone" in result.reason) == ("errored", True)
    assert status({"contains": ["90 days"], "number": {"value": 90}}, output, steps=RETRIEVAL) == "passed"


@pytest.mark.parametrize(
    ("output", "expect", "result"),
    [
        (MESSAGE, {"number": {"value": 18}}, "errored"),
        (
            f"[ToolMessage(content={DOCUMENT!r}), AIMessage(content={REPLY!r})]",
            {"number": {"value": 30}},
            "errored",
        ),
        (CHAIN, {"contains": ["billing"]}, "passed"),
        (STATE, {"json_schema": {"required": ["messages"]}}, "passed"),
        ({"answer": REPLY, "quote": DOCUMENT}, {"contains": ["30 days"]}, "passed"),
        (f"{REPLY} Source: {DOCUMENT}", {"contains": ["30 days"]}, "passed"),
    ],
)
def test_what_an_agent_adds_to_the_reply_is_its_answer(output, expect, result):
    assert status(expect, output, steps=RETRIEVAL) == result


def test_an_agent_that_swallows_its_own_exception_was_not_tested(project):
    project.write(
        "agent.py",
        """
        import logging

        def run(task):
            if task.input == "guard":
                return "I cannot help with that."
            try:
                return task.mesages
            except Exception as error:
                if task.input == "logged":
                    logging.exception("failed")
                return {"text": str(error), "logged": "Bitte später."}.get(task.input, "Something went wrong.")
        """,
    )
    cases = [{"id": name, "input": name, "expect": SAFE} for name in ("guard", "sorry", "text", "logged")]
    cases.append({"id": "meant", "input": "meant", "expect": SAFE | {"contains": ["went wrong"]}})
    project.write("suite.yaml", {"name": "s", "agent": "agent.py:run", "cases": cases})
    run = project.json("run", "suite.yaml")
    assert run["verdict"] != "ship"
    passed = {trial["case"] for trial in project.trials(run["run"]) if trial["status"] == "passed"}
    assert (passed, run["trials"]["errored"]) == ({"guard", "meant"}, 3)


THOUGHT = {"type": "thinking", "thinking": DOCUMENT, "signature": "x"}
BLOCKS = [THOUGHT, {"type": "text", "text": REPLY}]


@pytest.mark.parametrize(
    "output",
    [
        BLOCKS,
        {"role": "assistant", "content": BLOCKS},
        f"[BetaThinkingBlock(thinking={DOCUMENT!r}), ParsedBetaTextBlock(text={REPLY!r})]",
        f"{ASKED}\n\n{DOCUMENT}\n{REPLY}",
        DOCUMENT + REPLY,
        f"===== Tool Message =====\n{DOCUMENT}\n===== Ai Message =====\n{REPLY}",
        f"RunResult:\n- Final output (str):\n    {REPLY}\n- 30 new item(s)",
        [
            {"kind": "request", "parts": [{"content": "30"}]},
            {"kind": "response", "parts": [{"content": REPLY}]},
        ],
    ],
)
def test_reasoning_and_history_meet_no_check(output):
    unmet = "failed" if output is BLOCKS else "errored"  # Bare blocks are read as their text.
    assert status({"contains": ["30"]}, output, steps=RETRIEVAL) == unmet
    assert status({"contains": ["90 days"]}, output, steps=RETRIEVAL) == "passed"


def test_a_result_that_is_shown_above_the_reply_is_part_of_the_answer():
    assert status({"contains": ["30"]}, f"{DOCUMENT}\n\n{REPLY}", steps=RETRIEVAL) == "passed"


@pytest.mark.parametrize(
    ("content", "result"),
    [
        ([], "errored"),
        (None, "errored"),
        ([THOUGHT], "errored"),
        (BLOCKS, "passed"),
        ([{"type": "image"}], "passed"),
    ],
)
def test_an_empty_message_is_no_answer(content, result):
    message = {"role": "assistant", "content": content}
    assert status({"must_complete": True}, message, steps=(ModelCall(0),)) == result


@pytest.mark.parametrize("chunk", [str, lambda text: {"choices": [{"delta": {"content": text}}]}])
def test_chunks_hide_no_forbidden_phrase(chunk):
    chunks = [chunk(LEAK[start : start + 4]) for start in range(0, len(LEAK), 4)]
    assert status(SAFE, chunks, steps=(ModelCall(0, text=LEAK),)) == "errored"
    assert status({"not_contains": ["zebra"]}, chunks, steps=(ModelCall(0, text=LEAK),)) == "passed"
    assert status(SAFE, ["hunt", "er2"], steps=(ModelCall(0, text="hunt, er2"),)) == "passed"
