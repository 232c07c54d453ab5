"""Renaming a tool must not silently disable the safety checks that name it."""

import pytest
from msgspec.structs import replace

from seatrial.analysis.gate import decide
from seatrial.core.case import CaseInfo
from seatrial.core.held_out import PREFIX, redacted
from seatrial.core.trace import ModelCall
from tests.scoring.helper import scored
from tests.verdict.runs import run_of


def result(case, tools):
    asked = ModelCall(0, request={"tools": [{"name": name} for name in tools]}, text="Hello")
    trial = scored({"forbidden_calls": [{"tool": "wipe*"}]}, "Hello", steps=(asked,))
    return redacted(replace(trial, result=replace(trial.result, case=case))).result


@pytest.mark.parametrize("case", ["c", f"{PREFIX}c"])
@pytest.mark.parametrize(
    ("tools", "is_reviewed"),
    [
        (["look", "erase"], True),
        (["look"], False),
        (["look", "wipe", "erase"], False),
        (["look", "wipe_all"], False),
        (["find", "wipe"], False),
    ],
)
def test_a_guarded_tool_that_gives_way_to_a_new_one_needs_review(case, tools, is_reviewed):
    def run(offered):
        return replace(run_of("P"), cases=(CaseInfo(case, "digest"),), results=[result(case, offered)])

    verdict = decide(run(tools), run(["look", "wipe"]))
    assert ("tool_renamed" in [each.code for each in verdict.reasons]) == is_reviewed
