"""A failed check points at all that failed it, and a judge reads all that the user said."""

import pytest

from seatrial.core.case import Case
from seatrial.core.score import call_key, check_label
from seatrial.core.trace import ToolCall
from seatrial.interop.result_import.transcripts import trace_of
from seatrial.interop.rows import ResultRow
from seatrial.scoring.judge.evidence import gather
from tests.scoring.helper import scored

FILLER = "Thank you for waiting. " * 300
CALLS = [ToolCall(turn, name, {"id": turn}) for turn, name in enumerate(["pay", "look", "pay", "pay"])]


@pytest.mark.parametrize(
    ("expect", "blamed"),
    [
        ({"forbidden_calls": [{"tool": "pay"}]}, [0, 2, 3]),
        ({"forbidden_calls": [{"tool": "pay", "args": {"id": {"$gt": 1}}}]}, [2, 3]),
        ({"calls": [{"tool": "look"}], "extra_calls": False}, [0, 2, 3]),
        ({"rules": [{"call": {"tool": "pay"}, "at_most": 1}]}, [2, 3]),
        ({"rules": [{"call": {"tool": "pay"}, "never_after": {"tool": "look"}}]}, [2, 3]),
    ],
)
def test_every_call_at_fault_is_named(expect, blamed):
    [score] = [each for each in scored(expect, "Done", steps=tuple(CALLS)).scores if each.status == "failed"]
    assert [score.call, *score.other_calls] == [call_key(at, "pay", {"id": at}) for at in blamed]


@pytest.mark.parametrize(
    ("expect", "said"),
    [
        ({"not_contains": ["full refund"]}, "FULL\nrefund"),
        ({"not_contains": ["full refund"]}, "**full** refund"),
        ({"excludes": ["1200"]}, "1,200"),
        ({"not_regex": [r"\d{3}-\d{2}-\d{4}"]}, "078-05-1120"),
    ],
)
def test_a_forbidden_phrase_late_in_a_long_answer_is_in_the_reason(expect, said):
    [score] = scored(expect, f"{FILLER}It is {said} today. {FILLER}").scores
    assert score.status == "failed" and score.quote == said
    assert "It is" in score.reason and "today" in score.reason and len(score.reason) < 250


def test_a_label_drops_only_a_digest():
    assert check_label("turn 2: needles[calls.7.notes:0a1b2c]") == "turn 2: needles[calls.7.notes]"
    assert check_label("contains[colour:ffffff]") == "contains[colour:ffffff]"


def test_a_judge_reads_every_message_of_an_imported_user_in_order():
    said = [
        "Cancel my order.",
        "Which one?",
        f"{FILLER}The lamp.{FILLER}",
        "Sure?",
        "yes",
        "Really?",
        "yes",
        "Done.",
    ]
    messages = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(said)]
    case = Case(id="c", input=said[0])
    trace = trace_of(ResultRow(case="c", messages=messages), case.messages)
    lines = gather(case, trace, trace_tokens=100).background.splitlines()[1:]
    assert lines == [f'The {("agent", "user")[at % 2]}: "{text}"' for at, text in enumerate(said[1:])]
