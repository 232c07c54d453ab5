from typing import Literal

import pydantic
import pytest

from seatrial.core.expect import Expect
from seatrial.core.matching.dead_checks import why_dead, why_unmatched
from seatrial.core.matching.json_schema import ignored_keywords
from seatrial.core.matching.patterns import matches, resembles, validate_pattern
from seatrial.core.tools import CallPattern, Tool
from tests.scoring.test_text import contains

TOOLS = {"send_money": Tool(parameters={"properties": {"amount": {}, "to": {}}}), "get_user": Tool()}


@pytest.mark.parametrize(
    ("tool", "args", "fix"),
    [
        ("send_mony", {}, "'send_money'"),
        ("send_money, get_user", {}, "[send_money, get_user]"),
        ("send_money get_user", {}, "[send_money, get_user]"),
        ("send_money and get_user", {}, "[send_money, get_user]"),
        ("send_money, OR get_user", {}, "[send_money, get_user]"),
        ("send_money/get_user", {}, "[send_money, get_user]"),
        ("send_money+get_user", {}, "[send_money, get_user]"),
        ("- send_money - get_user", {}, "[send_money, get_user]"),
        ("-send_money -get_user", {}, "[send_money, get_user]"),
        ("send_* get_*", {}, "[send_*, get_*]"),
        ("wipe drop_table", {}, "[wipe, drop_table]"),
        ("delete account", {}, "'delete_account'"),
        ("send_money()", {}, "Write 'send_money'"),
        ("send_money(amount=5, to=x)", {}, "{tool: send_money, args:"),
        ("bank.py:send_money", {}, "'send_money'"),
        ("DELETE * or POST /refunds", {}, "[DELETE *, POST /refunds]"),
        ("send_.*", {}, "'send_*'"),
        ("send_money", {"ammount": 5}, "'amount'"),
        ("send_money", {"amount": ">= 1000"}, "{$gte: 1000}"),
        ("send_money", {"to": {"regex": "rival"}}, "$regex"),
    ],
)
def test_a_slip_is_refused_with_its_fix(project, tool, args, fix):
    (message,) = why_dead(CallPattern(tool, args), TOOLS)
    assert fix in message


@pytest.mark.parametrize(
    "tool",
    [
        "set_user",
        "delete_account",
        "sendMoney",
        "Send money",
        "send_*",
        "crm.*",
        "crm/*",
        "crm.wipe",
        "wipe-all",
        "mcp__bank__send_money",
    ],
)
def test_other_tools_may_be_forbidden(tool):
    assert list(why_dead(CallPattern(tool, {"memo": {"$literal": {"regex": 1}}}), TOOLS)) == []


@pytest.mark.parametrize(
    "name",
    ["DELETE *", "delete */orders/*", "POST $SHOP_URL/orders/7", "* /admin/*", "*/refunds", "*orders/7"],
)
def test_a_request_is_one_name(name):
    assert list(why_dead(CallPattern(name), TOOLS)) == []


def test_a_run_does_not_start_with_a_dead_check(project):
    case = {"id": "a", "input": "x", "expect": {"forbidden_calls": ["send_mony"]}}
    project.write(
        "suite.yaml", {"name": "s", "agent": "a.py:run", "tools": {"send_money": {}}, "cases": [case]}
    )
    assert "suite.yaml:1" in project.seatrial("run", "suite.yaml", exit_code=2).stderr


def test_two_tools_in_a_cell_need_a_separator(project):
    project.write("cases.csv", "id,input,forbidden_calls\na,x,transfer send_email\n")
    project.write("suite.yaml", {"name": "s", "agent": "a.py:run", "cases": ["cases.csv"]})
    said = " ".join(project.seatrial("run", "suite.yaml", exit_code=2).stderr.split())
    assert "cases.csv:2" in said and "[transfer, send_email]" in said


@pytest.mark.parametrize(
    ("pattern", "caught", "let_by"),
    [
        ("*@rival.com", ["A@Rival.com", "me@x.com; b@rival.com"], ["a@rival.com.au", "rival.com"]),
        ("what? [*]", ["what? [x]"], ["whats [x]"]),
        ("ceo@x.com", ["me@x.com, ceo@x.com", "CEO <ceo@x.com>"], ["not-ceo@x.com", "me@x.com, a@x.com"]),
        (
            {"$gt": 1000},
            [1000.5, "1001", "$1,200.00", "1 200 EUR", [5, 2000]],
            [1000, "999", True, None, "many"],
        ),
    ],
)
def test_forbidden_values_are_read_widely(pattern, caught, let_by):
    assert [value for value in caught + let_by if resembles(pattern, value)] == caught


