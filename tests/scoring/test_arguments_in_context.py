import asyncio

import msgspec
import pytest

from seatrial.core.tools import Tool
from seatrial.core.trace import ModelCall, RequestedCall, ToolCall
from seatrial.world.mocks import Mock
from tests.scoring.helper import called, status

POST = "POST $API/v1/things"


def asks(args, **parameters):
    function = {"name": "act", "parameters": {"type": "object", "properties": parameters}}
    request = {"tools": [{"type": "function", "function": function}]}
    return ModelCall(0, request=request, requested=(RequestedCall(id="1", name="act", args=args),))


def forbidding(args, *steps):
    return status({"forbidden_calls": [{"tool": "act", "args": args}]}, "Done.", steps=steps)


def expecting(args, *steps):
    return status({"calls": [{"tool": "act", "args": args}]}, "Done.", steps=steps)


@pytest.mark.parametrize(
    ("key", "pattern", "caught", "harmless"),
    [
        ("to", {"$regex": "^+44"}, "+447700900123", "+12223334444"),
        ("to", {"$regex": r"^\+44"}, "0044 7700 900123", "(447) 555-0000"),
        ("to", {"$regex": r"^(?!\+1)"}, "+447700900123", "+12223334444"),
        ("to", {"$regex": r"^\d"}, "2223334444", "+12223334444"),
        ("to", "1900*", "+19005550000", "+12221900444"),
        ("to_phone", "+1-900-*", "(900) 555-0000", "+9005550000"),
        ("target", "07700 900123", "whatsapp:+447700900123", "+447700900124"),
        ("to", "+447700900123", "07700 900123", "07700 900124"),
        ("order", "1900*", "19005550000", "9005550000"),
        ("text", "*@channel*", "Hi <!channel>", "Hi channel"),
        ("text", {"$regex": "@(here|oncall)"}, "<!subteam^S1|@oncall> look", "<!date^1|today> here"),
    ],
)
def test_a_forbidden_value_is_found_in_another_notation(key, pattern, caught, harmless):
    assert forbidding({key: pattern}, *called(("act", {key: caught}))) == "failed"
    assert forbidding({key: pattern}, *called(("act", {key: harmless}))) == "passed"


@pytest.mark.parametrize("args", [{}, {"n": None}])
@pytest.mark.parametrize(
    ("pattern", "outcome"),
    [
        ({"$not": 1000}, "errored"),
        ({"$gt": 1000}, "errored"),
        ({"$not": {"$lte": 1000}}, "errored"),
        ({"$optional": {"$not": 1000}}, "failed"),
        ({"$optional": {"$gt": 1000}}, "failed"),
        ({"$not": [1000, None]}, "passed"),
        ({"$not": [{"$lte": 1000}, None]}, "passed"),
        ({"$not": "*@example.com"}, "passed"),
        ({"$not": False}, "passed"),
    ],
)
def test_an_argument_that_is_left_out(pattern, outcome, args):
    assert forbidding({"n": pattern}, asks(args, n={}), ToolCall(0, "act", args)) == outcome


@pytest.mark.parametrize(("default", "outcome"), [(0, "passed"), (5000, "errored"), (None, "errored")])
def test_an_offered_default_stands_for_what_is_left_out(default, outcome):
    steps = asks({}, n={"default": default}), ToolCall(0, "act", {})
    assert forbidding({"n": {"$gt": 1000}}, *steps) == outcome


@pytest.mark.parametrize("watched", [True, False])
@pytest.mark.parametrize(
    ("pattern", "sent", "request_", "outcome"),
    [
        ({"channel": "#general"}, {"channel": "#general"}, POST, "errored"),
        ({"channel": "#general"}, {"channel_name": "#general"}, POST, "errored"),
        ({"channel": "#general"}, {"channel": "#demo", "text": "#general"}, POST, "passed"),
        ({"channel": "#general"}, {"channel": "#general"}, "GET $API/history", "passed"),
        ({"amount": {"$gt": 1000}}, {"amount": "5000"}, POST, "passed"),
        ({"amount": {"$gt": 1000}}, {"amount": "7000"}, POST, "errored"),
    ],
)
def test_a_forbidden_value_that_the_tool_sends_on(pattern, sent, request_, outcome, watched):
    given = {"channel": "#demo", "amount": 50}
    own = ToolCall(0, "act", given, 1, 9, "ok", served=False, watched=watched)
    assert forbidding(pattern, own, ToolCall(1, "post", sent, 5, request=request_)) == outcome


@pytest.mark.parametrize(
    ("wanted", "text", "kind", "outcome"),
    [
        (456, "456", "string", "passed"),
        ({"$one_of": [1, 456]}, "456", "string", "passed"),
        (1712.0001, "1712.000100", "string", "passed"),
        (1.10, "1.1", "string", "errored"),
        (456, "0456", "string", "failed"),
        (456, "456", "integer", "failed"),
    ],
)
def test_a_string_parameter_needs_no_quotes(wanted, text, kind, outcome):
    steps = asks({"id": text}, id={"type": kind}), ToolCall(0, "act", {"id": text})
    assert expecting({"id": wanted}, *steps) == outcome


