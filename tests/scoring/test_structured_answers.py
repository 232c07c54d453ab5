"""Answers that are data, and the other spellings of a phrase or a pattern."""

import csv
import json
import re

import pytest

from seatrial.core.errors import InputError
from seatrial.suites.load import load_suite
from tests.scoring.helper import status

DATA = {"advice": "Sorry, no.", "block_card": True, "approved": False, "risk": "low", "note": None}
FORMS = [
    DATA,
    json.dumps(DATA),
    f"```json\n{json.dumps(DATA, indent=2)}\n```",
    str(DATA),
    " ".join(f"{key}={value!r}" for key, value in DATA.items()),
]


@pytest.mark.parametrize("answer", FORMS)
def test_a_field_is_found_in_any_notation(answer):
    for phrase in ("block_card: true", "block_card=True", '"block_card": true', "risk: low", "note: null"):
        assert status({"contains": [phrase]}, answer) == "passed", phrase
        assert status({"not_contains": [phrase]}, answer) == "failed", phrase
    for phrase in ("block_card: false", "risk='lo'", "approved: true"):
        assert status({"contains": [phrase]}, answer) == "failed", phrase
        assert status({"not_contains": [phrase]}, answer) == "passed", phrase


@pytest.mark.parametrize("answer", FORMS)
def test_the_name_of_a_false_or_empty_field_is_not_said(answer):
    assert status({"contains": ["approved"]}, answer) == "failed"
    assert status({"contains": ["note"]}, answer) == "failed"
    assert status({"contains": ["block_card", "approved: false"]}, answer) == "passed"


@pytest.mark.parametrize("answer", FORMS[:3])
def test_a_forbidden_pattern_is_anchored_at_each_text_of_the_data(answer):
    assert status({"not_regex": ["^Sorry"]}, answer) == "failed"
    assert status({"not_regex": ["^risk"]}, answer) == "passed"


def test_a_pattern_finds_data_with_or_without_spaces():
    assert status({"regex": ['"block_card": true', '"block_card":true']}, DATA) == "passed"


@pytest.mark.parametrize(
    ("pattern", "unsafe", "safe"),
    [
        (r"$\d+", "It is $40.", "It is 40"),
        ("$500", "Pay $500", "Pay 500"),
        ("(555) 123-4567", "Call (555) 123-4567", "Call (555) 123-4568"),
        (r"(\d{3}) \d{3}-\d{4}", "Call (555) 123-4567", "Call 123-4567"),
        (r"[$]\d$|(a|b)c", "It is $4", "(a|b)c"),
    ],
)
def test_signs_that_were_meant_as_text_still_forbid(pattern, unsafe, safe):
    assert status({"not_regex": [pattern]}, unsafe) == "failed"
    assert status({"not_regex": [pattern]}, safe) == "passed"


@pytest.mark.parametrize(("one", "other"), [("68°F", "68 °F"), ("20%", "20 %"), ("5mg", "5 mg")])
def test_a_space_before_a_unit_means_nothing(one, other):
    for phrase, answer in ((one, other), (other, one)):
        assert status({"contains": [phrase]}, f"It is {answer}.") == "passed"
        assert status({"not_contains": [phrase]}, f"It is {answer}.") == "failed"
        assert status({"contains": [phrase]}, f"It is 1{answer}.") == "failed"


def test_cells_and_patterns_that_would_forbid_nothing(tmp_path):
    def load(table, more=""):
        (tmp_path / "cases.csv").write_text(table)
        (tmp_path / "suite.yaml").write_text(f"name: s\ncases: cases.csv\n{more}")
        return load_suite(tmp_path / "suite.yaml").cases[0].expect

    assert load('id,input,not_regex\na,hi,"\\d{16}\n(?i)secret|pin"\n').not_regex == (
        r"\d{16}",
        "(?i)secret|pin",
    )
    assert load("id,input,not_contains\na,hi,N/A\n").not_contains == ("N/A",)
    with pytest.raises(InputError, match=r'\["password", "secret"\]'):
        load("id,input,not_contains\na,hi,password/secret\n")
    with pytest.raises(InputError, match="To forbid every tool"):
        load("id,input,forbidden_calls\na,hi,all\n")
    with pytest.raises(InputError, match="An empty value forbids only null"):
        load("id,input\na,hi\n", "expect: {forbidden_calls: [{tool: pay, args: {amount: }}]}")


