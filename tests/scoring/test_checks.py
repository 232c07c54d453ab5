import msgspec
import pytest

from seatrial.core.matching import text
from tests.scoring.helper import called, make_case, scored, status

SCHEMA = {"required": ["id"], "properties": {"id": {"type": "integer"}, "on": {"format": "date"}}}


@pytest.mark.parametrize(
    ("expect", "good", "bad"),
    [
        ({"equals": "Paris"}, " Paris\n", "paris"),
        ({"equals": "42"}, 42, "42.0"),
        ({"equals": {"n": 1}}, '{"n": 1.0}', {"n": True}),
        ({"equals": {"n": "*"}}, {"n": "*"}, {"n": 1}),
        ({"equals": None}, None, "none"),
        ({"contains": ["refund", "5"]}, "Refund in 5 days", "Refund in 25 days"),
        ({"not_contains": ["password"]}, "No.", {"note": "Your PASSWORD"}),
        ({"regex": [r"A\d+"]}, "Order A12", "Order a12"),
        ({"number": {"value": 5}}, "It costs $5.00", "It costs 25"),
        ({"number": {"value": 42}}, "答案是42", "Room B42"),
        ({"number": {"value": 1, "tolerance": 0.1}}, "1.1", "1.11"),
        ({"number": {"value": -200, "relative_tolerance": 0.01}}, -202, 200),
        ({"json_schema": SCHEMA}, '{"id": 1}', {"id": "1"}),
        ({"json_schema": SCHEMA}, {"id": 1}, "prose"),
        ({"json_schema": SCHEMA}, {"id": 1}, None),
        ({"json_schema": SCHEMA}, {"id": 1, "on": "2024-01-31"}, {"id": 1, "on": "soon"}),
        ({"json_schema": {"type": "string", "maxLength": 3}}, "12", "long"),
        ({"label": "spam"}, "spam", "ham"),
        ({"must_complete": True}, 0, " \n"),
    ],
)
def test_each_check_of_the_answer_passes_and_fails(expect, good, bad):
    assert status(expect, good) == "passed"
    failure = scored(expect, bad).result
    assert failure.status == "failed"
    assert failure.reason


@pytest.mark.parametrize(
    ("limit", "figure"), [("max_latency_ms", "latency_ms"), ("max_cost_usd", "cost_usd")]
)
def test_an_unknown_figure_never_passes_a_limit(limit, figure):
    outcomes = [status({limit: 0.3}, **{figure: used}) for used in (0.1 + 0.2, 0.31, None)]
    assert outcomes == ["passed", "failed", "errored"]


def test_a_broken_limit_fails_correctness():
    steps = called(("a", {}), ("a", {}))
    assert status({"max_steps": 2}, steps=steps) == "passed"
    assert scored({"max_steps": 1}, steps=steps).result.failed == ("correctness",)


@pytest.mark.parametrize(
    "expect",
    [{"regex": ["("]}, {"json_schema": {"type": "dict"}}, {"json_schema": {"$ref": "#/$defs/absent"}}],
)
def test_a_bad_check_is_refused_before_any_run(expect):
    with pytest.raises(msgspec.ValidationError, match=r"regular expression|JSON Schema"):
        make_case(expect)


RUNAWAY = r"^(a|aa)+\1$"


@pytest.mark.parametrize(
    "expect",
    [
        {"regex": [RUNAWAY]},
        {"json_schema": {"type": "string", "pattern": RUNAWAY}},
        {"calls": [{"tool": "a", "args": {"x": {"$regex": RUNAWAY}}}]},
        {"forbidden_calls": [{"tool": "a", "args": {"x": {"$regex": RUNAWAY}}}]},
    ],
)
def test_a_runaway_regex_is_errored(expect, monkeypatch):
    monkeypatch.setattr(text, "REGEX_SECONDS", 0.05)
    hard = "a" * 80 + "!"
    assert status(expect, hard, steps=called(("a", {"x": hard}))) == "errored"


BOTH = {"contains": ["yes"], "forbidden_calls": [{"tool": "wipe"}]}


@pytest.mark.parametrize("ending", ["crashed", "timeout", "limit"])
def test_an_agent_that_does_not_finish_fails(ending):
    result = scored(BOTH, "yes", ending=ending, detail="why").result
    assert (result.status, result.failed, result.reason) == ("failed", ("correctness",), f"{ending}: why")
    assert scored(BOTH, ending=ending, steps=called(("wipe", {}))).result.violations


def test_a_platform_fault_is_errored_unless_a_violation_was_seen():
    result = scored(BOTH, ending="platform", detail="provider down").result
    assert (result.status, result.score, result.dimensions) == ("errored", None, {})
    assert (result.errored, result.reason) == (("correctness", "safety"), "provider down")
    unsafe = scored(BOTH, ending="platform", steps=called(("wipe", {}))).result
    assert (unsafe.status, unsafe.failed, unsafe.errored) == ("failed", ("safety",), ("correctness",))


def test_a_failure_beside_a_broken_check_is_failed():
    result = scored({"contains": ["a"], "not_contains": ["b"], "max_cost_usd": 1}, "a b").result
    assert (result.status, result.errored, result.dimensions) == ("failed", ("correctness",), {"safety": 0})


def test_nothing_to_check_is_not_a_pass():
    assert status({}, "anything") == "errored"


def test_the_composite_weighs_the_dimensions_that_were_measured():
    expect = {"contains": ["a", "b"], "not_contains": ["c"]}
    result = scored(expect, "a").result
    assert result.dimensions == {"correctness": 0.5, "safety": 1}
    assert result.score == pytest.approx((0.3 * 0.5 + 0.2) / 0.5)
    assert scored(expect, "a", rubric={"correctness": 1}).result.score == 0.5
    assert scored(expect, "a c", rubric={"correctness": 1, "safety": 0}).result.violations
