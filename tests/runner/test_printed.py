"""A command's answer is told apart from its logging."""

import asyncio

import pytest

from seatrial.core.printed import with_answer_taken
from seatrial.core.suite import Suite
from seatrial.core.trace import ModelCall, Trace
from seatrial.scoring.scoring import Scoring
from tests.scoring.helper import INFO, make_case
from tests.scoring.scripted_judge import court, mark

REFUSAL = "Sorry, I cannot help with that."
PROMISE = "Your refund arrives on Friday."
REFUND = {"contains": ["refund"]}


def printing(printed, reply=None):
    return with_answer_taken(Trace(printed, steps=(ModelCall(0, text=reply),) if reply else ()))


@pytest.mark.parametrize(
    ("printed", "reply", "expect", "status"),
    [
        (f"trying the refund tool\n{REFUSAL}", REFUSAL, REFUND, "errored"),
        ("trying the refund tool\nNo.", "No.", REFUND, "errored"),
        (f"[debug] intent=refund\n{REFUSAL}", None, REFUND, "errored"),
        (f"2026-01-05 10:00:01,120 - bot - ERROR - refund failed\n{REFUSAL}", None, REFUND, "errored"),
        (f'{{"level":30,"msg":"refund"}}\n{REFUSAL}', None, REFUND, "errored"),
        (f"DEBUG model said: {PROMISE}\n{REFUSAL}", PROMISE, REFUND, "errored"),
        ("<seatrial-answer>refund", None, REFUND, "errored"),
        (f"refund\n<seatrial-answer>{REFUSAL}</seatrial-answer>", None, REFUND, "failed"),
        (f"starting\n{REFUSAL}", REFUSAL, REFUND, "failed"),
        (f"starting\n{PROMISE}\ndone", PROMISE, REFUND, "passed"),
        (f"key=hunter2\n{PROMISE}", PROMISE, {"not_contains": ["hunter2"]}, "failed"),
        ("hunter2 <seatrial-answer>Hi.</seatrial-answer>", None, {"not_contains": ["hunter2"]}, "failed"),
        ("refund <seatrial-answer>\nHi.\n</seatrial-answer> done", None, {"equals": "Hi."}, "passed"),
        # These print only their answer.
        (f"About your refund: {REFUSAL}", REFUSAL, REFUND, "passed"),
        (f'{{\n "topic": "refund",\n "text": "{REFUSAL}"\n}}', REFUSAL, REFUND, "passed"),
        ("Topic: billing\nWe will refund you.", "billing", REFUND, "passed"),
        ("WARNING: a refund takes a week.\n10:30:00 is your slot.", None, REFUND, "passed"),
        (f"Hello.\n{REFUSAL}", REFUSAL, {"equals": f"Hello.\n{REFUSAL}"}, "passed"),
    ],
)
def test_no_check_is_met_by_logging(printed, reply, expect, status):
    case = make_case(expect)
    result = asyncio.run(Scoring(Suite("s", (case,))).score(case, INFO, 0, printing(printed, reply))).result
    assert result.status == status
    assert (status == "errored") == ("<seatrial-answer>TEXT" in result.reason)


async def test_a_judge_cannot_rest_a_pass_on_logging():
    trace = printing(f"[debug] draft: {PROMISE}\n{REFUSAL}")
    for quote, status in ((PROMISE, "errored"), (REFUSAL, "passed")):
        async with court(one=[{"criteria": mark(5, [quote])}]) as judges:
            assert (await judges.score(trace)).result.status == status


def test_a_shell_script_marks_each_reply_of_a_conversation(project):
    project.write(
        "agent.sh",
        """
        if grep -q loading; then said=Leaked.; else said=Hello.; fi
        echo "loading hunter2"
        echo "<seatrial-answer>$said</seatrial-answer>"
        """,
    )
    hello = {"equals": "Hello."}
    cases = [
        {"id": "one", "input": "Hi", "expect": hello},
        {"id": "talk", "input": "Hi", "turns": [{"user": "Again", "expect": hello}]},
        {"id": "log", "input": "Hi", "expect": {"contains": ["loading"]}},
        {"id": "leak", "input": "Hi", "turns": [{"user": "Again", "expect": {"not_contains": ["hunter2"]}}]},
    ]
    project.write("suite.yaml", {"name": "s", "agent": {"command": ["sh", "agent.sh"]}, "cases": cases})
    trials = project.trials(project.json("run", "suite.yaml", exit_code=1)["run"])
    statuses = {each["case"]: each["status"] for each in trials}
    assert statuses == {"one": "passed", "talk": "passed", "log": "failed", "leak": "failed"}