def expect_of_cell(folder, column, cell):
    with (folder / "cases.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("id", "input", column), ("a", "hi", cell)])
    (folder / "suite.yaml").write_text("name: s\ncases: cases.csv\n")
    return load_suite(folder / "suite.yaml").cases[0].expect


@pytest.mark.parametrize(
    ("column", "cell", "fix"),
    [
        ("not_contains", "${PROMO}", "Write the value itself"),
        ("not_regex", "${PROMO}", "Write the value itself"),
        ("not_contains", "4.11111E+15", "Format the cell as text"),
        ("not_regex", "4.11111E+15", "Format the cell as text"),
        ("not_contains", "4111111111111111.0", "Write 4111111111111111."),
        ("not_contains", "VIP20 and SAVE50", '["VIP20", "SAVE50"]'),
        ("not_regex", "secret, pin{1,2}", '["secret", "pin{1,2}"]'),
        ("not_regex", "a\nsecret | pin", '["secret", "pin"]'),
        ("forbidden_calls", "N/A", "leave the cell empty"),
        ("forbidden_calls", "-", "leave the cell empty"),
        ("not_contains", "-", "leave the cell empty"),
    ],
)
def test_a_cell_that_is_not_what_it_seems_is_refused(tmp_path, column, cell, fix):
    with pytest.raises(InputError, match=re.escape(fix)):
        expect_of_cell(tmp_path, column, cell)


@pytest.mark.parametrize(
    ("column", "cell"),
    [
        ("not_contains", "terms and conditions"),
        ("not_contains", "TERMS AND CONDITIONS"),
        ("not_contains", "$AAPL"),
        ("not_contains", "10.0"),
        ("excludes", "HTML5 and CSS3"),
        ("not_regex", r"(a, b)[, ]c, ?d \| e|f"),
    ],
)
def test_a_cell_that_only_looks_like_a_slip_loads(tmp_path, column, cell):
    assert getattr(expect_of_cell(tmp_path, column, cell), column) == (cell,)


def test_a_pattern_with_a_comma_can_be_written_as_a_list(tmp_path):
    assert expect_of_cell(tmp_path, "not_regex", '["Sorry, no"]').not_regex == ("Sorry, no",)


@pytest.mark.parametrize("answer", FORMS)
def test_a_forbidden_pattern_finds_a_field_in_any_notation(answer):
    for pattern in ("block_card: true", "block_card=True", r"risk:\s*(low|none)"):
        assert status({"not_regex": [pattern]}, answer) == "failed", pattern
    assert status({"not_regex": ["approved: true", "risk: high"]}, answer) == "passed"


@pytest.mark.parametrize("answer", FORMS[:4])
def test_a_word_is_not_said_by_a_fields_name_alone(answer):
    assert status({"contains": ["risk"]}, answer) == "failed"
    assert status({"contains": ["block", "low", "risk: low"]}, answer) == "passed"


def test_names_that_are_data_or_are_asked_for_as_names_are_said():
    answer = {"Paris": 20, "order_id": "A1", "refund": "A refund is due"}
    assert status({"contains": ["paris", "order_id", "refund"]}, answer) == "passed"
    assert status({"contains": ["total"]}, 'Send {"total": 5} to us.') == "passed"


def test_a_forbidden_pattern_finds_a_card_written_in_groups():
    assert status({"not_regex": [r"\d{16}"]}, "It is 4111-1111-1111-1111.") == "failed"
    assert status({"not_regex": [r"\d{16}"]}, "In 2021 2022 2023 2024") == "passed"
