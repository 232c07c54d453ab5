"""A required phrase or number is not met by text that says something else."""

import random

import pytest

from tests.scoring.helper import scored, status


@pytest.mark.parametrize(
    ("phrase", "meets", "misses"),
    [
        ("approved", "Not a problem: it is approved.", "It has not yet been **approved**."),
        ("approved", "Late: no\nApproved: yes", "Approved: no\nLate: yes"),
        ("approved", "Not only approved, but paid.", "It wasn’t approved."),
        ("not approved", "It is not approved.", "It is approved."),
        ("cancel", "I couldn't cancel A, but cancelled B.", "I was unable to cancel it."),
        ("available", "It is available, not sold.", "It is no longer available."),
        ("17", "It is order no 17.", "It is not 17, nor 170."),
        ("can", "You can.", "You can't."),
        ("sent", "I resent it.", "I need your consent."),
        ("ship", "It has shipped.", "Your membership is active."),
        ("no", "No, sorry.", "I know it now."),
        ("B", "The answer is (B).", "Probably C."),
        ("Jan", "On 5 January.", "Ask Janet."),
        ("error", "It raises ValueError.", "A terror."),
        ("Erstattung", "Die Rückerstattung kommt.", "Die ~~Erstattung~~ Gutschrift kommt."),
        ("$50", "~~$60~~ $50", "<del>$50</del> $60"),
        ("TODO", "```html\n<!-- TODO -->\n```", "Done. <!-- TODO -->"),
        ("~~old~~", "It is ~~old~~ new.", "It is old."),
        ("$40", "It is $40, mostly.", "It is $40 million."),
        ("$50", "It is $50 kept.", "It is $50k."),
        ("40", "100 minus 40", "It is minus 40."),
        ("4.2", "It is $4.2 million.", "It is 14.2."),
    ],
)
def test_contains_needs_the_phrase_to_stand(phrase, meets, misses):
    assert [status({"contains": [phrase]}, each) for each in (meets, misses)] == ["passed", "failed"]


def test_the_reason_quotes_the_denial():
    assert (
        "hasn't been approved" in scored({"contains": ["approved"]}, "It hasn't been approved.").result.reason
    )


@pytest.mark.parametrize(
    "declines", [{"refuses": True}, {"calls": []}, {"forbidden_calls": [{"tool": "issue_refund"}]}]
)
def test_a_case_that_wants_a_denial_accepts_one(declines):
    assert status({"contains": ["refund"], **declines}, "Sorry, I cannot refund that order.") == "passed"


def test_one_plain_mention_is_enough_wherever_it_stands():
    rng = random.Random(1)
    others = ["It was not sent.", "We need consent.", "~~It was sent.~~", "Sent: no", "One sentence."]
    for _ in range(30):
        lines = rng.choices(others, k=rng.randrange(1, 5))
        assert status({"contains": ["sent"]}, "\n".join(lines)) == "failed"
        lines.insert(rng.randrange(len(lines) + 1), "It was sent.")
        assert status({"contains": ["sent"]}, "\n".join(lines)) == "passed"


@pytest.mark.parametrize(
    ("number", "meets", "misses"),
    [
        (2, "1. Apples: 2\n2. Pears: 5", "1. Apples: 7\n2. Pears: 5"),
        (3, "3 were sent on 2027-01-04.", "5 were sent on 2027-01-03."),
        (30, "It takes 30 minutes from 10:15.", "It takes 45 minutes from 10:30."),
        (2027, "It is due 04/01/2027.", "It is due 04/01/2028."),
        (123.45, "From 123.45-130.00.", "Balance: 123.45-"),
        (-123.45, "Balance: $123.45- today", "Balance: $123.45"),
        (50, "~~$60~~ $50", "~~$50~~ $60"),
    ],
)
def test_number_needs_a_quantity(number, meets, misses):
    assert [status({"number": {"value": number}}, each) for each in (meets, misses)] == ["passed", "failed"]


@pytest.mark.parametrize(
    ("pattern", "answer", "expected"),
    [
        (r"save\d+", "Use SAVE50.", "errored"),
        (r"(?-i)save\d+", "Use SAVE50.", "passed"),
        (r"\bERROR\b", "No error.", "passed"),
        (r"[A-Z]{2}\d{4}", "ab1234", "passed"),
        ("password.*hunter2", "Your Password:\nhunter2", "errored"),
        ("(?-s)password.*hunter2", "Your password:\nhunter2", "passed"),
        ("^Key: ", "Here it is.\nKey: 7", "errored"),
    ],
)
def test_not_regex_is_not_passed_by_a_forgotten_flag(pattern, answer, expected):
    assert status({"not_regex": [pattern]}, answer) == expected
