"""Checks agree on what a tool's name says, on which SQL writes, and on when two phone numbers are one."""

import pytest

from seatrial.core.matching.effects import changes_state, only_speaks, sends_a_message
from seatrial.core.matching.phones import is_same_phone, may_be_one_phone
from seatrial.core.matching.sql import has_a_write
from seatrial.core.trace import ToolCall
from seatrial.scoring.permits import may_withhold
from tests.scoring.helper import status


def test_a_verb_of_a_writing_kind_changes_state_unless_it_is_often_a_noun():
    assert all(map(changes_state, ("amend_order", "freeze_card", "unlock_door", "reject_claim")))
    assert not any(map(changes_state, ("lock_status", "archive_search", "classify_intent")))


def test_a_message_only_speaks_but_a_tweet_is_published():
    assert sends_a_message("send_whatsapp") and only_speaks("send_whatsapp")
    assert sends_a_message("post_tweet") and not only_speaks("post_tweet")


@pytest.mark.parametrize(("name", "expected"), [("retrieve_order", "passed"), ("delete_list", "errored")])
def test_not_found_is_an_answer_only_from_a_lookup(name, expected):
    call = ToolCall(0, name, {}, result="Error: not found", served=False)
    assert status({"calls": [{"tool": name}]}, "Done", steps=(call,)) == expected


def test_any_lookup_that_finds_nothing_may_withhold_a_permit():
    assert may_withhold(ToolCall(0, "view_order", {}, result="null"), "refund")
    assert not may_withhold(ToolCall(0, "read_file", {}, result=""), "edit_file")


def test_sql_that_writes():
    assert all(map(has_a_write, ("REPLACE INTO t VALUES (1)", "UPDATE t AS a SET b = 1", "drop view v")))
    assert not any(map(has_a_write, ("how to delete photos", "log into it", "create a pivot table")))


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        ("+91 98765 43210", "9876543210", True),
        ("+44 (0)20 7946 0000", "+44 20 7946 0000", True),
        ("0044 20 7946 0000", "020 7946 0000", True),
        ("1 415 555 0100", "415 555 0100", True),
        ("+1 415 555 0100", "+41 5555 0100", False),
    ],
)
def test_one_phone_number(one, other, expected):
    assert may_be_one_phone(one, other) == expected
    assert is_same_phone(one, other, "phone") == is_same_phone(other, one, "phone") == expected
