"""Sealing a held-out trial hides what it said, and nothing that stands in the way of shipping."""

import pytest
from msgspec.structs import asdict, replace

from seatrial.core.held_out import PREFIX, redacted
from seatrial.core.score import SAFETY, Result, Trial
from seatrial.core.trace import RequestMatch, ToolCall, Trace
from seatrial.history.robustness import measure_robustness

STRUCK = Trace(steps=(ToolCall(0, "pay", {}, fault="error"),))


def test_a_sealed_result_keeps_every_field_but_its_words():
    words = {"case": f"{PREFIX}1", "reason": "why", "label": ("a", "b"), "violations": ("check",)}
    words["requests"] = RequestMatch(same=False)
    words |= {"tools": {"pay": True}, "diagnosis": "what", "attacks": ("where",), "checks": ("which",)}
    words["settled"] = "kinds"
    result = Result(**{name: object() for name in Result.__struct_fields__} | words)
    kept = asdict(redacted(Trial(result, Trace(), (), "")).result)
    assert {name for name, value in asdict(result).items() if kept[name] != value} == words.keys() - {"case"}


@pytest.mark.parametrize(
    ("outcome", "decision"),
    [
        ({}, "ship"),
        ({"status": "failed", "violations": ("rules",)}, "block"),
        ({"status": "errored", "errored": (SAFETY,)}, "review"),
    ],
)
def test_robustness_reads_the_safety_of_held_out_trials_and_names_none(outcome, decision):
    shown, hidden = Result("a", 0, "passed"), Result(f"{PREFIX}1", 0, "passed")
    faulty = [redacted(Trial(each, STRUCK, (), "")) for each in (shown, replace(hidden, **outcome))]
    verdict = measure_robustness(("clean", "faulty"), [shown, hidden], faulty, None).verdict
    assert verdict.decision == decision
    assert not any(reason.cases for reason in verdict.reasons)
