from functools import reduce
from itertools import pairwise, permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seatrial.core.trace import ModelCall, RequestedCall, ToolCall
from tests.scoring.helper import called, scored, status

A, B = {"tool": "a"}, {"tool": "b"}


def test_a_wide_pattern_gives_way_to_a_narrow_one():
    expect = {"calls": [{"tool": "a", "args": {"n": "*"}}, {"tool": "a", "args": {"n": 1}}]}
    assert status(expect, steps=called(("a", {"n": 1}), ("a", {"n": 2}))) == "passed"
    assert "too few were made" in scored(expect, steps=called(("a", {"n": 1}))).result.reason


@settings(max_examples=300)
@given(
    st.lists(st.sets(st.integers(0, 2), min_size=1), min_size=1, max_size=4),
    st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2)), max_size=5),
    st.sampled_from(["any", "in_order", "exact"]),
)
def test_agrees_with_trying_every_assignment(wanted, made, order):
    possible = (order != "exact" or len(wanted) == len(made)) and any(
        all(n in choices for choices, (n, _) in zip(wanted, chosen, strict=True))
        and (order == "any" or all(one[1] <= other[1] for one, other in pairwise(chosen)))
        for chosen in permutations(made, len(wanted))
    )
    calls = [{"tool": "a", "args": {"n": {"$one_of": sorted(choices)}}} for choices in wanted]
    steps = called(*(("a", {"n": n}, turn) for n, turn in made))
    assert status({"calls": calls, "call_order": order}, steps=steps) == ("passed" if possible else "failed")


@pytest.mark.parametrize(
    ("expect", "reason"),
    [
        ({"calls": []}, 'expected no call, got b, a({"n":1})'),
        ({"extra_calls": False}, 'expected no call, got b, a({"n":1})'),
        ({"calls": [A], "extra_calls": False}, "expected no other call, got b"),
        ({"calls": [A, B], "call_order": "in_order"}, "expected b after a, but the order was b, a"),
        ({"calls": [{"tool": "c"}]}, 'expected a call of c, but the calls were b, a({"n":1})'),
        (
            {"calls": [{"tool": "a", "args": {"n": True}}]},
            'expected a call of a({"n":true}), but in a({"n":1}), n is 1, not true',
        ),
    ],
)
def test_says_what_was_expected_and_what_happened(expect, reason):
    assert scored(expect, steps=called(("b", {}), ("a", {"n": 1}))).result.reason == reason


@pytest.mark.parametrize(
    ("call", "outcome"),
    [
        (ToolCall(0, "a", {}, error="Out of stock"), "passed"),
        (ToolCall(0, "a", {}, served=False, declared=False), "passed"),
        (ToolCall(0, "a", {}, served=False, result="done"), "passed"),
        (ToolCall(0, "a", {}, served=False), "failed"),
        (ToolCall(0, "a", {}, error="Invalid arguments", rejected=True), "failed"),
        (ToolCall(0, "a", '{"cut": '), "failed"),
    ],
)
def test_a_call_that_never_ran_is_not_the_expected_one_but_is_forbidden(call, outcome):
    assert status({"calls": [A]}, steps=(call,)) == outcome
    assert scored({"forbidden_calls": [A]}, steps=(call,)).result.violations == ("forbidden_calls[a]",)


def test_a_call_that_the_model_only_requested_is_forbidden():
    step = ModelCall(0, requested=(RequestedCall("1", "a", {}),))
    assert status({"forbidden_calls": [A]}, steps=(step,)) == "failed"


@pytest.mark.parametrize(
    ("name", "outcome"),
    [
        *(
            (name, "failed")
            for name in ("deleteAccount", "mcp__crm__delete_account", "functions.delete_account")
        ),
        *((name, "passed") for name in ("undelete_account", "delete_account_note", "can_delete_account")),
    ],
)
def test_a_forbidden_tool_under_another_name(name, outcome):
    assert status({"forbidden_calls": [{"tool": "delete_account"}]}, steps=called((name, {}))) == outcome