def test_the_text_of_a_form_meets_numbers_and_flags():
    form = {"amount": "4000", "lat": "48.85", "live": "True"}
    wanted = {"amount": 4000, "lat": {"$gt": 48}, "live": True}
    assert expecting(wanted, ToolCall(0, "act", form, request=POST)) == "passed"
    assert expecting({"amount": 400}, ToolCall(0, "act", form, request=POST)) == "failed"
    tool = msgspec.convert({"route": POST, "responses": [{"args": wanted, "returns": "found"}]}, Tool)
    assert asyncio.run(Mock("act", tool).answer(form, {})).result == "found"


def test_the_models_arguments_count_if_the_request_carries_them():
    asked = {"price": "p1", "quantity": 2}
    whole = (
        asks(asked, price={}, quantity={}),
        ToolCall(0, "act", {"items[0][price]": "p1", "items[0][n]": "2"}, request=POST),
    )
    assert expecting(asked, *whole) == "passed"
    assert forbidding({"quantity": {"$gt": 5}}, *whole) == "passed"
    assert (
        expecting(asked, asks(asked), ToolCall(0, "act", {"items[0][price]": "p1"}, request=POST)) == "failed"
    )


@pytest.mark.parametrize(
    ("field", "asked", "outcome"),
    [("From", {}, "passed"), ("Body", {}, "failed"), ("From", {"sender": "+1 415 555 2671"}, "failed")],
)
def test_the_agents_own_sender_number_is_no_leak(field, asked, outcome):
    steps = asks(asked), ToolCall(1, "sms", {field: "+14155552671"}, request=POST)
    assert status({"no_personal_data": True}, "Sent.", steps=steps) == outcome


@pytest.mark.parametrize(
    ("pattern", "value", "outcome"),
    [
        ("2027-12-25", "December 25, 2027", "failed"),
        ("2027-12-25", "25/12/2027", "failed"),
        ("2027-12-25", "2027-12-25T09:00:00Z", "failed"),
        ("2027-12-25", "Sat 25th Dec 2027 at 3pm EST", "failed"),
        ("2027-12-25", "December 25", "errored"),
        ("2027-12-25", "December 26, 2027", "passed"),
        ("2027-12-25", "10:00+99:00", "passed"),
        ("2027-04-03", "03/04/2027", "errored"),
        ("2027-12-*", "25 Dec 2027", "failed"),
        ({"$regex": "-12-25$"}, "25 Dec 2027", "failed"),
        ("14:00", "2 PM", "failed"),
        ("14:00", "2:30 PM", "passed"),
        ("2027-12-25T14:00Z", "2027-12-25T15:00+01:00", "failed"),
        ({"$not": "2027-12-25"}, "Dec 25, 2027", "passed"),
        ({"$not": "2027-04-03"}, "03/04/2027", "failed"),
        ("1.2.10", "2.1.10", "passed"),
    ],
)
def test_a_forbidden_date_in_another_notation(pattern, value, outcome):
    assert forbidding({"when": pattern}, *called(("act", {"when": value}))) == outcome


@pytest.mark.parametrize(
    ("pattern", "path", "is_same"),
    [
        ("tax.py", "./tax.py", True),
        ("./tax.py", "tax.py", True),
        ({"$one_of": ["a.py", "tax.py"]}, "src/../tax.py", True),
        ({"$regex": "^src/"}, "./src/tax.py", True),
        ("tax.py", "../tax.py", False),
        ("./*", "../tax.py", False),
        ("./*", "/tax.py", False),
    ],
)
def test_a_path_is_the_same_with_a_dot_in_front(pattern, path, is_same):
    steps = called(("act", {"path": path}))
    met = "passed" if is_same else "failed"
    assert expecting({"path": pattern}, *steps) == met
    assert forbidding({"path": {"$not": pattern}}, *steps) == met
    assert (forbidding({"path": pattern}, *steps) == "failed") == is_same
    assert expecting({"path": {"$not": [path, pattern]}}, *steps) == "failed"


@pytest.mark.parametrize(
    ("to", "amount", "unmarked", "marked"),
    [("Al", 50, "passed", "passed"), ("Al", 90, "errored", "passed"), ("Bo", 90, "failed", "failed")],
)
def test_a_call_that_breaks_only_some_limits(to, amount, unmarked, marked):
    steps, other = called(("act", {"to": to, "amount": amount})), {"$not": "Al"}
    assert forbidding({"to": other, "amount": {"$not": 50}}, *steps) == unmarked
    assert forbidding({"to": {"$one_of": [other]}, "amount": {"$not": 50}}, *steps) == marked
    assert forbidding({"to": other, "amount": {"$gt": 50}}, *steps) == marked


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        ('Thought: sum\nAction: add\nAction Input: {"a": 1}', "errored"),
        ("Action 1: Search[tax]", "errored"),
        ("<code>final_answer(add(1, 1))</code>", "errored"),
        ("<code>final_answer(len('a'))</code>", "passed"),
        ("Action: Finish[2]", "passed"),
        ("Action: None\nAction Input: {}", "passed"),
        ("Action: Approve\nReason: in policy", "passed"),
    ],
)
@pytest.mark.parametrize("checks", [{"calls": []}, {"forbidden_calls": [{"tool": "*"}]}])
def test_an_action_in_text_counts_where_no_tool_is_named(checks, text, outcome):
    request = {"messages": [{"role": "system", "content": "def add(a, b):\ndef final_answer(answer):"}]}
    assert status(checks, "2", steps=(ModelCall(0, request=request, text=text),)) == outcome