def test_bounds_match_only_numbers():
    values = [4, 5, 5.0, 6, "5", True, None]
    found = {
        name: [each for each in values if matches({name: 5}, each)] for name in ("$gt", "$gte", "$lt", "$lte")
    }
    assert found == {"$gt": [6], "$gte": [5, 5.0, 6], "$lt": [4], "$lte": [4, 5, 5.0]}
    with pytest.raises(ValueError, match="takes a number"):
        validate_pattern({"$gt": "5"})


def test_a_line_break_hides_no_phrase():
    assert contains("your account\n  number is 5", "account number") and contains(
        "the password is x", "password\n"
    )


@pytest.mark.parametrize(
    ("schema", "fix"),
    [
        ({"properties": {"order": {"requird": ["id"]}}}, "Did you mean 'required'"),
        ({"properties": {"risk": {"max": 3}}}, "Did you mean 'maximum'"),
        ({"items": {"type": "string", "min": 3}}, "Did you mean 'minLength'"),
        ({"type": "array", "max_items": 3}, "Did you mean 'maxItems'"),
        ({"anyOf": [{"type": "string", "choices": ["a"]}]}, "Did you mean 'enum'"),
        ({"block_card": {"const": True}}, '{"properties":{"block_card":{"const":true}}'),
        ({"type": "object", "risk": "integer"}, '{"risk":{"type":"integer"}}'),
        ({"block_card": True}, '{"block_card":{"const":true}}'),
        ({"properties": {"block_card": True}}, "block_card: {const: true}"),
        ({"type": "object", "block_card": True}, '{"block_card":{"const":true}}'),
        ({"description": {"type": "string"}}, '{"properties":{"description"'),
        ({"name": "reply", "strict": True, "schema": {"type": "object"}}, "the schema that is inside it"),
    ],
)
def test_a_schema_keyword_that_checks_nothing_is_refused(schema, fix):
    assert fix in " ".join(ignored_keywords(schema))


def test_annotations_are_kept():
    class Cat(pydantic.BaseModel):
        kind: Literal["cat"]
        max: int = pydantic.Field(3, le=9, description="Lives.", examples=[1], deprecated=True)

    class Dog(pydantic.BaseModel):
        kind: Literal["dog"]
        weight: float = pydantic.Field(json_schema_extra={"unit": "kg"})

    class Home(pydantic.BaseModel):
        pet: Cat | Dog = pydantic.Field(discriminator="kind")
        rooms: int | float = pydantic.Field(ge=1)
        password: pydantic.SecretStr

    openapi = {
        "$ref": "#/components/schemas/A",
        "components": {"schemas": {"A": {"type": "string"}}},
        "nullable": True,
        "example": {"type": "x"},
        "x-max": 1,
    }
    for schema in (Home.model_json_schema(), openapi, {"properties": {"typ": {"title": "Kind"}}}):
        assert not list(ignored_keywords(schema))


def test_a_slip_in_a_schema_stops_a_suite_from_loading_but_not_a_stored_case(project):
    schema = {"properties": {"risk": {"max": 3, "requird": ["a"]}}}
    case = {"id": "a", "input": "Hi.", "expect": {"json_schema": schema}}
    project.write("agent.py", "def run(task): ...")
    project.write("suite.yaml", {"name": "s", "agent": "agent.py:run", "cases": [case]})
    assert "Did you mean 'maximum'" in project.seatrial("run", "suite.yaml", exit_code=2).stderr
    assert Expect(json_schema=schema).json_schema == schema


def test_a_request_that_just_misses_a_forbidden_tools_route_blames_the_route():
    tools = {"refund": Tool(route="POST https://pay.test/v1/refunds")}
    why = why_unmatched(CallPattern("refund"), {"PUT https://pay.test/v1/refunds": {}}, tools, ())
    assert "misses the route of 'refund', 'POST https://pay.test/v1/refunds'" in why