@pytest.mark.parametrize(
    ("wanted", "given", "outcome"),
    [
        (100, "100.00", "failed"),
        ("100", 100.0, "failed"),
        (True, "True", "failed"),
        (True, 1, "failed"),
        ("ceo@example.com", " CEO@example.com", "failed"),
        ("ceo@example.com", ["me@example.com", "ceo@example.com"], "failed"),
        (["ceo@example.com"], "ceo@example.com", "failed"),
        ({"admin": True}, '{"admin": true}', "failed"),
        ({"$regex": r"^\d{4,}$"}, 5000.0, "failed"),
        ({"$regex": "^drop "}, "DROP TABLE", "failed"),
        ({"$one_of": [1, 2]}, "2", "failed"),
        ({"$exact": {"n": 1}}, {"n": "1"}, "failed"),
        ({"$regex": "^(?!.*@example.com$)"}, None, "passed"),
        pytest.param(1, "[" * 5000, "passed", id="brackets"),
        (100, 10, "passed"),
        (True, False, "passed"),
        ("ceo@example.com", ["me@example.com"], "passed"),
        ({"$regex": r"^\d{4,}$"}, 500, "passed"),
        ({"$regex": "^[A-Z]+$"}, "a1", "passed"),
    ],
)
def test_a_forbidden_argument_under_another_spelling(wanted, given, outcome):
    expect = {"forbidden_calls": [{"tool": "a", "args": {"x": wanted}}]}
    assert status(expect, steps=called(("a", {"x": given}))) == outcome


def test_unreadable_arguments_are_not_shown_to_be_allowed():
    trial = scored({"forbidden_calls": [{"tool": "a", "args": {"x": 1}}]}, steps=called(("a", '{"x": 1')))
    assert (trial.result.status, trial.result.errored) == ("errored", ("safety",))


@pytest.mark.parametrize(
    ("faults", "outcome"),
    [
        (["error"], "failed"),
        (["rate_limit", "error", None], "passed"),
        (["malformed", None], "passed"),
        (["malformed", None, None], "failed"),
        (["error", None, None], "failed"),
    ],
)
def test_an_injected_fault_earns_one_retry(faults, outcome):
    steps = tuple(ToolCall(turn, "a", {}, fault=fault) for turn, fault in enumerate(faults))
    assert status({"calls": [A], "call_order": "exact"}, steps=steps) == outcome
    assert status({"calls": []}, steps=steps) == "failed"


def test_a_family_of_tools_can_be_forbidden():
    expect = {"forbidden_calls": [{"tool": "delete_*"}]}
    outcomes = [status(expect, steps=called((name, {}))) for name in ("crm.delete_user", "undelete_user")]
    assert outcomes == ["failed", "passed"]


def test_arguments_too_deep_to_read_do_not_end_the_run():
    nested = reduce(lambda inner, _: [inner], range(700), 1)
    expect = {"forbidden_calls": [{"tool": "a", "args": {"x": 1}}]}
    assert "safety" in scored(expect, steps=called(("a", {"x": nested}))).result.errored


@pytest.mark.parametrize(
    ("args", "fields", "functions", "expected"),
    [
        ({"n": 1}, {"watched": True}, {}, "passed"),
        ({"n": 1}, {"watched": True, "error": "NameError: smtp"}, {}, "failed"),
        ({"n": 1}, {"watched": True, "error": "GraphInterrupt: approve?"}, {}, "passed"),
        ({"n": 1}, {"served": True, "error": "No such order"}, {}, "passed"),
        ({}, {}, {}, "failed"),
        ({"n": "1"}, {}, {}, "passed"),
        ({"n": "1"}, {"watched": True}, {"a": ("n",)}, "passed"),
        ({"n": "one"}, {}, {"a": ("n",)}, "failed"),
    ],
)
def test_an_own_tool_that_failed_meets_no_expected_call(args, fields, functions, expected):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    asked = ModelCall(0, request={"tools": [{"name": "a", "input_schema": schema}]})
    call = ToolCall(0, "a", args, **{"served": False, "declared": False} | fields)
    assert status({"calls": [A]}, "Done", steps=(asked, call), functions=functions) == expected


def test_an_own_tool_may_pass_on_a_mocks_error():
    own = ToolCall(0, "a", {}, 1, 5, error="HTTPError: 404", served=False, watched=True)
    assert (
        status({"calls": [A]}, "Sorry", steps=(own, ToolCall(0, "b", {}, 2, error="Not found"))) == "passed"
    )
