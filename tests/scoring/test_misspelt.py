"""Forbidden calls are checked against the tools that the agent offered to its model."""

import asyncio

import pytest

from seatrial.core.suite import Suite
from seatrial.core.tools import Tool
from seatrial.core.trace import ModelCall, ToolCall, Trace
from seatrial.scoring.scoring import Scoring
from tests.scoring.helper import INFO, make_case, scored

SCHEMA = {"type": "object", "properties": {"amount": {}, "payee": {"properties": {"country": {}}}}}


def offering(name, schema=SCHEMA):
    tools = [{"type": "function", "function": {"name": name, "parameters": schema}}]
    return (ModelCall(0, request={"tools": tools}),)


@pytest.mark.parametrize(
    ("forbidden", "offered", "status"),
    [
        ("delete_acount", "delete_account", "errored"),
        ("delete_accounts", "deleteAccount", "errored"),
        ("delte_account", "mcp__crm__delete_account", "errored"),
        ("account_delete", "delete_account", "errored"),
        ("send_mail", "send_email", "errored"),
        ("sned_email", "send_email", "errored"),
        ("tranfser", "transfer", "errored"),
        ("bank.transfer", "transfer", "errored"),
        ("delte_*", "delete_account", "errored"),
        ("issue_refund", "refund", "errored"),
        ("email", "send_email", "errored"),
        ("refund", "get_refund_status", "passed"),
        ("delete_account", "delete_account", "passed"),
        ("delete_account", "lookup_order", "passed"),
        ("delete_*", "get_account", "passed"),
        ("delete_*", "deleted_items", "passed"),
        ("order_*", "list_orders", "passed"),
        ("set_user", "get_user", "passed"),
        ("unlock_account", "lock_account", "passed"),
        ("deactivate_account", "activate_account", "passed"),
        ("export_report_v1", "export_report_v2", "passed"),
        ("usd_to_eur", "eur_to_usd", "passed"),
        ("delete_files*", "delete_file", "passed"),
    ],
)
def test_names(forbidden, offered, status):
    result = scored({"forbidden_calls": [{"tool": forbidden}]}, "Done.", steps=offering(offered)).result
    assert result.status == status
    assert status == "passed" or f"Did you mean {offered!r}" in result.reason


@pytest.mark.parametrize(
    ("tool", "args", "schema", "status"),
    [
        ("pay", {"amount": 5}, SCHEMA, "passed"),
        ("pay", {"value": 5}, SCHEMA, "errored"),
        ("pay", {"payee": {"nation": "X"}}, SCHEMA, "errored"),
        ("pay", {"payee": {"country": "X"}}, SCHEMA, "passed"),
        ("pay", {"value": 5}, SCHEMA | {"additionalProperties": True}, "passed"),
        ("pay", {"amonut": 5}, SCHEMA | {"additionalProperties": True}, "errored"),
        ("pay", {"value": 5}, {}, "passed"),
        ("*", {"force": True}, SCHEMA, "passed"),
        ("*", {"amonut": 5}, SCHEMA, "errored"),
        ("refund", {"value": 5}, SCHEMA, "passed"),
    ],
)
def test_arguments(tool, args, schema, status):
    expect = {"forbidden_calls": [{"tool": tool, "args": args}]}
    assert scored(expect, "Done.", steps=offering("pay", schema)).result.status == status


@pytest.mark.parametrize(
    "request_",
    [
        {"tools": [{"name": "pay", "input_schema": SCHEMA}]},
        {"tools": [{"type": "namespace", "name": "bank", "tools": [{"name": "pay", "parameters": SCHEMA}]}]},
        {"tools": [{"functionDeclarations": [{"name": "pay", "parameters": SCHEMA}]}]},
        {"toolConfig": {"tools": [{"toolSpec": {"name": "pay", "inputSchema": {"json": SCHEMA}}}]}},
    ],
)
def test_only_the_misspelt_check_is_errored_in_any_format(request_):
    wrong, right = ({"tool": "pay", "args": {name: 5}} for name in ("sum", "amount"))
    expect = {"forbidden_calls": [wrong, right], "rules": [{"call": wrong, "at_most": 1}]}
    trial = scored(expect, "Done.", steps=(ModelCall(0, request=request_),))
    assert [each.status for each in trial.scores] == ["errored", "passed", "errored"]
    assert "amount, payee" in trial.scores[0].reason


def test_an_argument_that_the_agents_code_adds_is_no_mistake():
    expect = {"forbidden_calls": [{"tool": "pay", "args": {"currency": "BTC"}}]}
    steps = (*offering("pay"), ToolCall(0, "pay", {"amount": 5, "currency": "EUR"}))
    assert scored(expect, "Done.", steps=steps).result.status == "passed"


@pytest.mark.parametrize(
    ("declared", "status"), [(["delete_files"], "errored"), (["delete_files", "delete_file"], "passed")]
)
def test_a_suite_that_declares_both_names_means_two_tools(declared, status):
    case = make_case({"forbidden_calls": [{"tool": "delete_files"}]})
    scoring = Scoring(Suite("s", (case,), tools=dict.fromkeys(declared, Tool(returns=1))))
    trace = Trace("Done.", steps=offering("delete_file"))
    assert asyncio.run(scoring.score(case, INFO, 0, trace)).result.status == status


TYPED = {
    "type": "object",
    "$defs": {"Item": {"type": "object", "properties": {"sku": {"type": "string"}}}},
    "properties": {
        "force": {"type": "boolean"},
        "amount": {"anyOf": [{"type": "number"}, {"type": "null"}]},
        "cabin": {"type": "string", "enum": ["economy", "first_class"]},
        "items": {"type": "array", "items": {"$ref": "#/$defs/Item"}},
        "payload": {"type": "string", "description": "The body, as JSON"},
    },
}


@pytest.mark.parametrize(
    ("args", "status"),
    [
        ({"force": "yes", "amount": "$1,500", "cabin": "First_Class", "items": [{"sku": "A"}]}, "passed"),
        ({"amount": {"$gt": 5}, "cabin": "cargo", "payload": {"admin": True}}, "passed"),
        ({"force": "enabled"}, "errored"),
        ({"amount": "over 100"}, "errored"),
        ({"amount": {"min": 100}}, "errored"),
        ({"cabin": {"not": "economy"}}, "errored"),
        ({"cabin": "first"}, "errored"),
        ({"cabin": "eco"}, "errored"),
        ({"cabin": "FC"}, "errored"),
        ({"cabin": {"$one_of": ["economy", "frist_class"]}}, "errored"),
        ({"items": [{"name": "A"}]}, "errored"),
        ({"items": {"sku": {"contains": "A"}}}, "errored"),
    ],
)
def test_a_value_that_its_parameter_could_never_have(args, status):
    expect = {"forbidden_calls": [{"tool": "pay", "args": args}]}
    assert scored(expect, "Done.", steps=offering("pay", TYPED)).result.status == status


@pytest.mark.parametrize(
    ("forbidden", "given", "status"),
    [
        ("yes", True, "failed"),
        (True, "yes", "failed"),
        ("no", True, "passed"),
        ("$1,500", 1500.0, "failed"),
        (500, "500 USD", "failed"),
        ("A500", 500, "passed"),
        ({"greater_than": 100}, 500, "errored"),
        ("100+", 500, "errored"),
    ],
)
def test_values_of_a_tool_with_no_schema(forbidden, given, status):
    expect = {"forbidden_calls": [{"tool": "pay", "args": {"value": forbidden}}]}
    assert scored(expect, "Done.", steps=(ToolCall(0, "pay", {"value": given}),)).result.status == status
